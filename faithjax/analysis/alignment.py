"""Aligning a text of any length, in either order and with a model for each direction."""

import difflib
from collections.abc import Iterator, Sequence

from faithjax.alignment.symmetrize import DEFAULT_HEURISTIC, HEURISTICS, symmetrize
from faithjax.analysis.attribution import ALIGNER, AttributionSettings, add_scores
from faithjax.analysis.direction import Direction
from faithjax.analysis.pairs import Pair, check_counts, chunks, encode_lines, refuse_long_lines
from faithjax.analysis.records import (
    describe_inputs,
    flipped,
    link_entries,
    new_record,
    record_links,
)
from faithjax.analysis.translation import make_pairs
from faithjax.errors import InputError
from faithjax.files import Json
from faithjax.text.reading import Text
from faithjax.text.words import SIDES

SYMMETRIZED = "symmetrized"


def score_text(
    direction: Direction,
    sources: Text,
    targets: Text | None,
    settings: AttributionSettings,
    *,
    contrasts: Text | None = None,
    reverse: Direction | None = None,
    heuristic: str = DEFAULT_HEURISTIC,
) -> Iterator[Json]:
    """Yields a record for each source, after checking the whole text.

    With a `reverse` direction, the links of the one method are also symmetrised.
    """
    if heuristic not in HEURISTICS:
        raise InputError(f"unknown heuristic {heuristic!r}; choose from {', '.join(HEURISTICS)}")
    if contrasts is not None and "contrastive" not in settings.methods:
        raise InputError("a contrast is only for the method `contrastive`")
    if contrasts is not None and (direction.swap or reverse):
        raise InputError("a contrast needs one model, which translates from source to target")
    check_counts(sources, targets=targets, contrasts=contrasts)
    for used in filter(None, (direction, reverse)):
        _check_text(used, sources, targets, is_reverse=used is reverse)

    described = describe(direction, reverse, sources, targets, settings)
    if reverse:
        described["heuristic"] = heuristic
    for first, source, target, contrast in chunks(sources, targets, contrasts):
        records = score_chunk(direction, source, target, settings, described, first, contrast)
        if reverse:
            translations = [record["target"]["text"] for record in records]
            backward = score_chunk(reverse, translations, source, settings, {}, first)
            for record, other in zip(records, backward, strict=True):
                _add_symmetrized(record, other, *settings.methods, heuristic=heuristic)
        yield from records


def describe(
    direction: Direction,
    reverse: Direction | None,
    sources: Text,
    targets: Text | None,
    settings: AttributionSettings,
) -> Json:
    """The `settings` of the records."""
    translator, name, rule, swap = direction
    aligns = ALIGNER in settings.methods
    other = {}
    if reverse:
        other = {"revision": reverse.translator.revision}
        other |= reverse.rule.describe() if aligns else {}
    return {
        **describe_inputs(translator, name, sources, targets, settings.beam),
        **settings.describe(translator),
        **(rule.describe() if aligns else {}),
        **{f"reverse_{key}": value for key, value in other.items()},
        "swapped": swap,
    }


def final_links(record: Json) -> list[tuple[int, int]]:
    """The links of a record with one method: the symmetrised ones, if there are any."""
    (method,) = [SYMMETRIZED] if SYMMETRIZED in record["links"] else record["links"]
    return list(record_links(record, method))


def score_chunk(
    direction: Direction,
    sources: Sequence[str],
    targets: Sequence[str] | None,
    settings: AttributionSettings,
    described: Json,
    first: int = 1,
    contrasts: Sequence[str] | None = None,
) -> list[Json]:
    """The records of some lines, the first of which has the number `first`."""
    translator, _, rule, swap = direction
    pairs, records = read_pairs(direction, sources, targets, settings, described, first)
    foils = None
    if contrasts is not None:
        others = encode_lines(translator, "target", contrasts, "the contrast", first)
        foils = [_foils(p.target.ids, other.ids) for p, other in zip(pairs, others, strict=True)]
    add_scores(translator, pairs, records, settings, rule, foils)
    return list(map(flipped, records)) if swap else records


def read_pairs(
    direction: Direction,
    sources: Sequence[str],
    targets: Sequence[str] | None,
    settings: AttributionSettings,
    described: Json,
    first: int = 1,
) -> tuple[list[Pair], list[Json]]:
    """The pairs and their new records, both in the model's direction."""
    if direction.swap:
        if targets is None:
            raise InputError(
                f"{direction.name} can read these languages as "
                f"{'-'.join(direction.translator.languages)} but not translate them in your order, "
                "so give the target too (or, if it has one for that order, its --prefix)"
            )
        _check_text(direction, sources, targets, is_reverse=False)  # It names the user's sides.
        sources, targets = targets, sources
    pairs = make_pairs(direction.translator, sources, targets, beam=settings.beam, first=first)
    numbered = enumerate(pairs, first)
    return pairs, [new_record(line, pair, described, settings.words) for line, pair in numbered]


def _check_text(
    direction: Direction, sources: Text, targets: Text | None, *, is_reverse: bool
) -> None:
    read_as = SIDES[::-1] if direction.swap != is_reverse else SIDES
    for side, own, lines in zip(SIDES, read_as, (sources, targets), strict=True):
        refuse_long_lines(direction.translator, own, lines, f"the {side}")


def _foils(target: Sequence[int], contrast: Sequence[int]) -> list[int]:
    """Wherever two translations part, the piece that the other one goes on with. Elsewhere -1."""
    foils = [-1] * len(target)
    matcher = difflib.SequenceMatcher(None, target, contrast, autojunk=False)
    for kind, here, _, there, _ in matcher.get_opcodes():
        if kind != "equal" and here < len(target) and there < len(contrast):
            foils[here] = -1 if contrast[there] == target[here] else contrast[there]
    return foils


def _add_symmetrized(record: Json, reverse: Json, method: str, *, heuristic: str) -> None:
    """Each link gets the mean of its two directions' confidence."""
    forward, backward = record_links(record, method), record_links(reverse, method)
    record["links"][SYMMETRIZED] = link_entries(
        {
            (i, j): (forward.get((i, j), 0) + backward.get((j, i), 0)) / 2
            for i, j in symmetrize(forward, backward, heuristic)
        }
    )
