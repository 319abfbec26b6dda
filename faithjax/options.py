"""Each option of the analyses, with its default, its limits and what it means.

The command line's flags, the keywords of `TextModel`, the config and the pure functions all take
theirs from here, so this file loads no JAX.
"""

import dataclasses
import inspect
import logging
import sys
import typing
from collections.abc import Callable, Iterable, Mapping
from typing import Annotated, Any, NamedTuple, TypeVar

from faithjax.errors import InputError

ALIGNER = "aligner"
"""The name under which a calibration, or else the fixed rule, stands among the score methods."""

EXPLAINED = ("attention", "saliency", "smoothgrad", "occlusion")
"""The methods that `explain` shows by default."""

CUES = "scaled_li"
"""The method by which `context` ranks the words by default."""

ALL_HEADS = "all"

_KINDS: dict[type, tuple[Any, str]] = {
    int: (int, "a whole number"),
    float: (int | float, "a number"),
    bool: (int, "True or False"),
    str: (str, "a string"),
}
_MOST_PASSES = 100_000
_T = TypeVar("_T")
_Method = TypeVar("_Method", bound=Callable[..., Any])
_log = logging.getLogger(__name__)


class Option(NamedTuple):
    """What an option means, and the values that it may take besides None."""

    meaning: str
    least: float | None = None
    most: float = sys.float_info.max
    choices: tuple[str, ...] | None = None

    def check(self, name: str, value: Any) -> None:
        if self.choices and value not in self.choices:
            raise InputError(f"unknown {name} {value!r}; choose from {', '.join(self.choices)}")
        if self.least is not None and not self.least <= value <= self.most:
            unbounded = self.most == sys.float_info.max
            span = f"at least {self.least}" if unbounded else f"from {self.least} to {self.most}"
            raise InputError(f"{name} must be {span}, not {value}")


@dataclasses.dataclass(frozen=True, kw_only=True)
class Options:
    """A group of options. Each field is annotated with its `Option`."""

    def __post_init__(self) -> None:
        types = typing.get_type_hints(type(self))
        for name, option in self.described().items():
            kinds, value = typing.get_args(types[name]) or (types[name],), getattr(self, name)
            if value is None and type(None) in kinds:
                continue
            if getattr(value, "shape", None) == ():  # A scalar of NumPy or JAX.
                object.__setattr__(self, name, value := value.item())
            fitting, wanted = _KINDS.get(kinds[0], (object, ""))
            if not isinstance(value, fitting):
                raise InputError(f"{name} must be {wanted}, not {value!r:.40}")
            option.check(name, value)

    @classmethod
    def described(cls) -> dict[str, Option]:
        types: dict[str, Any] = {field.name: field.type for field in dataclasses.fields(cls)}
        return {
            n: kind.__metadata__[0] for n, kind in types.items() if hasattr(kind, "__metadata__")
        }

    @classmethod
    def defaults(cls, *names: str) -> dict[str, Any]:
        return {name: getattr(cls, name) for name in names}


def taking(*groups: Any) -> Callable[[_Method], _Method]:
    """Shows the fields of these dataclasses as a method's `**options`, to `help` and notebooks."""

    def decorate(method: Any) -> Any:
        signature, doc = inspect.signature(method), inspect.cleandoc(method.__doc__ or "")
        parameters = {n: p for n, p in signature.parameters.items() if p.kind is not p.VAR_KEYWORD}
        meanings: dict[str, Option] = {}
        for group in groups:
            for name, field in inspect.signature(group).parameters.items():
                parameters[name] = inspect.Parameter(
                    name, field.KEYWORD_ONLY, default=field.default
                )
            meanings |= group.described() if issubclass(group, Options) else {}
        method.__signature__ = signature.replace(parameters=list(parameters.values()))
        listed = "".join(f"\n    {name}: {option.meaning}" for name, option in meanings.items())
        method.__doc__ = f"{doc}\n\nOptions:{listed}" if listed else doc
        return method

    return decorate


def take(kind: Callable[..., _T], given: dict[str, Any]) -> _T:
    """Makes a dataclass of those of a call's keywords that it has, and takes them out."""
    return kind(**{n: given.pop(n) for n in inspect.signature(kind).parameters if n in given})


_CALIBRATION = Option(
    "a calibration or its file; by default the model's own, or else one made on this text"
)
_FORCE = Option("go on even if the model seems unable to translate the text")


@dataclasses.dataclass(frozen=True, kw_only=True)
class Decoding(Options):
    beam: Annotated[
        int, Option("the beam with which the model translates; 1 is greedy", 1, 1024)
    ] = 1


@dataclasses.dataclass(frozen=True, kw_only=True)
class Seeded(Options):
    seed: Annotated[int, Option("seeds the random draws and the intervals", 0, 2**32 - 1)] = 0


