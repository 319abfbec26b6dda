"""Tokenised sentence pairs, and running a compiled function over them."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple, TypeVar

import jax

from faithjax.batch import Batch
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


def encode_lines(tokenizer: AnyTokenizer, lines: Sequence[str], name: str) -> list[Sentence]:
    """Tokenises lines, and refuses one that is too long instead of cutting it."""
    sentences = []
    for number, line in enumerate(lines, 1):
        if len(line) > MAX_CHARACTERS or len((sentence := tokenizer.encode(line)).ids) > MAX_PIECES:
            raise InputError(
                f"{name}, line {number}: over the limit of {MAX_PIECES} tokens or "
                f"{MAX_CHARACTERS} characters; give one sentence a line"
            )
        sentences.append(sentence)
    return sentences


def map_pairs(
    translator: Translator,
    pairs: Sequence[Pair],
    function: Callable[[Batch], _T],
    *,
    tokens: int,
    label: str,
) -> Iterator[tuple[int, _T]]:
    """Yields each pair's index with its row of the function's output, as NumPy arrays.

    Pairs come in order of length, and empty ones are left out.
    """
    lengths = [0 if pair.is_empty else max(len(side.pieces) for side in pair) for pair in pairs]
    with progress_bar(label, total=sum(map(bool, lengths)), unit="sentence", keep=False) as bar:
        for indices, shape in inference_groups(lengths, tokens):
            sources = [pairs[index].source.ids for index in indices]
            targets = [pairs[index].target.ids for index in indices]
            output = function(translator.batch(sources, targets, shape))
            leaves, structure = jax.tree.flatten(jax.device_get(output))
            for row, index in enumerate(indices):
                yield index, jax.tree.unflatten(structure, [leaf[row] for leaf in leaves])
            bar.update(len(indices))
