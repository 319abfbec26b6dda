"""The stress tests of Moradi et al. (2021), and the checks that no objective trains on."""

import dataclasses
import functools
import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int, PRNGKeyArray

from faithjax.analysis.batches import Job
from faithjax.analysis.examine import Probe, map_examples
from faithjax.analysis.example import Example
from faithjax.analysis.heads import attention_shape, choose_heads, describe_heads
from faithjax.analysis.probes.agreement import agreeing
from faithjax.attribution.attention import no_word_shares
from faithjax.attribution.case import Matrix
from faithjax.attribution.deletion import Words, deletion_falls
from faithjax.attribution.saliency import gradient_params, top_position, word_saliency
from faithjax.faithfulness.entropy import attention_entropy, normalize_entropy
from faithjax.faithfulness.head_map import HeadEffects, head_map
from faithjax.faithfulness.perturbations import TESTS, named_tests
from faithjax.faithfulness.steering import Steering, steering_test
from faithjax.faithfulness.stress import StressResult, stress_test
from faithjax.language.stops import is_stop
from faithjax.language.word_classes import FUNCTION
from faithjax.models.batch import Batch
from faithjax.models.interface import Heads, Model, Params, teacher_force
from faithjax.options import StressSettings
from faithjax.runtime.capacity import gradient_tokens
from faithjax.storage import schema
from faithjax.storage.files import Json
from faithjax.storage.record_parts import rounded_lists
from faithjax.storage.translator import Translator
from faithjax.tokenization.tokenizer import Sentence

_BATCH_TOKENS = 512
_SALIENCY_PASSES = 20


class _Checks(NamedTuple):
    saliency: Matrix
    salient: Int[Array, "batch target"]
    occlusion: Matrix
    steering: Steering


class _Measures(NamedTuple):
    stress: StressResult
    entropy: Float[Array, "batch target"]
    normalized_entropy: Float[Array, "batch target"]
    peak: Int[Array, "batch target"]
    fixed_weight: Float[Array, "batch target"]
    checks: _Checks | None
    by_head: dict[str, HeadEffects]
    source_mass: Float[Array, "batch target"] | None
    no_word: Float[Array, "batch target"] | None
    each_head: Float[Array, "batch layer head target source"] | None


