"""A model with its parameters and tokenisers, saved and loaded as one folder."""

import dataclasses
import functools
import math
import zipfile
import zlib
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, Self, TypeAlias, TypeVar

import jax
import numpy as np
from flax import traverse_util
from jaxtyping import Int

from faithjax.alignment.aligner import Aligner
from faithjax.decoding.generation import Generation
from faithjax.errors import InputError
from faithjax.language.rarity import Rarity, by_counts, by_order
from faithjax.language.stops import is_stop
from faithjax.language.word_classes import WordClasses
from faithjax.models import describe_model, make_model
from faithjax.models.batch import Batch, host_batch
from faithjax.models.interface import Model, Params, end_ids
from faithjax.runtime.capacity import Holding
from faithjax.storage.files import Json, fingerprint, new_folder, read_json, write_json
from faithjax.storage.upgrades import upgrade_model
from faithjax.tokenization.framed_tokenizer import FRAMED, FramedTokenizer
from faithjax.tokenization.pretrained_tokenizer import PRETRAINED, PretrainedTokenizer
from faithjax.tokenization.tokenizer import Tokenizer
from faithjax.tokenization.words import SIDES

AnyTokenizer: TypeAlias = Tokenizer | PretrainedTokenizer
_T = TypeVar("_T")


@dataclasses.dataclass(frozen=True)
class Translator:
    """A model with all that it needs to translate text.

    Attributes:
        model: The architecture.
        params: Its parameters.
        source: The source language's tokeniser.
        target: The target language's tokeniser.
        word_classes: The target language's function words and tags.
        training: How the parameters were trained and selected.
        generation: The rules by which it translates.
        origin: For a pretrained model, its name and commit, and the task that it was given.
        original_files: Its config and tokeniser files, which an export needs.
        aligner: Its calibration, if it has one.
        target_counts: How often each id stands in the targets that it was trained on, if known.
        skip_long: A sentence over the limit counts as empty, instead of being refused.
        batch_tokens: The positions in a batch, in place of what suits the device.
        shapes: By function, the shapes that it has been traced or compiled for so far.
        sentences: By function, how many it has run on.
        tokens: Likewise, by function and compiled settings.
        derived: By function, results that are worth keeping, such as the `remembered` ones.
    """

    model: Model
    params: Params
    source: AnyTokenizer
    target: AnyTokenizer
    word_classes: WordClasses
    training: Json = dataclasses.field(default_factory=dict)
    generation: Generation = dataclasses.field(default_factory=Generation)
    origin: Json | None = None
    original_files: Mapping[str, bytes] = dataclasses.field(default_factory=dict)
    aligner: Aligner | None = None
    target_counts: Int[np.ndarray, " vocabulary"] | None = None
    skip_long: bool = False
    batch_tokens: int | None = None
    shapes: dict[Any, Any] = dataclasses.field(default_factory=dict, init=False, compare=False)
    sentences: Counter[Any] = dataclasses.field(default_factory=Counter, init=False, compare=False)
    tokens: Counter[Any] = dataclasses.field(default_factory=Counter, init=False, compare=False)
    derived: dict[Any, Any] = dataclasses.field(default_factory=dict, init=False, compare=False)

    @property
    def languages(self) -> tuple[str, str]:
        return self.source.splitter.language, self.target.splitter.language

    def batch(
        self,
        sources: Sequence[Sequence[int]],
        targets: Sequence[Sequence[int]],
        shape: tuple[int, int, int] | None = None,
        penalty_weights: Sequence[Sequence[float]] | None = None,
    ) -> Batch:
        """Pads ids, on the host. A source's prompt and end token are not perturbable."""
        ends = [self.source.end_id] * self.source.end_token
        batch = host_batch(sources, targets, shape, ends, 0, penalty_weights)
        in_span = np.zeros(batch.source.shape, bool)
        for row, ids in zip(in_span, sources, strict=False):
            row[slice(*self.source.prompt.span(ids))] = True
        return dataclasses.replace(batch, perturbable=batch.perturbable & in_span)

    @functools.cached_property
    def stop_ids(self) -> list[int]:
        """The ids of the end tokens and of sentence-final punctuation."""
        vocabulary = self.target.vocabulary
        marks = (i for i in range(len(vocabulary)) if is_stop(vocabulary.piece(i)[0]))
        return [*end_ids(self.model), *marks]

    @functools.cached_property
    def revision(self) -> str:
        """A hash of the parameters' values, in whatever format they are held."""
        arrays = map(np.asarray, jax.tree.leaves(self.params))
        # Layers that are stacked in one array are widened one at a time, to save memory.
        matrices = (matrix for array in arrays for matrix in (array if array.ndim > 2 else [array]))
        return fingerprint(np.ascontiguousarray(matrix, np.float32).data for matrix in matrices)

    @functools.cached_property
    def rarity(self) -> Rarity:
        """Which of its output tokens are rare."""
        if self.target_counts is not None:
            return by_counts(self.target_counts)
        return by_order(self.target.vocabulary, self.model.end_id, pretrained=bool(self.origin))

    def save(self, folder: Path) -> None:
        """Writes a new model folder, whole or not at all."""
        with new_folder(folder) as draft:
            wide = jax.tree.map(lambda leaf: np.asarray(leaf, np.float32), self.params)
            np.savez(draft / "params.npz", **traverse_util.flatten_dict(wide, sep="/"))
            description = {
                **describe_model(self.model),
                "source": self.source.save(draft, "source"),
                "target": self.target.save(draft, "target"),
                "word_classes": self.word_classes.to_json(),
                "training": self.training,
                "generation": dataclasses.asdict(self.generation),
                "origin": self.origin,
            }
            for name, content in self.original_files.items():
                (draft / _ORIGINAL).mkdir(exist_ok=True)
                (draft / _ORIGINAL / name).write_bytes(content)
            if self.target_counts is not None:
                write_json(draft / _COUNTS, {"counts": self.target_counts.tolist()})
            if self.aligner:
                self.aligner.save(draft / _ALIGNER)
            write_json(draft / "model.json", description)

    @classmethod
    def load(cls, folder: Path, holding: Holding | None = None) -> Self:
        """Reads a model folder. Nothing in it is run as code."""
        if not (folder / "model.json").is_file():
            inside = sorted(path.parent for path in folder.glob("models/[!.]*/model.json"))
            hint = f"; try {inside[0]}" if inside else ""
            raise InputError(f"{folder} is not a model folder, as it has no model.json{hint}")
        description, aligner = read_json(folder / "model.json"), stored_aligner(folder)
        try:
            description = upgrade_model(description)
            model = make_model(description)
            source, target = (read_tokenizer(folder, side, description[side]) for side in SIDES)
            for side, tokenizer in zip(SIDES, (source, target), strict=True):
                if len(tokenizer.vocabulary) != description["model"][f"{side}_vocabulary"]:
                    raise ValueError(f"the {side} vocabulary does not fit model.json")
            return cls(
                model,
                _read_params(folder / "params.npz", model, holding or Holding()),
                source,
                target,
                WordClasses.from_json(description["word_classes"]),
                training=description["training"],
                generation=Generation(**description["generation"]),
                origin=description["origin"],
                original_files={
                    path.name: path.read_bytes() for path in (folder / _ORIGINAL).glob("*")
                },
                aligner=aligner,
                target_counts=_read_counts(folder / _COUNTS, len(target.vocabulary)),
            )
        except _DAMAGE as error:
            raise InputError(f"the model folder {folder} is damaged: {error}") from error


