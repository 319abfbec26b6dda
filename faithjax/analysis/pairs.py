"""Tokenised sentence pairs, and running a compiled function over them."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple, TypeVar

import jax
import numpy as np

from faithjax.errors import InputError
from faithjax.progress import progress_bar
from faithjax.text.batching import inference_groups
from faithjax.text.tokenizer import Sentence
from faithjax.translator import AnyTokenizer, Translator

MAX_PIECES = 512
"""The longest sentence that is accepted. Saliency's time grows with the square of the length."""

MAX_CHARACTERS = 20_000

_T = TypeVar("_T")


class Pair(NamedTuple):
    source: Sentence
    target: Sentence

    @property
    def is_empty(self) -> bool:
        return not (self.source.pieces and self.target.pieces)


def encode_lines(
    tokenizer: AnyTokenizer, lines: Iterable[str], name: str, first: int = 1
) -> list[Sentence]:
    """Tokenises lines numbered from `first`, and refuses one that is too long. None is cut."""
    sentences = []
    for number, line in enumerate(lines, first):
        if len(line) > MAX_CHARACTERS or len((sentence := tokenizer.encode(line)).ids) > MAX_PIECES:
            raise InputError(
                f"{name}, line {number}: over the limit of {MAX_PIECES} tokens or "
                f"{MAX_CHARACTERS} characters; give one sentence a line"
            )
        sentences.append(sentence)
    return sentences


def refuse_long_lines(tokenizer: AnyTokenizer, lines: Iterable[str], name: str) -> None:
    """A quick look through a whole text, so that its last line cannot waste hours of work."""
    for number, line in enumerate(lines, 1):
        if len(line) > MAX_PIECES // 2:
            encode_lines(tokenizer, [line], name, number)


def map_pairs(
    translator: Translator,
    pairs: Sequence[Pair],
    function: Callable[..., _T],
    *,
    tokens: int,
    label: str,
    extras: Mapping[str, Sequence[np.ndarray]] | None = None,
) -> Iterator[tuple[int, _T]]:
    """Yields each pair's index with its row of the function's output, as NumPy arrays.

    Pairs come in order of length, and empty ones are left out. The function gets a `Batch`, and as
    keywords the `extras`: an array for each pair, padded with -1 to the batch's length.
    """
    lengths = [0 if pair.is_empty else max(len(side.pieces) for side in pair) for pair in pairs]
    with progress_bar(label, total=sum(map(bool, lengths)), unit="sentence", keep=False) as bar:
        for indices, shape in inference_groups(lengths, tokens):
            sources = [pairs[index].source.ids for index in indices]
            targets = [pairs[index].target.ids for index in indices]
            padded = {
                name: _stack([arrays[index] for index in indices], *shape[:2])
                for name, arrays in (extras or {}).items()
            }
            output = function(translator.batch(sources, targets, shape), **padded)
            leaves, structure = jax.tree.flatten(jax.device_get(output))
            for row, index in enumerate(indices):
                yield index, jax.tree.unflatten(structure, [leaf[row] for leaf in leaves])
            bar.update(len(indices))


def _stack(arrays: Sequence[np.ndarray], rows: int, length: int) -> np.ndarray:
    stacked = np.full((rows, *[length] * arrays[0].ndim), -1, arrays[0].dtype)
    for row, array in enumerate(arrays):
        stacked[row][tuple(map(slice, array.shape))] = array
    return stacked
