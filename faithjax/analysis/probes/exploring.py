"""What the explorer shows besides the scores: the stress tests, each head, and every steering."""

import logging
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, TypeAlias

from faithjax.analysis.batches import for_search, kept_weights
from faithjax.analysis.continuations import Start, Wording, continue_from, continuing, word_at
from faithjax.analysis.edits import change_of, pieces_of
from faithjax.analysis.example import Example
from faithjax.analysis.heads import attention_shape
from faithjax.analysis.probes.stress import Stressing
from faithjax.faithfulness.perturbations import named_tests
from faithjax.faithfulness.stress import StressResult
from faithjax.options import StressSettings
from faithjax.storage import schema
from faithjax.storage.record_parts import rounded
from faithjax.storage.translator import Translator

MOST_PAIRS = 900
"""Pointing decodes a translation for each pair of an output and a source word."""

_log = logging.getLogger(__name__)

_Place: TypeAlias = tuple[int, int]
_Branches: TypeAlias = dict[_Place, tuple[int, Start]]
"""What to decode, each with the position of the word to read."""


class _Found(NamedTuple):
    """`words` are by step and token id, and `pointed` by output and source word."""

    measures: Any
    words: dict[_Place, tuple[Wording, str]]
    pointed: dict[_Place, tuple[Wording, str]] | None


class Exploring(Stressing):
    """The stress tests, with each predicted subword completed to a whole word for display.

    With `pointing`, it also steers each output word to each source word, as the page has no model.
    Both branch off the translation, so they share a search.
    """

    def __init__(self, translator: Translator, settings: StressSettings, *, pointing: bool) -> None:
        # One head alone is the `attention` score already.
        super().__init__(translator, settings, each_head=attention_shape(translator) != (1, 1))
        self._pointing = pointing

    def prepare(self) -> None:
        if not self._pointing:  # Pointing often needs no copies, and otherwise makes them itself.
            kept_weights(self._translator, for_search)
        continuing(self._translator)

    def run(self, examples: Sequence[Example]) -> Iterator[tuple[Example, _Found]]:
        for example, measures in super().run(examples):
            subwords, pairs = self._subwords(measures.stress, example), self._pairs(example)
            said = iter(self._decoded(example, [*subwords.values(), *(pairs or {}).values()]))
            words = {place: next(said) for place in subwords}
            pointed = None if pairs is None else {place: next(said) for place in pairs}
            yield example, _Found(measures, words, pointed)

    def write(self, found: _Found, example: Example) -> schema.Findings:
        written = super().write(found.measures, example)
        words = {place: word.text for place, (word, _) in found.words.items()}
        for t, token in enumerate(written["tokens"]):
            tested = (test["token"] for test in token["tests"].values() if "token" in test)
            for said in (token["predicted"], *tested):
                if (word := words.get((t, said["id"]), said["text"])) != said["text"]:
                    said["word"] = word
        if found.pointed is not None:
            table: list[list[schema.Pointed | None]]  # None is for a word that has no token.
            table = [[None for _ in example.source.words] for _ in example.target.words]
            for (j, i), ((word, probability), text) in found.pointed.items():
                table[j][i] = {"word": word, "probability": rounded(probability), "text": text}
            written["pointing"] = table
        return written

    def _subwords(self, result: StressResult, example: Example) -> _Branches:
        """The words that the tests' tokens start, to decode with unperturbed attention."""
        translator, ids = self._translator, example.target.sentence.ids
        if not continuing(translator).any():
            return {}
        said = [result.predicted, *(result.outcomes[name].token for name in named_tests("paper"))]
        return {
            (t, index): (t, Start([*ids[:t], index], {}, word_only=True))
            for t, index in sorted({(t, int(row[t])) for row in said for t in range(len(ids))})
            if translator.target.vocabulary.piece(index)[1]
        }

    def _pairs(self, example: Example) -> _Branches | None:
        source, target = example.source, example.target
        rows, columns = range(len(target.words)), range(len(source.words))
        if not self._pointing:
            return None
        if len(rows) * len(columns) > MOST_PAIRS:
            _log.warning(
                "Warning: the page cannot steer a sentence with over %d pairs of an output "
                "and a source word; use --steer",
                MOST_PAIRS,
            )
            return None
        firsts = {j: positions[0] for j in rows if (positions := pieces_of(target, j))}
        changes = {i: change_of(source, {i: 1}) for i in columns if pieces_of(source, i)}
        return {
            (j, i): (first, Start(target.sentence.ids[:first], {first: change}))
            for j, first in firsts.items()
            for i, change in changes.items()
        }

    def _decoded(
        self, example: Example, branches: Sequence[tuple[int, Start]]
    ) -> list[tuple[Wording, str]]:
        """Each branch's word, and its whole text."""
        translator, along = self._translator, example.target.sentence.ids
        starts = [start for _, start in branches]
        found = continue_from(translator, example.source, along, starts, self._heads)
        return [
            (word_at(translator, said, first), said.sentence.text)
            for (first, _), said in zip(branches, found, strict=True)
        ]