_ORIGINAL = "original"
_ALIGNER = "aligner.json"
_COUNTS = "target.counts.json"
_DAMAGE = (
    OSError,
    EOFError,
    KeyError,
    TypeError,
    ValueError,
    RuntimeError,
    zipfile.BadZipFile,
    zlib.error,
    AttributeError,
)


def stored_aligner(folder: Path) -> Aligner | None:
    try:
        return Aligner.load(folder / _ALIGNER) if (folder / _ALIGNER).exists() else None
    except InputError as error:
        raise InputError(f"{error}; delete it to use the model without a calibration") from error


def read_tokenizer(folder: Path, side: str, settings: Json) -> AnyTokenizer:
    kinds: dict[str, Any] = {PRETRAINED: PretrainedTokenizer, FRAMED: FramedTokenizer}
    return kinds.get(settings["vocabulary"], Tokenizer).load(folder, side, settings)


def _read_counts(path: Path, size: int) -> Int[np.ndarray, " vocabulary"] | None:
    if not path.exists():
        return None
    counts = np.array(read_json(path)["counts"])
    if counts.shape != (size,) or counts.dtype.kind != "i" or counts.min() < 0:
        raise ValueError(f"{path.name} does not fit the target vocabulary")
    return counts


def _read_params(path: Path, model: Model, holding: Holding) -> Params:
    """Checks the shapes in the headers before loading, so that damage cannot exhaust memory."""
    with zipfile.ZipFile(path) as archive:
        headers = {name.removesuffix(".npy"): _header(archive, name) for name in archive.namelist()}
        # A huge number of layers would keep `eval_shape` busy for hours, so it is ruled out first.
        stacked = (shape[0] for shape, _ in headers.values() if len(shape) == 3)
        body = getattr(model, "body", model)
        layers = max(getattr(body, f"{stack}_layers", 0) for stack in ("encoder", "decoder"))
        if layers > max([len(headers), *stacked]):
            raise ValueError(f"{path.name} has fewer arrays than model.json has layers")
        expected = traverse_util.flatten_dict(
            jax.eval_shape(model.init, jax.random.key(0)), sep="/"
        )
        if headers != {name: (leaf.shape, "f") for name, leaf in expected.items()}:
            raise ValueError(f"{path.name} does not fit the architecture in model.json")
    with np.load(path, allow_pickle=False) as arrays:
        flat = {name: holding.put(name, arrays[name]) for name in arrays.files}
    return traverse_util.unflatten_dict(flat, sep="/")


def _header(archive: zipfile.ZipFile, name: str) -> tuple[tuple[int, ...], str]:
    with archive.open(name) as file:
        np.lib.format.read_magic(file)
        shape, _, dtype = np.lib.format.read_array_header_1_0(file)
    if math.prod(shape) * dtype.itemsize > archive.getinfo(name).file_size:
        raise ValueError(f"{name} is cut off")
    return shape, dtype.kind


def remembered(derive: Callable[[Translator], _T]) -> Callable[[Translator], _T]:
    """Runs a function once for each translator, which keeps the result."""

    @functools.wraps(derive)
    def recall(translator: Translator) -> _T:
        if derive not in translator.derived:
            translator.derived[derive] = derive(translator)
        return translator.derived[derive]

    return recall
