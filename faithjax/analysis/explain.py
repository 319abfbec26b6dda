"""All that the explorer shows of some sentences."""

from collections.abc import Sequence
from typing import Any

from faithjax.analysis.alignment import score_text
from faithjax.analysis.examine import Direction, Texts
from faithjax.analysis.focus import focus_text
from faithjax.analysis.passages import Questions, is_long
from faithjax.analysis.probes.exploring import Exploring
from faithjax.analysis.probes.scores import AttributionSettings
from faithjax.analysis.probes.steering import Steering
from faithjax.attribution.methods import methods_with
from faithjax.errors import InputError
from faithjax.formats.links import parse_gold
from faithjax.models.interface import points
from faithjax.options import ALL_HEADS, EXPLAINED, StressSettings
from faithjax.storage.files import Json
from faithjax.storage.record_parts import add_gold
from faithjax.storage.translator import Translator
from faithjax.tokenization.words import word_counts

_IN_ONE_PASS = ("attention", "saliency")


def explained_methods(
    translators: Sequence[Translator], texts: Texts, given: Sequence[str] | None
) -> list[str]:
    """Attention, the one that a contrast needs, and those that are given or the default ones."""
    has_focus = isinstance(texts, Questions)
    if given is None:
        given = EXPLAINED + ("posterior",) * all(points(each.model) for each in translators)
        if has_focus and any(is_long(t, line) for t in translators for line in texts.sources):
            given = _IN_ONE_PASS
    contrasting = methods_with("contrast") if texts.contrasts is not None and not has_focus else ()
    return ["attention", *contrasting, *given]


def explain(
    direction: Direction,
    texts: Texts,
    settings: AttributionSettings,
    *,
    k: int,
    pointing: bool,
    gold: str | None = None,
    steer: Any = None,
    hide: Any = None,
) -> list[Json]:
    """A record for each line. `gold`, with links counted from 0, and the edits are for one line."""
    if isinstance(texts, Questions):
        if gold or steer or hide:
            raise InputError("human links and edits need the whole map, so leave out the focus")
        return list(focus_text(direction, texts, settings))
    links = None
    if gold:
        if texts.targets is None:
            raise InputError(
                "human links belong to a given translation, so give the translation too"
            )
        lengths = word_counts(list(texts.sources), list(texts.targets), settings.words)
        links = parse_gold([gold], "the gold links", base=0, lengths=lengths)
    translator, heads = direction.translator, settings.heads or ALL_HEADS
    testing = StressSettings(k=k, seed=settings.seed, unseen=False, heads=heads)
    stressing = Exploring(translator, testing, pointing=pointing)
    scored = score_text(
        direction,
        texts.sources,
        texts.targets,
        settings,
        contrasts=texts.contrasts,
        before=[Steering(translator, steer, hide, heads)] if steer or hide else [],
        beside=stressing,
    )
    records = list(scored)
    if not any(record["tokens"] for record in records):
        raise InputError("there is nothing to explain, as a side has no words")
    for record in records:
        record["settings"] |= stressing.describe()
    if links:
        add_gold(records, links)
    return records
