"""The table of score methods, and the one function that runs any of them."""

from collections.abc import Callable, Sequence
from typing import TypeAlias

from jaxtyping import Array, ArrayLike, Int, PRNGKeyArray

from faithjax.attribution import attention, deletion, gradients
from faithjax.attribution.case import Case, Scores
from faithjax.attribution.noise import NOISE_SCALES
from faithjax.batch import Batch
from faithjax.models.interface import Heads, Model, Params

_Table: TypeAlias = dict[str, Callable[[Case], Scores]]

ATTENTION_METHODS: _Table = {
    "attention": attention.attention,
    "smoothed_attention": attention.smoothed_attention,
    "shifted_attention": attention.shifted_attention,
    "norm_attention": attention.norm_attention,
    "attention_gradient": attention.attention_gradient,
}
GRADIENT_METHODS: _Table = {
    "li": gradients.li,
    "li_smoothgrad": gradients.li_smoothgrad,
    "saliency": gradients.saliency,
    "smoothgrad": gradients.smoothgrad,
    "integrated_gradients": gradients.integrated_gradients,
    "contrastive": gradients.contrastive,
}
METHODS: _Table = {**ATTENTION_METHODS, **GRADIENT_METHODS, "occlusion": deletion.occlusion}


def attribute(
    model: Model,
    params: Params,
    batch: Batch,
    methods: Sequence[str],
    *,
    key: PRNGKeyArray,
    samples: int = 30,
    sigma: ArrayLike = 0.15,
    noise: str = "range",
    steps: int = 50,
    baseline_id: ArrayLike = 0,
    heads: Heads = None,
    words: deletion.Words | None = None,
    foils: Int[Array, "batch target"] | None = None,
    prefix: bool = False,
) -> dict[str, Scores]:
    """Scores every source position for every target token. The methods share their passes.

    Args:
        model: The architecture.
        params: Its parameters.
        batch: Sources with the translations to examine.
        methods: Any of `attention`, `smoothed_attention`, `shifted_attention`, `norm_attention`,
            `attention_gradient`, `li`, `li_smoothgrad`, `saliency`, `smoothgrad`,
            `integrated_gradients`, `contrastive` and `occlusion`.
        key: Seeds the noise.
        samples: The number of noisy copies that smoothed methods average over.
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
        prefix: Whether the gradient methods also score the earlier target tokens. The path of
            `integrated_gradients` then starts with those at the baseline too.
    """
    if unknown := [name for name in methods if name not in METHODS]:
        raise ValueError(f"unknown method {unknown[0]!r}; choose from {', '.join(METHODS)}")
    if noise not in NOISE_SCALES:
        raise ValueError(f"unknown noise {noise!r}; choose from {', '.join(NOISE_SCALES)}")
    if min(samples, steps) < 1:
        raise ValueError(f"samples and steps must be at least 1, not {samples} and {steps}")
    options = samples, sigma, noise, steps, baseline_id, heads, words, foils, prefix
    case = Case(model, params, batch, methods, key, *options)
    return {name: METHODS[name](case) for name in methods}
