"""The stress tests on text."""

import dataclasses
import functools
from collections.abc import Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int, PRNGKeyArray

from faithjax.analysis.heads import ALL_HEADS, attention_shape, choose_heads, describe_heads
from faithjax.analysis.pairs import Pair, map_pairs
from faithjax.analysis.records import describe_inputs, new_record, rounded, score_matrix
from faithjax.analysis.totals import stress_totals
from faithjax.analysis.translation import bleu, make_pairs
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
from faithjax.translator import Translator

_BATCH_TOKENS = 768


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
    sources: Sequence[str],
    settings: StressSettings,
    *,
    name: str,
    targets: Sequence[str] | None = None,
    references: Sequence[str] | None = None,
) -> StressReport:
    """Tests the given translations, or else the model's own. References serve only for BLEU."""
    heads = choose_heads(translator, settings.heads)
    tests = STRESS_TESTS + UNSEEN_TESTS * settings.unseen
    if attention_shape(translator) != (1, 1):
        tests += (AVERAGE_TEST,)
    pairs = make_pairs(translator, sources, targets, beam=settings.beam)
    quality: Json = {"bleu": None}
    if references is not None:
        quality = bleu([pair.target.text for pair in pairs], references, translator.target.splitter)
    pairs = pairs[: settings.sentences or None]
    if all(pair.is_empty for pair in pairs):
        raise InputError("there is no sentence to test")

    described = {
        **describe_inputs(translator, name, sources, targets, settings.beam),
        "seed": settings.seed,
        "k": settings.k,
        "zero_out_max": "renormalized" if settings.renormalize else "literal",
        "heads": describe_heads(heads),
        "positions": settings.positions,
        **({"first_sentences": len(pairs)} if len(pairs) < len(sources) else {}),
        **translator.word_classes.describe(),
    }
    records = [
        {**new_record(line, pair, described), "tokens": [], "scores": {}}
        for line, pair in enumerate(pairs, 1)
    ]
    measure = functools.partial(
        _measure,
        translator.model,
        translator.params,
        key=jax.random.key(settings.seed),
        heads=heads,
        tests=tests,
        settings=dataclasses.replace(
            settings, seed=0, heads=ALL_HEADS, sentences=0
        ),  # No recompiling.
    )
    for index, found in map_pairs(translator, pairs, measure, tokens=_BATCH_TOKENS, label="stress"):
        pair = pairs[index]
        scores = {"attention": found.stress.attention, "saliency": found.saliency}
        records[index]["tokens"] = _tokens(translator, pair, found)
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

    header = {"format_version": FORMAT_VERSION, "settings": described, **quality}
    return StressReport({**header, **stress_totals(records, seed=settings.seed)}, records)


@functools.partial(jax.jit, static_argnames=("model", "tests", "settings"))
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

    def named(index: Array) -> Json:
        return {"id": int(index), "text": vocabulary.piece(int(index))[0]}

    result, tokens = found.stress, []
    for t, piece in enumerate(pair.target.pieces):
        tests: Json = {}
        if result.tested[t]:
            for name in (*STRESS_TESTS, *UNSEEN_TESTS, AVERAGE_TEST):
                if outcome := result.outcomes.get(name):
                    tests[name] = {
                        "passed": bool(outcome.passed[t]),
                        "token": named(outcome.token[t]),
                        "drop": rounded(outcome.drop[t]),
                    }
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