@dataclasses.dataclass(frozen=True, kw_only=True)
class Linking(Options):
    words: Annotated[
        str,
        Option(
            "what links count: whitespace (your own tokens), auto (punctuation apart), parts (also "
            "at hyphens and digits) or chars, or one for each side, as in whitespace,chars"
        ),
    ] = "whitespace"
    swap: Annotated[bool, Option("the model translates from the targets into the sources")] = False


@dataclasses.dataclass(frozen=True, kw_only=True)
class StressSettings(Seeded, Decoding):
    k: Annotated[int, Option("the shuffles that random_permute tries", 1, _MOST_PASSES)] = 10
    renormalize: Annotated[bool, Option("zero_out_max renormalises the remaining weights")] = True
    unseen: Annotated[bool, Option("add the checks that the paper's objective never sees")] = True
    heads: Annotated[
        str, Option("the heads to perturb: all, or layers and heads from 0, such as 0,2.1")
    ] = ALL_HEADS
    by_head: Annotated[bool, Option("add a map of what perturbing each head alone does")] = False
    positions: Annotated[
        str,
        Option(
            "what may be perturbed: the source words, or also a prefix and the end token",
            choices=("words", "all"),
        ),
    ] = "words"
    sentences: Annotated[
        int, Option("if above 0, test only the first so many; BLEU is still that of all", 0)
    ] = 0


@dataclasses.dataclass(frozen=True, kw_only=True)
class ScoreOptions(Linking, Seeded, Decoding):
    aligner: Annotated[Any, _CALIBRATION] = None
    threshold: Annotated[
        float | None, Option("the aligner links above this probability, in place of its own")
    ] = None
    heads: Annotated[
        str | None, Option("the heads that the attention methods read, such as 0,2.1 or all")
    ] = None
    samples: Annotated[int, Option("the noisy copies of the smoothed methods", 1, _MOST_PASSES)] = (
        30
    )
    sigma: Annotated[
        float, Option("their noise, as a share of the scale of a sentence's embeddings", 0)
    ] = 0.15
    noise: Annotated[
        str | None,
        Option(
            "that scale; by default range, and robust for a pretrained model",
            choices=("range", "robust"),
        ),
    ] = None
    steps: Annotated[
        int, Option("the points on the path of integrated gradients", 1, _MOST_PASSES)
    ] = 50
    target_prefix: Annotated[
        bool, Option("alti and gradient methods also score earlier target pieces, in the records")
    ] = False


@dataclasses.dataclass(frozen=True, kw_only=True)
class ContextOptions(Options):
    deviations: Annotated[
        float,
        Option("a word depends on the context if its gain is so many deviations above the mean", 0),
    ] = 1.0
    min_gain: Annotated[float, Option("and if that is at least so many nats", 0)] = 0.2


@dataclasses.dataclass(frozen=True, kw_only=True)
class ErasureOptions(Options):
    erasure_tokens: Annotated[
        int, Option("the target pieces of each sentence to test by erasure; 0 for none", 0)
    ] = 4
    top: Annotated[float, Option("the share of source words to erase, or to keep", 0, 1)] = 0.2


@dataclasses.dataclass(frozen=True, kw_only=True)
class CalibrationOptions(Linking):
    sentences: Annotated[int, Option("use only the first so many pairs")] = 200
    signals: Annotated[
        Any, Option("what to weigh: any of heads, spelling and the score methods")
    ] = None


@dataclasses.dataclass(frozen=True, kw_only=True)
class CheckOptions(Linking, Decoding):
    aligner: Annotated[Any, _CALIBRATION] = None
    threshold: Annotated[float, Option("flag a line that has a score above this", 0, 1)] = 0.5
    force: Annotated[bool, _FORCE] = False


@dataclasses.dataclass(frozen=True, kw_only=True)
class ProjectOptions(Options):
    aligner: Annotated[Any, _CALIBRATION] = None
    swap: Annotated[bool, Linking.described()["swap"]] = False
    min_confidence: Annotated[float, Option("a span below this has no place", 0, 1)] = 0.0
    skip_broken: Annotated[bool, Option("skip a line with broken markup, with a warning")] = False
    force: Annotated[bool, _FORCE] = False


@dataclasses.dataclass(frozen=True, kw_only=True)
class Files(Options):
    format: Annotated[str, Option("the source's format, as for the command")] = "auto"
    encoding: Annotated[str, Option("the files' encoding, unless TMX or XLIFF declares one")] = (
        "utf-8"
    )
    columns: Annotated[str | None, Option("a table's two columns, or a TMX's languages")] = None


@dataclasses.dataclass(frozen=True, kw_only=True)
class ProjectedFiles(Files):
    confidences: Annotated[bool, Option("in CoNLL, add a column before the label")] = False


def warn_unused(given: Mapping[str, Any], names: Iterable[str], reason: str) -> None:
    """Warns of each of these options that the user has given, and that has no effect."""
    for name in names:
        if given.get(name) is not None and given[name] is not False:
            _log.warning("Warning: --%s has no effect %s", name, reason)
