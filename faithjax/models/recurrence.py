"""The loop of an LSTM, with a derivative that keeps the weights' gradient out of the loop."""

import functools
from typing import Any, NamedTuple, TypeAlias

import jax
import jax.numpy as jnp
from jax.custom_derivatives import SymbolicZero
from jaxtyping import Array, Bool, Float

from faithjax.models.turned import kernel_tangent
from faithjax.numerics.derivatives import as_array

LSTMState: TypeAlias = tuple[Float[Array, "batch width"], Float[Array, "batch width"]]
"""The cell and the hidden state."""

_Projected: TypeAlias = Float[Array, "length batch gates"]
_Recurrent: TypeAlias = Float[Array, "width gates"]
_Real: TypeAlias = Bool[Array, "length batch 1"] | None
_Result: TypeAlias = tuple[LSTMState, Float[Array, "length batch width"]]


class _Step(NamedTuple):
    """What the derivative of a step needs: the state before it, its gates, and tanh(cell)."""

    before: LSTMState
    gates: Float[Array, "batch gates"]
    squashed: Float[Array, "batch width"]


@functools.partial(jax.custom_jvp, nondiff_argnums=(0,))
def recur(
    reverse: bool, projected: _Projected, recurrent: _Recurrent, state: LSTMState, real: _Real
) -> _Result:
    """The last state and every hidden state. The state passes unchanged where not `real`."""
    return _run(reverse, projected, recurrent, state, real)[0]


def _run(
    reverse: bool, projected: _Projected, recurrent: _Recurrent, state: LSTMState, real: _Real
) -> tuple[_Result, _Step]:
    # sigmoid(x) = tanh(x / 2) / 2 + 1 / 2, so one tanh serves all four gates.
    half = jnp.repeat(jnp.array([[0.5, 0.5, 1, 0.5]], projected.dtype), len(recurrent), axis=1)

    def advance(old: LSTMState, inputs: tuple[Array, Array | None]) -> tuple[LSTMState, Any]:
        gates = jnp.tanh((inputs[0] + old[1] @ recurrent) * half) * half + (1 - half)
        write, keep, candidate, show = jnp.split(gates, 4, axis=-1)
        cell = keep * old[0] + write * candidate
        squashed = jnp.tanh(cell)
        new = _where_real(inputs[1], (cell, show * squashed), old)
        return new, (new[1], _Step(old, gates, squashed))

    state, (outputs, steps) = jax.lax.scan(advance, state, (projected, real), reverse=reverse)
    return (state, outputs), steps


@functools.partial(recur.defjvp, symbolic_zeros=True)
def _recur_jvp(reverse: bool, primals: Any, tangents: Any) -> tuple[_Result, _Result]:
    """A forward rule, unlike a backward one, leaves every kind and order of derivative open."""
    _, recurrent, _, real = primals
    result, steps = _run(reverse, *primals)
    d_projected, d_recurrent, d_state, _ = tangents
    d_projected, d_state = jax.tree.map(as_array, (d_projected, d_state))
    if not isinstance(d_recurrent, SymbolicZero):
        hidden = steps.before[1].reshape(-1, len(recurrent))
        d_projected += kernel_tangent(hidden, d_recurrent).reshape(d_projected.shape)

    def advance(old: LSTMState, inputs: tuple[Array, _Step, Any]) -> tuple[LSTMState, Array]:
        given, step, is_real = inputs
        write, keep, candidate, show = jnp.split(step.gates, 4, axis=-1)
        d_write, d_keep, d_candidate, d_show = jnp.split(given + old[1] @ recurrent, 4, axis=-1)
        cell = (
            keep * old[0]
            + step.before[0] * keep * (1 - keep) * d_keep
            + candidate * write * (1 - write) * d_write
            + write * (1 - candidate**2) * d_candidate
        )
        hidden = step.squashed * show * (1 - show) * d_show + show * (1 - step.squashed**2) * cell
        new = _where_real(is_real, (cell, hidden), old)
        return new, new[1]

    # The checkpoint has the slopes worked out in the loop, and not stored for all steps.
    body = jax.checkpoint(advance, prevent_cse=False)
    return result, jax.lax.scan(body, d_state, (d_projected, steps, real), reverse=reverse)


def _where_real(real: Bool[Array, "batch 1"] | None, new: LSTMState, old: LSTMState) -> LSTMState:
    return new if real is None else jax.tree.map(functools.partial(jnp.where, real), new, old)
