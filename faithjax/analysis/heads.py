"""Naming attention heads in flags and configs."""

import functools
import re

import jax
import jax.numpy as jnp
import numpy as np

from faithjax.errors import InputError
from faithjax.models.interface import Heads, teacher_force
from faithjax.options import ALL_HEADS
from faithjax.storage.translator import Translator, remembered


@remembered
def attention_shape(translator: Translator) -> tuple[int, int]:
    """The number of layers, and of heads in each."""
    run = functools.partial(teacher_force, translator.model)
    trace = jax.eval_shape(run, translator.params, translator.batch([[0]], [[0]]))
    return trace.attention.shape[1:3]


def choose_heads(translator: Translator, text: str) -> Heads:
    """Reads `all`, or layers and heads such as `0,2.1,-1`. Negative numbers count from the end."""
    if text == ALL_HEADS:
        return None
    chosen = np.zeros(attention_shape(translator), bool)
    for part in map(str.strip, text.split(",")):
        match = re.fullmatch(r"(-?\d{1,9})(?:\.(-?\d{1,9}))?", part)
        index = tuple(int(number) for number in match.groups() if number) if match else ()
        if not index or any(not -n <= i < n for i, n in zip(index, chosen.shape, strict=False)):
            raise InputError(
                f"no such heads as {part!r}; give `all`, or a list of LAYER and LAYER.HEAD, with "
                f"layers from 0 to {len(chosen) - 1} and heads from 0 to {chosen.shape[1] - 1}"
            )
        chosen[index] = True
    return jnp.asarray(chosen)


def describe_heads(heads: Heads) -> str:
    """One spelling for each choice, so that settings can be compared."""
    if heads is None:
        return ALL_HEADS
    return ",".join(f"{layer}.{head}" for layer, head in np.argwhere(heads))
