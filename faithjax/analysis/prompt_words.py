"""The words of what a model reads before the source, so that their scores can be shown."""

import itertools
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from faithjax.analysis.example import Side
from faithjax.analysis.explained import Row
from faithjax.analysis.passages import instruction_ids
from faithjax.storage.translator import Translator
from faithjax.tokenization.cleaning import Span
from faithjax.tokenization.tokenizer import Piece, Sentence


class PromptText(NamedTuple):
    """A task prefix, a language tag or an instruction. Its last `inside` ids begin the source's."""

    side: Side
    inside: int

    def scores(self, row: Row) -> Float[np.ndarray, " piece"]:
        return np.concatenate([row.instruction, row.signed[: self.inside]])


def prompt_text(translator: Translator, source: Side) -> PromptText:
    """Spelt from the tokens, with a line break shown as ↵, so that it stays one line."""
    inside, _ = translator.source.prompt.span(source.sentence.ids)
    ids = instruction_ids(translator) + source.sentence.ids[:inside]
    shown = [translator.source.vocabulary.piece(index) for index in ids]
    is_apart = ["↵" in text or "<|" in text for text, _ in shown]
    added = [
        " " * (n > 0 and (starts_word or is_apart[n] or is_apart[n - 1])) + text
        for n, (text, starts_word) in enumerate(shown)
    ]
    pieces = [
        Piece(index, Span(text, end - len(text), end), 0)
        for index, (text, _), end in zip(
            ids, shown, itertools.accumulate(map(len, added)), strict=True
        )
    ]
    return PromptText(Side(Sentence("".join(added), [], pieces), "whitespace"), inside)
