"""All that the explorer shows of one sentence, as one record."""

from collections.abc import Sequence

from jaxtyping import Array, Float

from faithjax.alignment.formats import parse_gold
from faithjax.analysis.alignment import describe, read_pairs
from faithjax.analysis.attribution import AttributionSettings, add_scores
from faithjax.analysis.batches import Job, map_ids
from faithjax.analysis.direction import Direction
from faithjax.analysis.pairs import pair_ids
from faithjax.analysis.records import add_gold, record_lengths, score_matrix
from faithjax.analysis.stress import StressSettings, stress_job, stress_records
from faithjax.batch import Batch
from faithjax.errors import InputError
from faithjax.files import Json
from faithjax.models.interface import Model, Params, teacher_force

METHODS = ("attention", "saliency", "smoothgrad", "occlusion")
"""Those that are shown by default."""


def explain(
    direction: Direction,
    source: str,
    target: str | None,
    scoring: AttributionSettings,
    testing: StressSettings,
    gold: Sequence[str] = (),
) -> Json:
    """`gold` is empty, or holds one line of links counted from 0."""
    translator, targets = direction.translator, None if target is None else [target]
    if gold and target is None:
        raise InputError("human links belong to a given translation, so give the translation too")
    described = describe(direction, None, [source], targets, scoring) | testing.describe(translator)
    pairs, (record,) = read_pairs(direction, [source], targets, scoring, described)
    if pairs[0].is_empty:
        raise InputError("there is nothing to explain, as a side has no words")
    if gold:
        lengths = record_lengths([record])
        add_gold([record], parse_gold(gold, "the gold links", base=0, lengths=lengths))

    (tested,) = stress_records(translator, stress_job(translator, testing), pairs, described)
    record |= {key: tested[key] for key in ("tokens", "scores")}
    add_scores(translator, pairs, [record], scoring, direction.rule)
    job = Job("heads", _attention, {}, {}, tokens=1, passes=1)
    ((_, layers),) = map_ids(translator, job, *pair_ids(pairs))
    if layers.shape[:2] != (1, 1):
        record["attention_by_head"] = [[score_matrix(x, record) for x in heads] for heads in layers]
    return record


def _attention(
    model: Model, params: Params, batch: Batch
) -> Float[Array, "batch layer head target source"]:
    return teacher_force(model, params, batch).attention
