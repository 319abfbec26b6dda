"""The training pairs as ids."""

import logging
from typing import NamedTuple

from faithjax.errors import InputError
from faithjax.text.corpus import Split
from faithjax.text.word_classes import FUNCTION
from faithjax.text.words import Splitter
from faithjax.translator import Translator

_log = logging.getLogger(__name__)


class WordPairs(NamedTuple):
    """Sentence pairs as words, and as the lines that they came from."""

    sources: list[list[str]]
    targets: list[list[str]]
    lines: list[tuple[str, str]]


class TrainingData(NamedTuple):
    """Sentence pairs as ids. `not_function` is 0 on function words' pieces and 1 elsewhere."""

    sources: list[list[int]]
    targets: list[list[int]]
    not_function: list[bytes]


def split_pairs(split: Split, source: Splitter, target: Splitter, max_words: int) -> WordPairs:
    """Splits into words, and leaves out pairs with an empty or overlong side."""
    pairs, empty, long = WordPairs([], [], []), 0, 0
    for source_line, target_line in zip(split.source, split.target, strict=True):
        sides = source.words(source_line), target.words(target_line)
        if not all(sides):
            empty += 1
        elif max(map(len, sides)) > max_words:
            long += 1
        else:
            pairs.sources.append(sides[0])
            pairs.targets.append(sides[1])
            pairs.lines.append((source_line, target_line))
    skipped = f"{empty:,} with an empty side and {long:,} over {max_words} words (data.max_words)"
    if not pairs.sources:
        raise InputError(f"no training pair is left after skipping {skipped}")
    _log.info("Training on %s pairs; skipped %s", f"{len(pairs.sources):,}", skipped)
    return pairs


def encode_pairs(translator: Translator, pairs: WordPairs) -> TrainingData:
    data, word_classes = TrainingData([], [], []), translator.word_classes
    for source, target, (source_line, target_line) in zip(*pairs, strict=True):
        pieces, classes = (
            translator.target.numbered(target_line, target),
            word_classes.classify(target),
        )
        kinds = (word_classes.end_class if word is None else classes[word] for _, word in pieces)
        data.sources.append([index for index, _ in translator.source.numbered(source_line, source)])
        data.targets.append([index for index, _ in pieces])
        data.not_function.append(bytes(kind != FUNCTION for kind in kinds))
    return data
