"""From a converted model's variables to the settings and the parameters of our Transformer.

Each variable is either used or refused by name, so that no setting can be silently left out.
"""

import itertools
import math
from collections.abc import Iterable
from typing import Any, NamedTuple

import jax
import numpy as np
from jaxtyping import Float

from faithjax.models.interface import Params
from faithjax.models.transformer import Transformer
from faithjax.pretrained.converted.binary import FILE, Variables
from faithjax.runtime.capacity import Holding
from faithjax.storage.files import Json

_STACKS = ("encoder", "decoder")
_TABLES = {
    "source_embedding": "encoder/embeddings_0/weight",
    "target_embedding": "decoder/embeddings/weight",
}
_OUTPUT = "decoder/projection"
_ACTIVATIONS = {0: "relu", 1: "gelu_tanh", 2: "silu", 3: "gelu", 4: "gelu_sigmoid"}
_SUBLAYERS = {"self": "self_attention", "cross": "attention", "forward": "ffn"}
_LINEAR: dict[str, dict[str, tuple[int | str, int, int]]] = {
    "self": {"query": (0, 0, 3), "key": (0, 1, 3), "value": (0, 2, 3), "out": (1, 0, 1)},
    "cross": {"query": (0, 0, 1), "key": (1, 0, 2), "value": (1, 1, 2), "out": (2, 0, 1)},
    "forward": {"in": (0, 0, 1), "gate": ("0_noact", 0, 1), "out": (1, 0, 1)},
}
"""For each of our projections: the linear layer that has it, and which of how many slices it is."""

_LEAVES = {"kernel": "weight", "bias": "bias"}
_NORM_LEAVES = {"scale": "gamma", "bias": "beta"}

_OFF = ("encoder/multi_query_attention", "decoder/alibi")
_WITHOUT_EFFECT = (
    "encoder/embeddings_merge",  # There is one table.
    "decoder/alibi_use_positive_positions",
    "decoder/scale_alibi",
    "decoder/alignment_layer",  # These two choose the attention that CTranslate2 returns.
    "decoder/alignment_heads",
)

_SINUSOIDS = 2048
"""The positions of a model that stores no table: more than a search may reach."""

_FARTHEST = 2**16


class _Place(NamedTuple):
    """The variable that has one of our arrays, as slice `part` of `parts` along its rows."""

    name: str
    part: int = 0
    parts: int = 1


