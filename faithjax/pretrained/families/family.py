"""What a family of checkpoints has to say about itself."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, Protocol

from faithjax.models.interface import Model
from faithjax.models.transformer import Transformer
from faithjax.pretrained.hub import Repository
from faithjax.pretrained.languages import Task
from faithjax.pretrained.request import Request
from faithjax.pretrained.tokenizers import Subwords
from faithjax.pretrained.wiring import Wiring, wire_encoder_decoder
from faithjax.storage.files import Json

STACKS = ("encoder", "decoder")
_ACTIVATIONS = {"swish": "silu", "gelu_new": "gelu_tanh", "gelu_pytorch_tanh": "gelu_tanh"}


class Stored(NamedTuple):
    """How a checkpoint holds one of our layers or arrays.

    Attributes:
        names: Its possible names, of which an export takes the first. With `{}` for the layer's
            number, each layer has a separate tensor.
        transposed: Whether a kernel has its outputs first.
        part: `(i, n)` if it is slice i of n equal ones along the tensor's last axis.
    """

    names: Sequence[str]
    transposed: bool = True
    part: tuple[int, int] = (0, 1)


class Naming(Protocol):
    """A checkpoint's names for our layers."""

    @property
    def outputs(self) -> Sequence[str]:
        """The tensor of the output layer."""

    def tables(self, stack: str) -> list[str]:
        """The module of the encoder's or the decoder's embeddings."""

    def module(self, model: Any, layer: str) -> Stored:
        """The module of any other layer."""


class Layout(NamedTuple):
    """The `Naming` of an encoder-decoder.

    Attributes:
        root: What the names of its tensors start with.
        sublayer: From a stack, a layer and one of our sublayers, the module of each of its parts.
        others: The modules of our remaining layers.
    """

    root: str
    sublayer: Callable[[str, int, str], Mapping[str, str]]
    others: Mapping[str, str]
    outputs: Sequence[str] = ("lm_head.weight",)

    def tables(self, stack: str) -> list[str]:
        names = f"{stack}.embed_tokens", "shared", "encoder.embed_tokens", "decoder.embed_tokens"
        return [self.root + name for name in names]

    def module(self, model: Transformer, layer: str) -> Stored:
        if layer in self.others:
            return Stored([self.root + self.others[layer]])
        stack, number, sublayer, part = layer.split(".")
        part = "gated in" if model.gated and part == "in" else part
        return Stored([self.root + self.sublayer(stack, int(number), sublayer)[part]])


class Family(NamedTuple):
    """How to read the checkpoints of one `model_type`.

    Attributes:
        title: The names by which users know them.
        settings: From config.json, the model's settings that the weights do not show.
        layout: The names of the tensors.
        subwords: Reads the tokeniser's files, of the source and of the target.
        task: From the source's tokeniser and the user's request, how to ask for a translation.
        is_tied: Whether config.json ties the output layer, even if the weights hold another.
        architecture: The model that runs them.
        wire: From the task, the subwords and their numbers, the tokenisers that ask for it.
        config: The part of config.json that describes the model of text.
        copies: Tensors that an export writes even where they are shared, each with its original.
    """

    title: str
    settings: Callable[[Json], Json]
    layout: Naming
    subwords: Callable[[Repository], tuple[Subwords, Subwords]]
    task: Callable[[Repository, Subwords, Request], Task]
    is_tied: Callable[[Json], bool] = lambda config: False
    architecture: Callable[..., Model] = Transformer
    wire: Callable[..., Wiring] = wire_encoder_decoder
    config: Callable[[Json], Json] = dict
    copies: Mapping[str, str] = {}


def activation(name: str) -> str:
    """Our name for an activation function of `transformers`."""
    return _ACTIVATIONS.get(name, name)


def require(config: Json, **implemented: Any) -> None:
    """Refuses a setting that is there and has another value than the one implemented."""
    for key, value in implemented.items():
        if config.get(key) not in (None, value):
            raise ValueError(f"its setting {key} = {config[key]!r:.60} is not implemented")
