"""Layers that architectures share."""

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int, Key

from faithjax.models.interface import Tokens
from faithjax.models.recurrence import LSTMState, recur
from faithjax.models.turned import dense_product
from faithjax.numerics.randomness import fold, spread
from faithjax.numerics.threefry import bits

MASKED = -1e30
"""The score of a padded position: finite, so that a row of padding gives no NaN."""


class Embedding(nn.Module):
    """A look-up from ids or one-hot rows, `scaled` by √width to start at unit variance."""

    vocabulary: int
    width: int
    scaled: bool = True

    @nn.compact
    def __call__(self, tokens: Tokens) -> Float[Array, "batch length width"]:
        initializer = nn.initializers.normal(self.width**-0.5)
        table = jnp.asarray(self.param("table", initializer, (self.vocabulary, self.width)))
        is_ids = jnp.issubdtype(tokens.dtype, jnp.integer)
        rows = table[tokens] if is_ids else tokens @ table
        rows = rows.astype(jnp.promote_types(rows.dtype, jnp.float32))  # The table may be bfloat16.
        return rows * self.width**0.5 if self.scaled else rows


class LSTMLayer(nn.Module):
    """One LSTM over a sequence. Gates are ordered input, forget, candidate, output.

    Unlike `nn.RNN`, it projects the inputs of all steps in one product outside the loop.
    """

    width: int
    reverse: bool = False

    @nn.compact
    def __call__(
        self,
        inputs: Float[Array, "batch length features"],
        state: LSTMState | None = None,
        mask: Bool[Array, "batch length"] | None = None,
    ) -> tuple[Float[Array, "batch length width"], LSTMState]:
        """The state passes unchanged over positions where `mask` is false."""

        def open_forget_gate(_: Array, shape: tuple[int, ...], dtype: type) -> Array:
            return jnp.zeros(shape, dtype).at[self.width : 2 * self.width].set(1)

        def product(rows: Array, kernel: Array, *_: object, **__: object) -> Array:
            return dense_product(rows, kernel)

        projection = nn.Dense(
            4 * self.width, bias_init=open_forget_gate, dot_general=product, name="input"
        )
        steps = inputs.swapaxes(0, 1)
        projected = projection(steps.reshape(-1, steps.shape[-1])).reshape(*steps.shape[:2], -1)
        shape = (self.width, 4 * self.width)
        recurrent = self.param("recurrent", nn.initializers.lecun_normal(), shape)

        if state is None:
            zeros = jnp.zeros((len(inputs), self.width), projected.dtype)
            state = (zeros, zeros)
        real = None if mask is None else mask.T[..., None]
        state, outputs = recur(self.reverse, projected, recurrent, state, real)
        return outputs.swapaxes(0, 1), state


def dropout_scale(
    keys: Key[Array, " batch"] | None,
    site: Int[Array, ""] | int,
    rate: float,
    like: Float[Array, "batch length width"],
) -> Float[Array, "batch length width"]:
    """What dropout multiplies by: 0 or 1 / (1 - rate), and 1 without keys.

    The mask is a value of its own so that `replay` can use it again. `site` tells apart the
    places where a model drops out.
    """
    if keys is None or rate == 0:
        return jnp.ones_like(like)
    width = like.shape[-1]
    # Random bits are costly on a CPU, so each 32-bit word serves two units.
    cells = spread(fold(keys, site), like.shape[1:2])
    words = bits(cells[..., None], jnp.arange(-(-width // 2)))
    kept = [half >= round(rate * 2**16) for half in (words >> 16, words & 0xFFFF)]
    return jnp.concatenate(kept, axis=-1)[..., :width].astype(like.dtype) / (1 - rate)


def dropout_scales(
    keys: Key[Array, " batch"] | None,
    sites: range,
    rate: float,
    like: Float[Array, "batch length width"],
) -> list[Float[Array, "batch length width"]]:
    """`dropout_scale` at each site, from one draw, which is compiled once."""
    if keys is None or rate == 0:
        return [jnp.ones_like(like)] * len(sites)
    return list(jax.vmap(lambda site: dropout_scale(keys, site, rate, like))(jnp.asarray(sites)))
