"""The table of score methods, and the one function that runs any of them."""

import dataclasses
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Bool, Int, PRNGKeyArray

from faithjax.attribution import alti, attention, deletion, gradients
from faithjax.attribution.case import Case, Focus, Scores, normalized
from faithjax.attribution.focus import wordings
from faithjax.attribution.noise import NOISE_SCALES
from faithjax.attribution.saliency import gradient_params
from faithjax.errors import InputError
from faithjax.models.batch import Batch
from faithjax.models.interface import Heads, Model, Params, points
from faithjax.models.members import has_value_norms
from faithjax.options import ScoreOptions


class Method(NamedTuple):
    """A score method, and what it needs.

    Attributes:
        score: Computes it.
        options: Those of `ScoreOptions` that it reads, and `contrast` if it takes foils.
        unit: What its numbers are, for the key of a map.
        by_word: It takes a pass for each word, and not one for the sentence.
        whole_gradient: It reads the gradient itself, and not only its product with the embedding.
        supports: Whether it works on a model.
        link_above: If given, words are linked where their score is higher, and not by the peak.
        gradient: It differentiates with respect to the embeddings, so a focus takes one pass.
        in_nats: It scores the token's log p, so a foil's scores can be taken off.
    """

    score: Callable[[Case], Scores]
    options: frozenset[str] = frozenset()
    unit: str = "Score"
    by_word: bool = False
    whole_gradient: bool = False
    supports: Callable[[Model], bool] = lambda model: True
    link_above: float | None = None
    gradient: bool = False
    in_nats: bool = False

    def passes(self, length: int, options: ScoreOptions, *, focused: bool = False) -> int:
        """Roughly how many runs of the model a sentence costs."""
        samples = options.samples if "samples" in self.options else 1
        steps = options.steps if "steps" in self.options else 1
        each = 2 if focused and self.gradient else length if self.by_word else 1
        return samples * steps * each


def _gradient(
    score: Callable[[Case], Scores], options: Iterable[str], unit: str, *, whole: bool = False
) -> Method:
    return Method(
        score, _PREFIX | {*options}, unit, by_word=True, whole_gradient=whole, gradient=True
    )


_HEADS, _PREFIX = frozenset({"heads"}), frozenset({"target_prefix"})
_NOISE = frozenset({"samples", "sigma", "noise", "seed"})
_WEIGHT, _GRADIENT = "Share of attention", "Mean size of the gradient of log p"
_SUPPORT = "Support for the output's log p, in nats"
_POSTERIOR_LINK = 0.6  # It gave the lowest AER on the Hansards' dev pairs.

METHODS = {
    "attention": Method(attention.attention, _HEADS, _WEIGHT),
    "smoothed_attention": Method(
        attention.smoothed_attention, _HEADS | _NOISE, f"{_WEIGHT}, under noise"
    ),
    "shifted_attention": Method(attention.shifted_attention, _HEADS, f"{_WEIGHT} at the next step"),
    "norm_attention": Method(
        attention.norm_attention,
        _HEADS,
        "Attention times the size of what it reads",
        supports=has_value_norms,
    ),
    "attention_gradient": Method(
        attention.attention_gradient,
        _HEADS,
        "Attention times the gradient of log p, in nats",
        in_nats=True,
    ),
    "posterior": Method(
        attention.posterior,
        unit="Share of the output token",
        supports=points,
        link_above=_POSTERIOR_LINK,
    ),
    "li": _gradient(gradients.li, (), _GRADIENT, whole=True),
    "li_smoothgrad": _gradient(
        gradients.li_smoothgrad, _NOISE, f"{_GRADIENT}, under noise", whole=True
    ),
    "scaled_li": _gradient(
        gradients.scaled_li, (), "Sensitivity of log p to the word, in nats", whole=True
    ),
    "saliency": _gradient(gradients.saliency, (), _SUPPORT),
    "smoothgrad": _gradient(gradients.smoothgrad, _NOISE, _SUPPORT),
    "integrated_gradients": _gradient(gradients.integrated_gradients, {"steps"}, _SUPPORT),
    "contrastive": _gradient(
        gradients.contrastive, {"contrast"}, "Support for the output over its rival, in nats"
    ),
    "occlusion": Method(
        deletion.occlusion,
        unit="Fall in log p without the word, in nats",
        by_word=True,
        in_nats=True,
    ),
    "alti": Method(
        alti.alti, _PREFIX, "Share of the contribution to the output", supports=alti.has_blocks
    ),
}


def methods_with(option: str) -> list[str]:
    """The names of the methods that read this option."""
    return [name for name, method in METHODS.items() if option in method.options]


def served_by_copies(names: Sequence[str]) -> list[str]:
    """The methods that the loop over a gradient's noisy copies serves, if any of them needs it."""
    clean, noisy = _clean_and_noisy(names)
    served = (*noisy, *clean, "attention") if clean and noisy else noisy
    return [name for name in names if name in served]


def copy_count(names: Sequence[str], samples: int) -> int:
    """The copies in that loop."""
    return samples + all(_clean_and_noisy(names))


def _clean_and_noisy(names: Sequence[str]) -> tuple[list[str], list[str]]:
    """The methods that take the gradient of log p at the source itself, and at its noisy copies."""
    options = {name: METHODS[name].options - _PREFIX for name in names if METHODS[name].gradient}
    return [n for n in options if not options[n]], [n for n in options if options[n] == _NOISE]


def is_supported(model: Model, name: str) -> bool:
    """Whether a method works on this model. A name that is none of `METHODS` has no such needs."""
    return name not in METHODS or METHODS[name].supports(model)


