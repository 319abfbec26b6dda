"""Which words of a translation depend on the context, and what the model says there without it."""

import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import regex
from jaxtyping import Float, Int

from faithjax.analysis.batches import Job, map_ids
from faithjax.analysis.pairs import MAX_PIECES
from faithjax.analysis.passages import Question, before_end
from faithjax.analysis.spans import Wording, wording_of
from faithjax.analysis.translation import search_ids
from faithjax.attribution.dependence import expected
from faithjax.models.interface import end_ids
from faithjax.options import ContextOptions
from faithjax.storage.translator import Translator
from faithjax.tokenization.tokenizer import Sentence
from faithjax.tokenization.words import LETTERS, UNSPACED

_BATCH_TOKENS = 1024
_LETTERS, _UNSPACED = (regex.compile(f"(?V1){pattern}") for pattern in (LETTERS, UNSPACED))


class Moved(NamedTuple):
    """How the context moves one translation, at each token of the target alone.

    Attributes:
        steps: What the model expects without the context.
        gains: log p with the context less log p without it: P-CXMI (Fernandes et al., 2023).
        owners: The word, as numbered by `Side.numbers`, that each step decides about, or -1. Where
            the model without context would go on with the word before, it is that word.
    """

    steps: Any
    gains: Float[np.ndarray, " target"]
    owners: Int[np.ndarray, " target"]

    @property
    def by_word(self) -> Float[np.ndarray, " word"]:
        inside = self.owners >= 0
        return np.bincount(self.owners[inside], self.gains[inside])

    def of_span(self, span: Wording) -> list[int]:
        """The span's steps, and the next if it decides where the span's last word ends."""
        last = span.stop - 1
        ends_it = span.stop < len(self.owners) and self.owners[span.stop] == self.owners[last]
        return list(range(span.start, span.stop + ends_it))


def compare(translator: Translator, questions: Sequence[Question]) -> list[Moved]:
    """Runs each target with its contexts and without them."""
    pairs = [pair for question in questions for pair in (question.passage, question.example)]
    offsets = [offset for question in questions for offset in (len(question.contexts[1]), 0)]
    starts = [_first_token(p.target.sentence, n) for p, n in zip(pairs, offsets, strict=True)]
    wanted = [
        (np.arange(len(p.target)) >= n).astype(np.int32) for p, n in zip(pairs, starts, strict=True)
    ]
    passes = [1 + 4 * len(pair.source) / MAX_PIECES for pair in pairs]
    job = Job("context", expected, {}, {}, _BATCH_TOKENS, passes)
    ids = [p.source.sentence.ids for p in pairs], [p.target.sentence.ids for p in pairs]
    extras: Any = {"wanted": ("target", wanted)}
    found = {
        index: steps._make(array[: len(pairs[index].target)] for array in steps)
        for index, steps in map_ids(translator, job, *ids, extras)
    }

    def moved(index: int) -> Moved:
        target, steps, first = pairs[index].target, found[index], starts[index]
        inside, alone = found[index - 1].going_on[starts[index - 1] :], steps.going_on[first:]
        # A byte-level vocabulary spells the first word differently behind a space, so the tokens
        # are matched from the end, and the first takes what is left.
        gains = np.zeros(len(target))
        if shared := min(len(inside), len(alone)) - 1:
            gains[-shared:] = inside[-shared:] - alone[-shared:]
        gains[first] = inside.sum() - alone.sum() - gains.sum()
        owners = target.numbers.copy()
        for t in np.flatnonzero((steps.best != target.sentence.ids)[1:]) + 1:
            if target.numbers[t - 1] >= 0 and _goes_on(translator, steps.best[t]):
                owners[t] = target.numbers[t - 1]
        return Moved(steps, gains, owners)

    return list(map(moved, range(1, len(pairs), 2)))


def dependent_words(question: Question, moved: Moved, options: ContextOptions) -> list[Wording]:
    """Those whose gain stands out from the sentence's, the largest first."""
    gains, target = moved.by_word, question.example.target
    if not len(gains):
        return []
    usual = gains.mean() + options.deviations * gains.std()
    # The largest of n values is at most √(n - 1) deviations out, so a short line could have none.
    least = max(options.min_gain, min(usual, gains.max()))
    words = [word for word in np.argsort(-gains) if gains[word] >= least]
    pieces = (np.flatnonzero(target.numbers == word).tolist() for word in words)
    return [wording_of(target.sentence, steps[0], steps[-1] + 1) for steps in pieces]


def foils(
    translator: Translator, places: Sequence[tuple[Question, Moved, Wording]]
) -> list[Wording]:
    """The word that the model would say in each span's place without the context.

    Where that is the span's own, it takes the runner-up at the step that the context helped most.
    """
    starts = []
    for question, moved, span in places:
        ids, steps = question.example.target.sentence.ids, moved.of_span(span)
        differing = (t for t in steps if moved.steps.best[t] != ids[t])
        step = next(differing, max(steps, key=moved.gains.__getitem__))
        starts.append([*ids[:step], int(moved.steps.rival[step])])
    sources = [question.example.source.sentence.ids for question, _, _ in places]
    outputs = search_ids(translator, sources, starts=starts)
    found = []
    for (_, _, span), start, output in zip(places, starts, outputs, strict=True):
        ids = start[span.start :] + _rest_of_word(translator, start[-1], output[len(start) :])
        while span.text[-1:].isalnum() and len(ids) > len(start) - span.start:
            if any(map(str.isalnum, translator.target.vocabulary.piece(ids[-1])[0])):
                break
            ids.pop()  # The span has no punctuation at its end, so neither has the foil.
        found.append(Wording(span.start, translator.target.decode(ids).text, ids))
    return found


def in_passage(translator: Translator, question: Question, span: Wording, foil: Wording) -> Wording:
    """A foil for the tokens of the passage, which may spell a first word differently."""
    alone, context = question.example.target.sentence, question.contexts[1]
    ids = foil.ids
    is_first = all(piece.word is None for piece in alone.pieces[: foil.start])
    if is_first and span.ids[0] != alone.ids[foil.start]:
        ids = before_end(translator.target.encode(context + foil.text))[span.start :] or ids
    return Wording(span.start, foil.text, ids)


def _rest_of_word(translator: Translator, last: int, following: Sequence[int]) -> list[int]:
    """The tokens up to the next space. In a script without spaces, a word ends with its token."""
    vocabulary, ends = translator.target.vocabulary, end_ids(translator.model)
    is_bare = not vocabulary.piece(last)[0]

    def belongs(place: tuple[int, int]) -> bool:
        text, starts_word = vocabulary.piece(token := place[1])
        is_needed = is_bare and place[0] == 0
        return token not in ends and not starts_word and (is_needed or not _UNSPACED.match(text))

    return [token for _, token in itertools.takewhile(belongs, enumerate(following))]


def _goes_on(translator: Translator, token: int) -> bool:
    """Whether a token continues a word."""
    text, starts_word = translator.target.vocabulary.piece(int(token))
    return not starts_word and token not in end_ids(translator.model) and bool(_LETTERS.match(text))


def _first_token(target: Sentence, offset: int) -> int:
    """The position of the first token in a word at or after this character."""
    inside = (
        n for n, p in enumerate(target.pieces) if p.word is not None and p.span.start >= offset
    )
    return next(inside, 0)