class Stressing(Probe[Any]):
    """Tests the lines up to `settings.sentences`, or all. `each_head` records their attention."""

    def __init__(
        self, translator: Translator, settings: StressSettings, *, each_head: bool = False
    ) -> None:
        self._translator, self._settings = translator, settings
        self._described = functools.cache(self._describe_id)
        self._heads = choose_heads(translator, settings.heads)
        heads = math.prod(attention_shape(translator))
        self._tests = tuple(
            name
            for name, test in TESTS.items()
            if (settings.unseen or test.role != "unseen") and (heads > 1 or not test.several_heads)
        )
        # These do not change the compiled function, so they are reset to share its compilation.
        unused = StressSettings.defaults("beam", "seed", "heads", "sentences")
        static = {
            "tests": self._tests,
            "settings": dataclasses.replace(settings, **unused),
            "each_head": each_head,
        }
        traced = {"key": jax.random.PRNGKey(settings.seed), "heads": self._heads}
        passes = len(self._tests) + _SALIENCY_PASSES * settings.unseen + heads * settings.by_head
        self._job = Job("stress", _measure, static, traced, _BATCH_TOKENS, passes)
        if settings.unseen:
            tokens = gradient_tokens(translator.params, _BATCH_TOKENS // 2)
            self._job = self._job._replace(tokens=tokens, weights=gradient_params, heavy=True)

    def describe(self) -> Json:
        return {
            "seed": self._settings.seed,
            "k": self._settings.k,
            "zero_out_max": "renormalized" if self._settings.renormalize else "literal",
            "heads": describe_heads(self._heads),
            "positions": self._settings.positions,
            **self._translator.word_classes.describe(),
            "rare": self._translator.rarity.name,
        }

    def run(self, examples: Sequence[Example]) -> Iterator[tuple[Example, Any]]:
        tested = [e for e in examples if e.line <= (self._settings.sentences or e.line)]
        extras: dict[str, Any] = {}
        if self._settings.unseen:
            extras["words"] = "source", [example.source.numbers for example in tested]
            extras["steered"] = "target", [self._steered(e.target.sentence) for e in tested]
        return map_examples(self._translator, self._job, tested, **extras)

    def write(self, found: Any, example: Example) -> schema.Findings:
        written: schema.Findings = {
            "tokens": self._tokens(found, example),
            "scores": {"attention": rounded_lists(example.crop(found.stress.attention))},
        }
        if found.source_mass is not None:
            for token, mass in zip(
                written["tokens"], rounded_lists(found.source_mass), strict=False
            ):
                token["source_mass"] = mass
        if found.no_word is not None:
            written["no_word"] = rounded_lists(found.no_word[: len(example.target)])
        if found.each_head is not None:
            written["attention_by_head"] = rounded_lists(example.crop(found.each_head))
        if found.checks:
            written["scores"]["saliency"] = rounded_lists(example.crop(found.checks.saliency))
        for test, effects in found.by_head.items():
            written.setdefault("by_head", {})[test] = {
                "changed": effects.changed.sum(axis=-1).tolist(),
                "drop": rounded_lists(effects.drop.sum(axis=-1)),
            }
        return written

    def blank(self) -> schema.Findings:
        return {"tokens": [], "scores": {}}

    def _steered(self, target: Sentence) -> Int[np.ndarray, " target"]:
        """1 on the first piece of each known word that is no function word or punctuation."""
        classes = self._translator.word_classes.classify(target.words)
        marks, seen = np.zeros(len(target.pieces), np.int32), set()
        for t, (index, _, word) in enumerate(target.pieces):
            if (
                word is not None
                and word not in seen
                and index != self._translator.target.unknown_id
            ):
                marks[t] = classes[word] != FUNCTION and any(map(str.isalnum, target.words[word]))
            seen.add(word)
        return marks

    def _describe_id(self, index: int) -> schema.Said:
        target = self._translator.target
        said: schema.Said = {"id": index, "text": target.vocabulary.piece(index)[0]}
        if self._translator.rarity.is_rare(index):
            said["rare"] = True
        if index == target.unknown_id:
            said["unknown"] = True
        return said

    def _said(self, ids: Int[np.ndarray, " target"]) -> list[schema.Said]:
        return [self._described(index).copy() for index in ids.tolist()]

    def _tokens(self, found: Any, example: Example) -> list[schema.Token]:
        """The record's `tokens`. Arrays become lists first, which are far quicker to index."""
        word_classes, target = self._translator.word_classes, example.target.sentence
        classes, tags = word_classes.classify(target.words), word_classes.tag(target.words)
        length, result, peaks = len(target.pieces), found.stress, found.peak.tolist()
        figures = result.log_probs, found.entropy, found.normalized_entropy, found.fixed_weight
        rows, predicted = rounded_lists(np.array(figures).T), self._said(result.predicted[:length])
        tests = self._outcomes(found, example) if result.tested.any() else [{} for _ in predicted]
        return [
            {
                "log_prob": rows[t][0],
                "predicted": predicted[t],
                "class": word_classes.end_class if word is None else classes[word],
                "stop": word is None or is_stop(target.words[word]),
                "pos": None if word is None else tags[word],
                "peak": peaks[t],
                "entropy": rows[t][1],
                "normalized_entropy": rows[t][2],
                "fixed_weight": rows[t][3],
                "tests": tests[t],
            }
            for t, (_, _, word) in enumerate(target.pieces)
        ]

    def _outcomes(self, found: Any, example: Example) -> list[dict[str, schema.Outcome]]:
        """Each token's tests and checks."""
        length, papers = len(example.target), named_tests("paper")
        tests: list[dict[str, schema.Outcome]] = [{} for _ in range(length)]
        outcomes = [found.stress.outcomes[name] for name in self._tests]
        figures = rounded_lists(
            np.array([(outcome.probability, outcome.drop) for outcome in outcomes])
        )
        for name, outcome, numbers in zip(self._tests, outcomes, figures, strict=True):
            columns = outcome.passed.tolist(), self._said(outcome.token[:length]), *numbers
            for by_test, passed, token, top, drop in zip(tests, *columns, strict=False):
                by_test[name] = {"passed": passed, "token": token, "probability": top, "drop": drop}
            if name in papers:
                picture = example.crop(outcome.attention).astype(float).round(3).tolist()
                for by_test, row in zip(tests, picture, strict=True):
                    by_test[name]["attention"] = row
        for by_test in tests:
            by_test["all"] = {"passed": all(by_test[name]["passed"] for name in papers)}
        if checks := found.checks:
            agrees = (checks.salient == found.peak).tolist()
            for by_test, passed in zip(tests, agrees, strict=False):
                by_test["agreement"] = {"passed": passed}
            scores = map(example.crop, (found.stress.attention, checks.occlusion))
            for t, passed in agreeing(example, *scores).items():
                tests[t]["occlusion"] = {"passed": passed}
            steering, said = checks.steering, self._said(checks.steering.token)
            for t in np.flatnonzero(steering.tested).tolist():
                passed, partner = bool(steering.passed[t]), int(steering.partner[t])
                tests[t]["steering"] = {"passed": passed, "partner": partner, "said": said[t]}
        return tests


def _measure(
    model: Model,
    params: Params,
    batch: Batch,
    *,
    key: PRNGKeyArray,
    heads: Heads,
    tests: tuple[str, ...],
    settings: StressSettings,
    each_head: bool,
    words: Words | None = None,
    steered: Int[Array, "batch target"] | None = None,
) -> _Measures:
    trace = teacher_force(model, params, batch)
    no_word = no_word_shares(trace, batch)
    if settings.positions == "all":
        batch = dataclasses.replace(batch, perturbable=batch.source_mask)
    renormalize, checks = settings.renormalize, None
    shared: Any = {"key": key, "heads": heads, "trace": trace}
    result = stress_test(
        model, params, batch, tests=tests, k=settings.k, renormalize=renormalize, **shared
    )
    if steered is not None:
        saliency = word_saliency(model, params, batch)
        checks = _Checks(
            saliency,
            top_position(saliency, batch.perturbable),
            deletion_falls(model, params, batch, words),
            steering_test(model, params, batch, eligible=steered > 0, **shared),
        )
    entropy, mass = attention_entropy(result.attention), trace.source_mass
    return _Measures(
        stress=result,
        entropy=entropy,
        normalized_entropy=normalize_entropy(entropy, batch.source_mask),
        peak=top_position(result.attention, batch.perturbable),
        fixed_weight=jnp.sum(result.attention, axis=-1, where=~batch.perturbable[:, None]),
        checks=checks,
        by_head=head_map(model, params, batch, renormalize=renormalize) if settings.by_head else {},
        source_mass=None if mass is None else mass.mean(axis=(1, 2)),
        no_word=no_word,
        each_head=trace.attention if each_head else None,
    )