def check_supported(model: Model, names: Iterable[str]) -> None:
    for name in names:
        if not is_supported(model, name):
            others = ", ".join(other for other in METHODS if is_supported(model, other))
            raise InputError(
                f"the method {name} does not work on the architecture {type(model).__name__}; "
                f"choose from {others}"
            )


def attribute(
    model: Model,
    params: Params,
    batch: Batch,
    methods: Sequence[str],
    *,
    key: PRNGKeyArray,
    samples: int = ScoreOptions.samples,
    copies: int | None = None,
    first_copy: ArrayLike | None = None,
    sigma: ArrayLike = ScoreOptions.sigma,
    noise: str = "range",
    steps: int = ScoreOptions.steps,
    baseline_id: ArrayLike = 0,
    heads: Heads = None,
    words: deletion.Words | None = None,
    foils: Int[Array, "batch target"] | None = None,
    prefix: bool = False,
    focus: Bool[Array, "batch target"] | None = None,
    instead: Int[Array, "batch target"] | None = None,
) -> dict[str, Scores]:
    """Scores every source position for every target token. The methods share their passes.

    Args:
        model: The architecture.
        params: Its parameters.
        batch: Sources with the translations to examine.
        methods: Any names of `METHODS`, such as `attention`, `saliency` and `occlusion`.
        key: Seeds the noise.
        samples: The number of noisy copies that smoothed methods average over.
        copies: Runs only so many of a gradient's copies, so that several calls can share them out
            and add up their scores. The source itself counts as one more, if a method needs it.
        first_copy: The number of the first of those, or one for each sentence.
        sigma: The noise's standard deviation, as a share of the scale of a sentence's embeddings.
        noise: That scale: their `range`, or a `robust` one that outliers do not move.
        steps: The points on the path of `integrated_gradients`.
        baseline_id: The token that stands for each perturbable one where that path starts.
        heads: The heads that the attention methods read. By default the model's usual ones, and
            for `attention_gradient` all.
        words: For `occlusion`, a number that the pieces of one word share, or -1 for a piece to
            keep. By default each perturbable position is a word.
        foils: For `contrastive`, the token to hold each target token against. By default, and
            where it is -1, the most probable other token.
        prefix: Whether `alti` and the gradient methods also score the earlier tokens. The path of
            `integrated_gradients` then starts with those at the baseline too.
        focus: The target positions to explain together, as one row. It is the sum of their rows,
            and for `li` the size of the summed gradient. A gradient method takes one backward pass.
        instead: Another wording of the focus: its tokens from the focus's first position on, and
            -1 elsewhere. Methods that score log p then explain the log ratio of the two.

    >>> found = faithjax.attribute(model, params, batch, ["attention", "occlusion"], key=key)
    >>> found["occlusion"].signed.shape
    (2, 4, 3)
    >>> found = faithjax.attribute(model, params, batch, ["li"], key=key, focus=batch.target == 2)
    >>> found["li"].signed.shape
    (2, 1, 3)
    """
    if unknown := [name for name in methods if name not in METHODS]:
        raise ValueError(f"unknown method {unknown[0]!r}; choose from {', '.join(METHODS)}")
    check_supported(model, methods)
    if noise not in NOISE_SCALES:
        raise ValueError(f"unknown noise {noise!r}; choose from {', '.join(NOISE_SCALES)}")
    if min(samples, steps) < 1:
        raise ValueError(f"samples and steps must be at least 1, not {samples} and {steps}")
    if focus is None and instead is not None:
        raise ValueError("`instead` is another wording of the `focus`, so give that too")
    if copies is None and first_copy is not None:
        raise ValueError("`copies` must be given with `first_copy`")
    if copies is not None and (copies < 1 or prefix or served_by_copies(methods) != [*methods]):
        raise ValueError("`copies` must be at least 1, and is for smoothed gradients of the source")
    by_gradient = any(METHODS[name].gradient for name in methods)
    case = Case(
        model=model,
        params=gradient_params(model, params) if by_gradient and focus is None else params,
        clean_and_noisy=all(_clean_and_noisy(methods)),
        batch=batch,
        whole_gradient=prefix or any(METHODS[name].whole_gradient for name in methods),
        key=key,
        samples=samples,
        copies=copies,
        first_copy=0 if first_copy is None else first_copy,
        sigma=sigma,
        noise=noise,
        steps=steps,
        baseline_id=baseline_id,
        heads=heads,
        words=words,
        foils=foils,
        prefix=prefix,
        focus=None if focus is None else Focus(focus, instead),
    )
    if case.focus is None:
        return {name: METHODS[name].score(case) for name in methods}
    return {name: _of_focus(METHODS[name], case, case.focus) for name in methods}


def _of_focus(method: Method, case: Case, focus: Focus) -> Scores:
    """A method's scores for the focus, as one row."""

    def summed(scores: Scores, span: Bool[Array, "batch target"]) -> Scores:
        rows = Scores(scores.signed, scores.shares, scores.prefix)
        return jax.tree.map(lambda x: jnp.sum(x, 1, where=span[..., None], keepdims=True), rows)

    scores, ((_, (span, _)), *foils) = method.score(case), wordings(case.batch, focus)
    if method.gradient:
        return jax.tree.map(lambda x: x[:, :1], Scores(scores.signed, scores.shares, scores.prefix))
    found = summed(scores, span)
    for batch, (span, _) in foils if method.in_nats else ():
        other = method.score(dataclasses.replace(case, batch=batch, _done={}))
        signed = found.signed - summed(other, span).signed
        found = Scores(signed, jnp.maximum(signed, 0))
    return dataclasses.replace(found, shares=normalized(found.shares))
