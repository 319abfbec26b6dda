"""Whether a user's class has the members of `Model`, and whether each of them runs."""

import functools
import numbers
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array

from faithjax.errors import InputError
from faithjax.models.base import NamedLayers
from faithjax.models.interface import Model, Params, Trace, encode, end_ids

_MEMBERS = [name for name in vars(Model) if not name.startswith("_")]
_SEE = "see docs/own-model.md"


def check_members(model: Any, params: Params) -> int:
    """Traces each member once, and gives the size of the target's vocabulary."""
    if isinstance(model, type):
        raise InputError(f"model must be an instance, and is the class; write {model.__name__}()")
    name = type(model).__name__
    # A subclass of the protocol inherits members that return None.
    if missing := [
        member
        for member in _MEMBERS
        if getattr(model, member, None) is None
        or getattr(type(model), member, None) is vars(Model)[member]
    ]:
        raise InputError(f"{name} lacks {', '.join(missing)} of faithjax.Model; {_SEE}")
    try:
        hash(model)
    except TypeError as error:
        raise InputError(
            f"{name} is not hashable ({error}); make it a frozen dataclass, and keep its arrays "
            "in the parameters"
        ) from error
    size = jax.eval_shape(functools.partial(_run_each, model), params).shape[-1]
    for index in (model.start_id, *end_ids(model)):
        if not isinstance(index, numbers.Integral) or index < 0:
            raise InputError(f"start_id and end_id of {name} must be ids, not {index!r:.40}")
    if max(end_ids(model)) >= size:
        raise InputError(f"the end_id of {name} is past its {size} logits")
    return size


def has_value_norms(model: Model) -> bool:
    """Whether its traces have them on request."""
    if isinstance(model, NamedLayers):  # Tracing a large model would take a second.
        return True

    def norms(key: Array) -> Array | None:
        params, ids = model.init(key), jnp.zeros((1, 1), jnp.int32)
        memory = encode(model, params, model.embed_source(params, ids), ids, ids == 0)
        embeddings = model.embed_target(params, ids)
        return model.decode(params, memory, embeddings, value_norms=True).value_norms

    return jax.eval_shape(norms, jax.random.key(0)) is not None


def _run_each(model: Any, params: Params) -> Array:
    def run(member: str, *arguments: Any, **keywords: Any) -> Any:
        function = (
            functools.partial(encode, model) if member == "encode" else getattr(model, member)
        )
        try:
            return function(*arguments, **keywords)
        except Exception as error:  # It is the user's code.
            reason = str(error).partition("\n")[0]
            raise InputError(
                f"{member} of {type(model).__name__} fails with {type(error).__name__}: {reason}; "
                f"check the parameters, and {_SEE}"
            ) from error

    source, target = jnp.zeros((2, 5), jnp.int32), jnp.zeros((2, 3), jnp.int32)
    memory = run("encode", params, run("embed_source", params, source), source, source == 0)
    embeddings = run("embed_target", params, target)
    trace = run("decode", params, memory, embeddings, key=None, value_norms=True)
    if not isinstance(trace, Trace) or (shape := trace.attention.shape)[:1] + shape[3:] != (
        2,
        3,
        5,
    ):
        raise InputError(
            f"decode of {type(model).__name__} must give a faithjax.Trace whose attention is "
            f"[batch, layer, head, target, source]; {_SEE}"
        )
    run("replay", params, trace, trace.attention, heads=None)
    run("attention_score", trace.attention)
    cache = run("init_cache", params, memory, 3)
    run("step", params, memory, cache, target[:, 0], attention=None, heads=None)
    return run("logits", params, trace.features)