class Architecture:
    """Raises `ValueError` at a setting that our Transformer lacks.

    Args:
        variables: Those of model.bin.
        epsilon: That of the norms, if config.json has one.
    """

    def __init__(self, variables: Variables, epsilon: float | None) -> None:
        self._variables, self._used = variables, {*_OFF, *_WITHOUT_EFFECT}
        for name in _OFF:
            if name in variables and variables.scalar(name):
                raise _lacking(name)
        self._layers = {stack: self._layers_of(stack) for stack in _STACKS}
        self._all_layers = [*self._layers["encoder"], *self._layers["decoder"]]
        self.settings = self._sizes() | self._positions()
        self.settings |= self._arithmetic(self.settings, epsilon)
        shapes = jax.eval_shape(Transformer(**self.settings).init, jax.random.key(0))
        self._shapes = {
            (layer, leaf): array.shape
            for layer, leaves in shapes.items()
            for leaf, array in leaves.items()
        }
        self._check()

    def params(self, holding: Holding) -> Params:
        """Reads the weights onto the devices, with one array at a time in the host's memory."""
        params: Json = {}
        for layer, leaf in self._shapes:
            array = self._array(layer, leaf)
            params.setdefault(layer, {})[leaf] = holding.put(f"{layer}/{leaf}", array)
        return params

    def _layers_of(self, stack: str) -> list[str]:
        scopes = (f"{stack}/layer_{number}" for number in itertools.count())
        found = itertools.takewhile(lambda s: f"{s}/ffn/linear_0/weight" in self._variables, scopes)
        return list(found) or [f"{stack}/layer_0"]

    def _agreed(self, names: Iterable[str], default: Any = None) -> Any:
        """A setting that we have once, and CTranslate2 for each stack or layer."""
        values = {
            name: self._variables.scalar(name)
            if default is None or name in self._variables
            else default
            for name in names
        }
        self._used |= values.keys()
        (first, value), *others = values.items()
        for name, other in others:
            if other != value:
                raise _lacking(f"{name} = {other} beside {first} = {value}")
        return value

    def _of_stacks(self, name: str, default: Any = None) -> Any:
        return self._agreed((f"{stack}/{name}" for stack in _STACKS), default)

    def _sizes(self) -> Json:
        variables, first = self._variables, self._all_layers[0]
        (sources, width), (targets, _) = (variables.shape(name, 2) for name in _TABLES.values())
        heads = int(self._of_stacks("num_heads"))
        inner = variables.shape(f"{first}/self_attention/linear_1/weight", 2)[1]
        if heads < 1 or inner % heads:
            raise ValueError(f"encoder/num_heads = {heads} does not fit the weights")
        hidden = {s: variables.shape(f"{s}/layer_0/ffn/linear_0/weight", 2)[0] for s in _STACKS}
        return {
            "source_vocabulary": sources,
            "target_vocabulary": targets,
            "width": width,
            "encoder_layers": len(self._layers["encoder"]),
            "decoder_layers": len(self._layers["decoder"]),
            "heads": heads,
            "head_width": inner // heads,
            "feed_forward": hidden["decoder"],
            "encoder_feed_forward": hidden["encoder"] * (hidden["encoder"] != hidden["decoder"]),
            "shared_embeddings": variables.are_same(*_TABLES.values()),
            "tied_output": variables.are_same(f"{_OUTPUT}/weight", _TABLES["target_embedding"]),
            "bias": any("/linear_" in name and name.endswith("/bias") for name in variables.names),
            "output_bias": f"{_OUTPUT}/bias" in variables,
            "gated": f"{first}/ffn/linear_0_noact/weight" in variables,
            "embedding_norm": "encoder/layernorm_embedding/gamma" in variables,
            "rms_norm": f"{first}/ffn/layer_norm/beta" not in variables,
        }

    def _positions(self) -> Json:
        """Sinusoids count as learned: each toolkit has its own, and most store them as a table."""
        variables, first = self._variables, f"{self._all_layers[0]}/self_attention"
        if (keys := f"{first}/relative_position_keys") in variables:
            return {"positions": "shaw", "relative_distance": variables.shape(keys, 2)[0] // 2}
        if f"{first}/relative_attention_bias" not in variables:
            tables = (f"{stack}/position_encodings/encodings" for stack in _STACKS)
            rows = (variables.shape(t, 2)[0] if t in variables else _SINUSOIDS for t in tables)
            return {"positions": "learned", "max_positions": min(rows)}
        for layers in self._layers.values():
            names = [f"{scope}/self_attention/relative_attention_bias" for scope in layers]
            self._used.update(names)
            if apart := [name for name in names if not variables.are_same(name, names[0])]:
                raise _lacking(f"{apart[0]}, which differs from the first layer's,")
        name = "self_attention/relative_attention_max_distance"
        distance = int(self._agreed(f"{scope}/{name}" for scope in self._all_layers))
        buckets = variables.shape(f"{first}/relative_attention_bias", 2)[0]
        if not (buckets >= 4 and buckets // 2 < distance <= _FARTHEST):
            raise _lacking(f"{name} = {distance} with {buckets} buckets")
        return {"positions": "relative", "relative_buckets": buckets, "relative_distance": distance}

    def _arithmetic(self, sizes: Json, epsilon: float | None) -> Json:
        root, by_head = sizes["width"] ** 0.5, sizes["head_width"] ** -0.5
        if (activation := self._of_stacks("activation", 0)) not in _ACTIVATIONS:
            raise _lacking(f"encoder/activation = {activation}")
        # It is a flag if it is a whole number, and otherwise the factor itself.
        embeddings = self._of_stacks("scale_embeddings", 1)
        embeddings = (root if embeddings else 1.0) if isinstance(embeddings, int) else embeddings
        attentions = [f"{scope}/self_attention" for scope in self._all_layers]
        attentions += [f"{scope}/attention" for scope in self._layers["decoder"]]
        queries = self._agreed((f"{scope}/queries_scale" for scope in attentions), by_head)
        features = self._agreed(["decoder/scale_outputs"], 1.0)
        usual_epsilon = 1e-6 if sizes["rms_norm"] else 1e-5
        return {
            "pre_norm": bool(self._of_stacks("pre_norm", 1)),
            "activation": _ACTIVATIONS[activation],
            "scale_embeddings": _is_scaled("encoder/scale_embeddings", embeddings, root),
            "scale_scores": _is_scaled("queries_scale", queries, by_head),
            "scale_features": _is_scaled("decoder/scale_outputs", features, 1 / root),
            "blank_start": bool(self._agreed(["decoder/start_from_zero_embedding"], 0)),
            "norm_epsilon": usual_epsilon if epsilon is None else float(epsilon),
        }

    def _check(self) -> None:
        """Refuses a variable that has no place, or a wrong shape, before any weight is read."""
        variables, places = self._variables, {key: _place(*key) for key in self._shapes}
        used = {*self._used, *_TABLES.values(), f"{_OUTPUT}/weight"}
        used |= {place.name for place in places.values()}
        scales = {variables.scale_of(name) for name in used if name in variables}
        if unknown := [name for name in variables.names if name not in used | scales]:
            # A scalar names the setting, where an array is only a part of it.
            raise _lacking(
                min(unknown, key=lambda name: name.endswith(("weight", "gamma", "beta")))
            )
        for (layer, leaf), place in places.items():
            if place.name in variables or not _is_optional(place.name):
                rows, *others = self._shapes[layer, leaf][:: -1 if leaf == "kernel" else 1]
                shape = variables.shape(place.name, 1 + len(others))
                is_table = layer.endswith(".positions")
                if shape != (shape[0] if is_table else rows * place.parts, *others):
                    raise ValueError(f"{place.name} in its {FILE} does not fit the other weights")

    def _array(self, layer: str, leaf: str) -> np.ndarray:
        """A bias that only other layers have is zero."""
        array, (name, index, count) = np.zeros(self._shapes[layer, leaf], "f"), _place(layer, leaf)
        if layer.endswith(".positions"):
            rows, is_stored = self.settings["max_positions"], name in self._variables
            table = self._variables.weights(name) if is_stored else _sinusoids(rows, array.shape[1])
            array[-rows:] = table[:rows]
        elif name in self._variables:
            part = np.split(self._variables.weights(name), count)[index]
            array[...] = part.T if leaf == "kernel" else part
        return array


def _place(layer: str, leaf: str) -> _Place:
    match layer.split("."):
        case ["output"]:
            return _Place(f"{_OUTPUT}/{_LEAVES[leaf]}")
        case [table]:
            return _Place(_TABLES[table])
        case [stack, "positions"]:
            return _Place(f"{stack}/position_encodings/encodings")
        case [stack, "distances"]:
            return _Place(f"{stack}/layer_0/self_attention/relative_attention_bias")
        case [stack, norm]:
            module = "layer_norm" if norm == "norm" else "layernorm_embedding"
            return _Place(f"{stack}/{module}/{_NORM_LEAVES[leaf]}")
    stack, number, sublayer, part = layer.split(".")
    scope = f"{stack}/layer_{number}/{_SUBLAYERS[sublayer]}"
    if part == "norm":
        return _Place(f"{scope}/layer_norm/{_NORM_LEAVES[leaf]}")
    if part == "relative":
        return _Place(f"{scope}/relative_position_{leaf}")
    linear, index, count = _LINEAR[sublayer][part]
    return _Place(f"{scope}/linear_{linear}/{_LEAVES[leaf]}", index, count)


def _is_optional(name: str) -> bool:
    return name.endswith(("/bias", "/encodings"))


def _is_scaled(name: str, factor: float, usual: float) -> bool:
    if factor != 1 and not math.isclose(factor, usual, rel_tol=1e-6):
        raise _lacking(f"{name} = {factor:g}")
    return factor != 1


def _sinusoids(rows: int, width: int) -> Float[np.ndarray, "position width"]:
    """OpenNMT-tf's, which count positions from 1 and end exactly at the frequency 1 / 10000."""
    angles = np.outer(np.arange(1, rows + 1), np.geomspace(1, 1e-4, width // 2))
    return np.concatenate([np.sin(angles), np.cos(angles)], axis=1)


def _lacking(setting: str) -> ValueError:
    return ValueError(f"its setting {setting} is not implemented; see docs/toolkits.md")
