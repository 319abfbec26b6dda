"""A record as the explorer's scripts read it."""

from collections.abc import Mapping

import numpy as np

from faithjax.attribution.methods import methods_with
from faithjax.faithfulness.perturbations import named_tests
from faithjax.options import ALL_HEADS
from faithjax.report import answers, views
from faithjax.storage.files import Json
from faithjax.tokenization.words import SIDES

_AS_THEY_ARE = ("gold", "pointing")
_LISTED = 5


def for_page(record: Json, digits: int) -> Json:
    """Scores are rounded to `digits` significant digits of their row's largest, to save bytes."""
    if answers.is_question(record):
        return {
            "answers": [_answer(record["target"]["text"], a) for a in answers.answers(record)],
            "texts": [record[side]["text"] for side in SIDES],
            "note": views.UNKNOWN_NOTE * views.has_unknown(record),
        }
    view: Json = {
        side: {
            "words": views.labels(record[side], "words"),
            "pieces": views.labels(record[side], "pieces", blank=""),
            "members": [piece["words"] for piece in record[side]["pieces"]],
            **({"swapped": True} if record["settings"].get("swapped") else {}),
        }
        for side in SIDES
    }
    view["scores"] = {m: _short(rows, digits) for m, rows in record["scores"].items() if any(rows)}
    pairs = zip(record.get("tokens", ()), record["target"]["pieces"], strict=False)
    view["tokens"] = [_token(entry, piece, digits) for entry, piece in pairs]
    heads, steering = record.get("attention_by_head"), record.get("steering")
    optional = {
        **{key: record.get(key) for key in _AS_THEY_ARE},
        "heads": heads and _short(heads, digits),
        "default_heads": heads and _default_heads(record),
        "no_word": views.no_word_shares(record),
        "copied": [t for t, piece in enumerate(record["target"]["pieces"]) if piece.get("copied")],
        "note": views.UNKNOWN_NOTE * views.has_unknown(record),
        "contrasts": record.get("contrasts"),
        "foils": record.get("foils")
        and {"method": _contrasting(), "texts": [foil["text"] for foil in record["foils"]]},
        "steering": steering and steering | {"edits": [*map(_edit, steering["edits"])]},
    }
    return view | {key: value for key, value in optional.items() if value}


def opening(records: Mapping[str, Json]) -> dict[str, str]:
    """The page's first view, from each model's record of the first sentence."""
    label, record = next(iter(records.items()))
    if contrasts := record.get("contrasts"):
        return {"run": label, "piece": str(contrasts[0]["pieces"][0]), "right": _contrasting()}
    if edits := record.get("steering", {}).get("edits"):
        return {"run": label, "piece": str(edits[0]["pieces"][0])}
    is_exact = all(views.POSTERIOR in other["scores"] for other in records.values())
    return {"right": views.POSTERIOR} if is_exact else {}


def _answer(target: str, answer: answers.Answer) -> Json:
    """The texts are cut here, since a script counts characters in another way."""

    def part(part: answers.Part, largest: float) -> Json:
        cue = part.cue
        runs = [
            [text, word["score"], round(min(abs(word["score"]) / largest, 1), 2), word is cue]
            if word
            else [text]
            for text, word in part.runs()
        ]
        return {"name": answers.PARTS[part.name], "runs": runs}

    def reading(reading: answers.Reading) -> Json:
        return {
            "method": reading.method,
            "unit": reading.unit,
            "signed": any(word["score"] < 0 for part in reading.parts for word in part.words),
            "largest": (largest := reading.largest),
            "parts": [part(each, largest) for each in reading.parts],
            "strongest": [[word["text"], word["score"]] for word in reading.strongest(_LISTED)],
        }

    start, end = answer.span["start"], answer.span["end"]
    return {
        "target": [target[:start], target[start:end], target[end:]],
        "findings": answer.findings,
        "readings": list(map(reading, answer.readings)),
    }


def _default_heads(record: Json) -> str:
    """Names the heads behind `attention`. Each model chooses its own, so the numbers decide."""
    heads, shown = np.array(record["attention_by_head"]), record["scores"].get("attention")
    means = {f"layer {n}, mean of all heads": layer.mean(axis=0) for n, layer in enumerate(heads)}
    means["mean of all layers and heads"] = heads.mean(axis=(0, 1))
    means |= {f"layer {n}, head {h}": heads[n, h] for n, h in np.ndindex(heads.shape[:2])}
    for name, mean in means.items() if shown else ():
        if np.allclose(mean, shown, atol=1e-3):
            return name
    chosen = record["settings"].get("heads")
    return (
        f"mean of the heads {chosen}"
        if chosen not in (None, ALL_HEADS)
        else "the model's own mix of heads"
    )


def _contrasting() -> str:
    return methods_with("contrast")[0]


def _edit(edit: Json) -> Json:
    return {"description": views.describe_edit(edit), "likeliest": edit["likeliest"]}


def _short(scores: list, digits: int) -> list:
    rows = np.array(scores, float)
    largest = np.maximum(np.abs(rows).max(axis=-1, keepdims=True), 1e-12)
    unit = 10.0 ** (digits - 1 - np.floor(np.log10(largest)))
    return (np.round(rows * unit) / unit).tolist()


def _token(entry: Json, piece: Json, digits: int) -> Json:
    """A token's probability, and for each test [passed, output, probability, attention]."""

    # The page shows two decimals of these, so they keep one digit less than the scores.
    def short(probability: float | None) -> float | None:
        return probability and float(f"{probability:.{digits - 1}g}")

    def outcome(result: Json) -> list:
        weights = result.get("attention") and _short(result["attention"], digits - 1)
        return [result["passed"], _said(result["token"]), short(result.get("probability")), weights]

    tests = {name: entry["tests"].get(name, {}) for name in named_tests("paper")}
    token = {
        "probability": short(np.exp(min(entry["log_prob"], 0))),
        "tests": {name: outcome(result) for name, result in tests.items() if "token" in result},
    }
    predicted = entry["predicted"]
    is_own = predicted["id"] == piece["id"] if "id" in piece else predicted["text"] == piece["text"]
    return token if is_own else token | {"predicted": _said(predicted)}


def _said(token: Json) -> str:
    return token.get("word") or token["text"]
