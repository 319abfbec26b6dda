"""What a family of checkpoints has to say about itself."""

from collections.abc import Callable, Collection, Mapping
from typing import NamedTuple

from faithjax.files import Json
from faithjax.pretrained.hub import Repository
from faithjax.pretrained.languages import Languages, Task
from faithjax.pretrained.tokenizers import Subwords

STACKS = ("encoder", "decoder")
_ACTIVATIONS = {"swish": "silu", "gelu_new": "gelu_tanh", "gelu_pytorch_tanh": "gelu_tanh"}


class Layout(NamedTuple):
    """A checkpoint's names for our layers.

    Attributes:
        root: What the names of its tensors start with.
        sublayer: From a stack, a layer and one of our sublayers, the module of each of its parts.
        others: The modules of our remaining layers.
    """

    root: str
    sublayer: Callable[[str, int, str], Mapping[str, str]]
    others: Mapping[str, str]


class Family(NamedTuple):
    """How to read the checkpoints of one `model_type`.

    Attributes:
        title: The names by which users know them.
        settings: From config.json, the model's settings that the weights do not show.
        layout: The names of the tensors.
        subwords: Reads the tokeniser's files, of the source and of the target.
        task: From the source's language tags and the user's languages and prefix, what to ask.
        is_tied: Whether config.json ties the output layer, even if the weights hold another.
    """

    title: str
    settings: Callable[[Json], Json]
    layout: Layout
    subwords: Callable[[Repository], tuple[Subwords, Subwords]]
    task: Callable[[Repository, Collection[str], Languages, str | None], Task]
    is_tied: Callable[[Json], bool] = lambda config: False


def activation(name: str) -> str:
    """Our name for an activation function of `transformers`."""
    return _ACTIVATIONS.get(name, name)
