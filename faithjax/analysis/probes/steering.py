"""Decoding under a user's edits of attention."""

import dataclasses
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from faithjax.analysis.continuations import (
    Change,
    Continuation,
    Start,
    continue_from,
    word_at,
)
from faithjax.analysis.edits import WordEdit, change_of, find_word, pieces_of, read_edits
from faithjax.analysis.examine import Probe
from faithjax.analysis.example import Example, Side
from faithjax.analysis.heads import choose_heads, describe_heads
from faithjax.errors import InputError
from faithjax.faithfulness.steered_search import LIKELIEST
from faithjax.options import ALL_HEADS
from faithjax.storage import schema
from faithjax.storage.record_parts import rounded
from faithjax.storage.translator import Translator


class Step(NamedTuple):
    """An edit, the word that stood there, the pieces that it steered, and the likeliest words."""

    edit: WordEdit
    before: str
    pieces: range
    likeliest: dict[str, float]


class Steered(NamedTuple):
    steps: list[Step]
    translation: Continuation


@dataclasses.dataclass
class Steering(Probe[Steered]):
    """Applies edits from left to right. Word numbers refer to the output of the edits so far."""

    translator: Translator
    edits: Any
    hide: Any = None
    heads: str = ALL_HEADS

    def run(self, examples: Sequence[Example]) -> Iterator[tuple[Example, Steered]]:
        return ((example, self.steer(example)) for example in examples)

    def steer(self, example: Example) -> Steered:
        if example.is_empty:
            raise InputError("there is nothing to steer, as a side has no words")
        translator, source, target = self.translator, example.source, example.target
        heads = choose_heads(translator, self.heads)
        steps: list[Step] = []
        changes: dict[int, Change] = {}
        for edit in read_edits(example, self.edits, self.hide):
            kind = "steered output" if steps else "output"
            positions = pieces_of(target, find_word(target, edit.word, kind))
            if not positions or positions[0] in changes:
                raise InputError(f"word {edit.word} of the {kind} has no piece of its own to steer")
            first, change = positions[0], change_of(source, edit.weights)
            ids, ranks = target.sentence.ids[:first], range(LIKELIEST)
            starts = [Start(ids, changes | {first: change}, rank) for rank in ranks]
            found = continue_from(translator, source, target.sentence.ids, starts, heads)
            words = [word_at(translator, each, first) for each in found]
            likeliest: dict[str, float] = {}
            for text, probability in words:  # Other pieces may spell the same word.
                likeliest[text] = likeliest.get(text, 0) + probability
            pieces = range(first, first + found[0].edited[first:].sum())
            steps.append(Step(edit, target.words[edit.word].text, pieces, likeliest))
            changes |= dict.fromkeys(pieces, change)
            target = Side(found[0].sentence, target.split)
        return Steered(steps, found[0])

    def write(self, found: Steered, example: Example) -> schema.Findings:
        def entry(step: Step) -> schema.Edit:
            return {
                "word": step.edit.word,
                "text": step.before,
                "sources": [
                    {"word": n, "text": example.source.words[n].text, "weight": rounded(weight)}
                    for n, weight in step.edit.weights.items()
                ],
                "pieces": [step.pieces.start, step.pieces.stop],
                "likeliest": [
                    {"text": text, "probability": rounded(step.likeliest[text])}
                    for text in sorted(step.likeliest, key=lambda text: -step.likeliest[text])
                ],
            }

        steering: schema.Steering = {
            "before": example.target.sentence.text,
            "after": found.translation.sentence.text,
            "heads": describe_heads(choose_heads(self.translator, self.heads)),
            "edits": list(map(entry, found.steps)),
        }
        return {"steering": steering}
