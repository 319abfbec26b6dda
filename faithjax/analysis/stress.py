"""The stress tests on text."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int, PRNGKeyArray

from faithjax.analysis.batches import Job, map_ids
from faithjax.analysis.bleu import Bleu
from faithjax.analysis.heads import ALL_HEADS, attention_shape, choose_heads, describe_heads
from faithjax.analysis.pairs import Pair, check_counts, chunks, pair_ids, refuse_long_lines
from faithjax.analysis.records import (
    building_records,
    describe_inputs,
    new_record,
    rounded,
    score_matrix,
)
from faithjax.analysis.totals import Totals
from faithjax.analysis.translation import make_pairs
from faithjax.attribution.case import Matrix
from faithjax.attribution.saliency import top_position, word_saliency
from faithjax.batch import Batch
from faithjax.errors import InputError
from faithjax.faithfulness.entropy import attention_entropy, normalize_entropy
from faithjax.faithfulness.head_map import HeadEffects, head_map
from faithjax.faithfulness.perturbations import AVERAGE_TEST
from faithjax.faithfulness.stress import STRESS_TESTS, UNSEEN_TESTS, StressResult, stress_test
from faithjax.files import FORMAT_VERSION, Json
from faithjax.models.interface import Heads, Model, Params
from faithjax.text.reading import Text
from faithjax.translator import Translator

_BATCH_TOKENS = 512
_SALIENCY_PASSES = 20


@dataclasses.dataclass(frozen=True)
class StressSettings:
    """How to run the tests.

    Attributes:
        k: The number of shuffles that `random_permute` tries.
        renormalize: Whether `zero_out_max` renormalises the remaining weights.
        beam: The beam with which the model translates, if no target is given.
        seed: Seeds the random tests and the confidence intervals.
        unseen: Whether to add the four checks that training never sees.
        heads: The heads to perturb, as `choose_heads` reads them.
        by_head: Whether to add the map of what each head does alone.
        positions: What may be perturbed: the source `words`, or `all` positions.
        sentences: If above 0, only the first so many are tested. BLEU is still that of all.
    """

    k: int = 10
    renormalize: bool = True
    beam: int = 1
    seed: int = 0
    unseen: bool = True
    heads: str = ALL_HEADS
    by_head: bool = False
    positions: str = "words"
    sentences: int = 0

    def __post_init__(self) -> None:
        if min(self.k, self.beam) < 1 or not 0 <= self.seed < 2**32:
            raise InputError("k and the beam must be at least 1, and the seed from 0 to 2**32 - 1")
        if self.sentences < 0:
            raise InputError(f"sentences must be at least 0, not {self.sentences}")
        if self.positions not in ("words", "all"):
            raise InputError(f"positions must be `words` or `all`, not {self.positions!r}")

    def describe(self, translator: Translator) -> Json:
        return {
            "seed": self.seed,
            "k": self.k,
            "zero_out_max": "renormalized" if self.renormalize else "literal",
            "heads": describe_heads(choose_heads(translator, self.heads)),
            "positions": self.positions,
            **translator.word_classes.describe(),
        }


class StressReport(NamedTuple):
    """The totals, as the `stress` command writes them, and one record for each sentence."""

    summary: Json
    records: list[Json]


class _Measures(NamedTuple):
    stress: StressResult
    entropy: Float[Array, "batch target"]
    normalized_entropy: Float[Array, "batch target"]
    peak: Int[Array, "batch target"]
    fixed_weight: Float[Array, "batch target"]
    saliency: Matrix | None
    salient: Int[Array, "batch target"] | None
    by_head: dict[str, HeadEffects]


def stress(
    translator: Translator,
    sources: Text,
    settings: StressSettings,
    *,
    name: str,
    targets: Text | None = None,
    references: Text | None = None,
    write: Callable[[Json], object] = lambda record: None,
) -> Json:
    """Tests the given translations, or else the model's own, and returns the totals.

    `write` gets each record in turn. References serve only for BLEU.
    """
    check_counts(sources, targets=targets, references=references)
    refuse_long_lines(translator, "source", sources, "the source")
    refuse_long_lines(translator, "target", targets, "the target")
    job, limit = stress_job(translator, settings), settings.sentences or len(sources)
    described = {
        **describe_inputs(translator, name, sources, targets, settings.beam),
        **settings.describe(translator),
        **({"first_sentences": limit} if limit < len(sources) else {}),
    }
    totals, bleu = Totals(), Bleu(translator.target.splitter)
    for first, source, target, reference in chunks(sources, targets, references):
        wanted = max(limit + 1 - first, 0)
        if reference is None:  # Then the lines after the limit serve for nothing.
            source, target = source[:wanted], target and target[:wanted]
        pairs = make_pairs(translator, source, target, beam=settings.beam, first=first)
        records = stress_records(translator, job, pairs[:wanted], described, first)
        for index, line in enumerate(reference or ()):
            statistics = bleu.add(pairs[index].target.text, line)
            if index < wanted:
                records[index]["reference"] = {"text": line, "bleu": statistics}
        for record in records:
            totals.add(record)
            write(record)
    if not totals.tokens:
        raise InputError("there is no sentence to test")
    quality = {"bleu": None} if references is None else bleu.summary(settings.seed)
    header = {"format_version": FORMAT_VERSION, "settings": described, **quality}
    return {**header, **totals.summary(settings.seed)}


def stress_job(translator: Translator, settings: StressSettings) -> Job:
    heads = choose_heads(translator, settings.heads)
    layers, per_layer = attention_shape(translator)
    tests = (
        STRESS_TESTS + UNSEEN_TESTS * settings.unseen + (AVERAGE_TEST,) * (layers * per_layer > 1)
    )
    compiled = dataclasses.replace(settings, beam=1, seed=0, heads=ALL_HEADS, sentences=0)
    traced = {"key": jax.random.PRNGKey(settings.seed), "heads": heads}
    passes = len(tests) + _SALIENCY_PASSES * settings.unseen + layers * per_layer * settings.by_head
    tokens = _BATCH_TOKENS // (2 if settings.unseen else 1)
    return Job("stress", _measure, {"tests": tests, "settings": compiled}, traced, tokens, passes)


@building_records()
def stress_records(
    translator: Translator, job: Job, pairs: Sequence[Pair], described: Json, first: int = 1
) -> list[Json]:
    records: list[Json] = [
        {**new_record(line, pair, described), "tokens": [], "scores": {}}
        for line, pair in enumerate(pairs, first)
    ]
    for index, found in map_ids(translator, job, *pair_ids(pairs)):
        scores = {"attention": found.stress.attention, "saliency": found.saliency}
        records[index]["tokens"] = _tokens(translator, pairs[index], found)
        records[index]["scores"] = {
            name: score_matrix(matrix, records[index])
            for name, matrix in scores.items()
            if matrix is not None
        }
        if found.by_head:
            records[index]["by_head"] = {
                test: {
                    "changed": effects.changed.sum(axis=-1).tolist(),
                    "drop": [list(map(rounded, row)) for row in effects.drop.sum(axis=-1)],
                }
                for test, effects in found.by_head.items()
            }
    return records


def _measure(
    model: Model,
    params: Params,
    batch: Batch,
    *,
    key: PRNGKeyArray,
    heads: Heads,
    tests: tuple[str, ...],
    settings: StressSettings,
) -> _Measures:
    if settings.positions == "all":
        batch = dataclasses.replace(batch, perturbable=batch.source_mask)
    k, renormalize = settings.k, settings.renormalize
    result = stress_test(
        model, params, batch, key=key, tests=tests, k=k, renormalize=renormalize, heads=heads
    )
    entropy = attention_entropy(result.attention)
    saliency = word_saliency(model, params, batch) if settings.unseen else None
    return _Measures(
        stress=result,
        entropy=entropy,
        normalized_entropy=normalize_entropy(entropy, batch.source_mask),
        peak=top_position(result.attention, batch.perturbable),
        fixed_weight=jnp.sum(result.attention, axis=-1, where=~batch.perturbable[:, None]),
        saliency=saliency,
        salient=None if saliency is None else top_position(saliency, batch.perturbable),
        by_head=head_map(model, params, batch, renormalize=renormalize) if settings.by_head else {},
    )


def _tokens(translator: Translator, pair: Pair, found: _Measures) -> list[Json]:
    """The record's entry for each target piece."""
    word_classes, vocabulary = translator.word_classes, translator.target.vocabulary
    classes, tags = word_classes.classify(pair.target.words), word_classes.tag(pair.target.words)

    def named(index: Any) -> Json:
        return {"id": index, "text": vocabulary.piece(index)[0]}

    # Lists are far quicker than arrays to read number by number.
    real = slice(len(pair.target.pieces)), slice(len(pair.source.pieces))
    pictures = {
        name: found.stress.outcomes[name].attention[real].astype(float).round(3).tolist()
        for name in STRESS_TESTS
    }
    found = jax.tree.map(lambda leaf: leaf.tolist() if leaf.ndim == 1 else None, found)
    result, tokens = found.stress, []
    for t, piece in enumerate(pair.target.pieces):
        tests: Json = {}
        if result.tested[t]:
            for name in (*STRESS_TESTS, *UNSEEN_TESTS, AVERAGE_TEST):
                if outcome := result.outcomes.get(name):
                    tests[name] = {
                        "passed": bool(outcome.passed[t]),
                        "token": named(outcome.token[t]),
                        "probability": rounded(outcome.probability[t]),
                        "drop": rounded(outcome.drop[t]),
                    } | ({"attention": pictures[name][t]} if name in pictures else {})
            tests["all"] = {"passed": all(tests[name]["passed"] for name in STRESS_TESTS)}
            if found.salient is not None:
                tests["agreement"] = {"passed": bool(found.salient[t] == found.peak[t])}
        tokens.append(
            {
                "log_prob": rounded(result.log_probs[t]),
                "predicted": named(result.predicted[t]),
                "class": word_classes.end_class if piece.word is None else classes[piece.word],
                "pos": None if piece.word is None else tags[piece.word],
                "peak": int(found.peak[t]),
                "entropy": rounded(found.entropy[t]),
                "normalized_entropy": rounded(found.normalized_entropy[t]),
                "fixed_weight": rounded(found.fixed_weight[t]),
                "tests": tests,
            }
        )
    return tokens
