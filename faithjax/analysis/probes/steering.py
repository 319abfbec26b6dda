"""Decoding under edited attention: a user's edits, or every source word for each output word."""

import dataclasses
import logging
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from faithjax.analysis.continuations import (
    Change,
    Continuation,
    Start,
    continue_from,
    continuing,
    word_at,
)
from faithjax.analysis.edits import WordEdit, change_of, find_word, pieces_of, read_edits
from faithjax.analysis.examine import Probe
from faithjax.analysis.example import Example, Side
from faithjax.analysis.heads import choose_heads, describe_heads
from faithjax.analysis.probes.stress import Stressing
from faithjax.errors import InputError
from faithjax.faithfulness.perturbations import named_tests
from faithjax.faithfulness.steered_search import LIKELIEST
from faithjax.options import ALL_HEADS
from faithjax.storage import schema
from faithjax.storage.record_parts import rounded
from faithjax.storage.translator import Translator

MOST_PAIRS = 900
"""`Pointing` decodes a translation for each pair of an output and a source word."""

_log = logging.getLogger(__name__)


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


@dataclasses.dataclass
class Pointing(Probe[list[list[schema.Pointed | None]]]):
    """Precomputes the edit of each output word to each source word, as the page has no model."""

    translator: Translator
    heads: str = ALL_HEADS

    def run(
        self, examples: Sequence[Example]
    ) -> Iterator[tuple[Example, list[list[schema.Pointed | None]]]]:
        for example in (e for e in examples if not e.is_empty):
            if len(example.source.words) * len(example.target.words) <= MOST_PAIRS:
                yield example, self._point(example.source, example.target)
            else:
                _log.warning(
                    "Warning: the page cannot steer a sentence with over %d pairs of an output "
                    "and a source word; use --steer",
                    MOST_PAIRS,
                )

    def write(self, found: list[list[schema.Pointed | None]], example: Example) -> schema.Findings:
        return {"pointing": found}

    def _point(self, source: Side, target: Side) -> list[list[schema.Pointed | None]]:
        """A table of [output word][source word], with None for a word that has no token."""
        rows, columns = range(len(target.words)), range(len(source.words))
        firsts = {j: positions[0] for j in rows if (positions := pieces_of(target, j))}
        changes = {i: change_of(source, {i: 1}) for i in columns if pieces_of(source, i)}
        starts = {
            (j, i): Start(target.sentence.ids[:first], {first: change})
            for j, first in firsts.items()
            for i, change in changes.items()
        }
        heads = choose_heads(self.translator, self.heads)
        along = target.sentence.ids
        found = continue_from(self.translator, source, along, list(starts.values()), heads)
        table: list[list[schema.Pointed | None]] = [[None for _ in columns] for _ in rows]
        for (j, i), said in zip(starts, found, strict=True):
            word, probability = word_at(self.translator, said, firsts[j])
            table[j][i] = {
                "word": word,
                "probability": rounded(probability),
                "text": said.sentence.text,
            }
        return table


class WordedStressing(Stressing):
    """The stress tests, with each predicted subword completed to a whole word for display."""

    def run(self, examples: Sequence[Example]) -> Iterator[tuple[Example, Any]]:
        for example, found in super().run(examples):
            yield example, (found, self._words(found.stress, example))

    def write(self, found: Any, example: Example) -> schema.Findings:
        written, words = super().write(found[0], example), found[1]
        for t, token in enumerate(written["tokens"]):
            tested = (test["token"] for test in token["tests"].values() if "token" in test)
            for said in (token["predicted"], *tested):
                if (word := words.get((t, said["id"]), said["text"])) != said["text"]:
                    said["word"] = word
        return written

    def _words(self, result: Any, example: Example) -> dict[tuple[int, int], str]:
        """The word that each (step, token id) starts, decoded on with unperturbed attention."""
        translator, ids = self._translator, example.target.sentence.ids
        if not continuing(translator).any():
            return {}
        said = [result.predicted, *(result.outcomes[name].token for name in named_tests("paper"))]
        places = sorted({(t, int(tokens[t])) for tokens in said for t in range(len(ids))})
        places = [(t, index) for t, index in places if translator.target.vocabulary.piece(index)[1]]
        starts = [Start([*ids[:t], index], {}) for t, index in places]
        found = continue_from(translator, example.source, ids, starts, self._heads, word_only=True)
        return {
            place: word_at(translator, continuation, place[0]).text
            for place, continuation in zip(places, found, strict=True)
        }
