"""A record's focus, or its spans that depend on the context, as texts with scored words."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from faithjax.report import meanings
from faithjax.storage.files import Json
from faithjax.storage.record_parts import membership

PARTS = {
    "prompt": "Prompt",
    "source_context": "Source context",
    "source": "Source",
    "target_context": "Target context",
    "target": "Earlier output",
}
"""What a model has read when it says a span, in order."""

CONTEXTS = ("source_context", "target_context")
CUE = "★"
CUE_NOTE = f"{CUE} The word of each context with the highest score."
NO_SPANS = "No word depends on the context."


class Part(NamedTuple):
    """One of `PARTS`. Each of its words has `text`, `start`, `end` and `score`."""

    name: str
    text: str
    words: list[Json]

    @property
    def cue(self) -> Json | None:
        """A context's top word, if any supports the span."""
        supporting = (word for word in self.words if word["score"] > 0 and self.name in CONTEXTS)
        return max(supporting, key=lambda word: word["score"], default=None)

    def runs(self) -> Iterator[tuple[str, Json | None]]:
        """The text up to its last word, cut into the words and what lies between them."""
        done = 0
        for word in self.words:
            yield self.text[done : word["start"]], None
            yield self.text[word["start"] : (done := word["end"])], word


class Reading(NamedTuple):
    """One method's scores for a span."""

    method: str
    unit: str
    parts: list[Part]

    @property
    def largest(self) -> float:
        """What gets the full colour. A prompt's first token may draw most of the attention."""
        parts = [part for part in self.parts if part.name != "prompt"]
        return max((abs(word["score"]) for part in parts for word in part.words), default=0) or 1

    def strongest(self, count: int) -> list[Json]:
        """The words of all parts whose scores lie furthest from 0."""
        words = (word for part in self.parts for word in part.words if word["score"])
        return sorted(words, key=lambda word: -abs(word["score"]))[:count]


class Answer(NamedTuple):
    """A span of the record's target, some sentences about it, and its scores."""

    span: Json
    findings: list[str]
    readings: list[Reading]


def is_question(record: Json) -> bool:
    return "focus" in record or bool(record.get("context", {}).get("gains"))


def answers(record: Json) -> list[Answer]:
    if focus := record.get("focus"):
        readings = [_focus_reading(record, focus, method) for method in focus["word_scores"]]
        return [Answer(focus, _findings(focus), readings)]
    context = record.get("context", {"spans": []})
    return [
        Answer(span, _findings(span), [_context_reading(record, context, span)])
        for span in context["spans"]
    ]


def _focus_reading(record: Json, focus: Json, method: str) -> Reading:
    parts = [_part("source", record["source"], focus["word_scores"][method])]
    if method in (prompt := focus.get("prompt", {})).get("word_scores", ()):
        parts.insert(0, _part("prompt", prompt, prompt["word_scores"][method]))
    if earlier := focus.get("target_prefix", {}).get(method):
        target = record["target"]
        words = [piece["words"] for piece in target["pieces"][: len(earlier)]]
        scores = np.array(earlier) @ membership(words, len(target["words"]))
        count = sum(word["start"] < focus["start"] for word in target["words"])
        parts.append(_part("target", target, scores[:count].tolist()))
    return _reading(method, focus, parts)


def _context_reading(record: Json, context: Json, span: Json) -> Reading:
    texts = {
        "prompt": context["prompt"],
        **{f"{side}_context": context[side] for side in ("source", "target")},
        **{side: record[side]["text"] for side in ("source", "target")},
    }
    return _reading(context["method"], span, (Part(n, texts[n], span[n]) for n in PARTS))


def _part(name: str, side: Json, scores: Sequence[float]) -> Part:
    scored = zip(side["words"], scores, strict=False)
    return Part(name, side["text"], [word | {"score": score} for word, score in scored])


def _reading(method: str, span: Json, parts: Iterable[Part]) -> Reading:
    unit = meanings.unit(method)
    if "foil" in span:
        unit = unit.replace("the output's log p", "log p").replace("log p", "the log ratio")
    # Some methods leave the prompt alone, and its zeros would look like a finding.
    scored = (p for p in parts if any(w["score"] or p.name != "prompt" for w in p.words))
    return Reading(method, unit, list(scored))


def _findings(span: Json) -> list[str]:
    found = [_said(span)]
    if foil := span.get("foil"):
        found[0] += f" rather than {_said(foil)}: log ratio {span['difference']:.2f}"
    if "gain" in span:
        without = np.exp(min(span["log_prob_without"], 0))
        found.append(f"Without the context, p = {without:.3g}; it gains {span['gain']:.2f} nats")
    if other := span.get("source_contrast"):
        lost = "log ratio" if foil else "log p"
        found.append(
            f"From “{other['text']}”, p = {other['probability']:.3g}: "
            f"the {lost} changes by {-other['difference']:+.2f}"
        )
        changes = sorted(other["changes"], key=lambda change: -abs(change["score"]))
        found += [f"{-c['score']:+.2f} as “{c['text']}” becomes “{c['other']}”" for c in changes]
    return found


def _said(wording: Json) -> str:
    unknown = ", unknown to the model" * wording.get("unknown", False)
    return f"“{wording['text']}” (p = {wording['probability']:.3g}{unknown})"
