"""Lines of several sentences, for the commands that work on documents.

Each line is divided into parts that a model reads one by one: a sentence with its translation, or
a few of each. The parts' records are then joined into one, in the offsets of the user's line.
"""

import dataclasses
import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from faithjax.alignment import pairing
from faithjax.alignment.evidence import LIKELIHOOD
from faithjax.analysis.examine import (
    CHUNK_LINES,
    Direction,
    Probe,
    Texts,
    in_models_order,
    run_probes,
    to_record,
)
from faithjax.analysis.example import Example, Side
from faithjax.analysis.notices import Notices
from faithjax.analysis.pairs import MAX_PIECES, encode_lines, refuse_long_lines, with_room
from faithjax.analysis.probes.scores import read_evidence
from faithjax.analysis.translation import is_cut, translate_sentences
from faithjax.checking.scoring import WEIGHTS, supported
from faithjax.errors import InputError
from faithjax.fitted.weights import shipped_weights
from faithjax.language.sentences import join_sentences, sentence_starts
from faithjax.models.interface import target_room
from faithjax.options import Decoding, Linking
from faithjax.runtime.progress import progress_bar
from faithjax.storage.files import Json
from faithjax.storage.joining import join_records
from faithjax.storage.translator import Translator
from faithjax.tokenization.tokenizer import Sentence
from faithjax.tokenization.words import SIDES, link_words, word_splits

MAX_SENTENCES, MAX_LINE_CHARACTERS = 1000, 100_000
"""The most in one line."""

_CHUNK_SENTENCES = 4 * CHUNK_LINES


@dataclasses.dataclass
class Paragraph:
    """A line's parts, whose texts add up to its two sides exactly. A part may have one side."""

    parts: list[Example]

    @property
    def line(self) -> int:
        return self.parts[0].line

    def text(self, side: str) -> str:
        """One of the model's sides."""
        return "".join(getattr(part, side).sentence.text for part in self.parts)

    def records(self, direction: Direction, settings: Json) -> list[Json]:
        return [to_record(part, direction, settings) for part in self.parts]

    def record(self, direction: Direction, settings: Json) -> Json:
        return join_records(self.records(direction, settings), MAX_PIECES)


class _Line(NamedTuple):
    """The sentences of the model's sides. `targets` is None if the model is to translate."""

    number: int
    sources: list[Sentence]
    targets: list[Sentence] | None
    is_wanted: bool


def examine_paragraphs(
    direction: Direction,
    texts: Texts,
    probes: Sequence[Probe] = (),
    *,
    beam: int = Decoding.beam,
    early_stopping: bool = False,
    words: str | None = None,
) -> Iterator[Paragraph]:
    """As `examine`, but the probes run on the parts of each line."""
    notices = Notices(is_linked=words is not None)
    for chunk in read_paragraphs(direction, texts, words, beam=beam, early_stopping=early_stopping):
        parts = [part for paragraph in chunk for part in paragraph.parts]
        notices.add(parts)
        run_probes(probes, parts)
        yield from chunk
    notices.warn()


def read_paragraphs(
    direction: Direction,
    texts: Texts,
    words: str | None,
    *,
    beam: int = Decoding.beam,
    early_stopping: bool = False,
    numbers: Iterable[int] | None = None,
    wanted: Iterable[bool] | None = None,
) -> Iterator[list[Paragraph]]:
    """Checks the whole text, and then yields its lines in chunks, translated if there is no target.

    `words` is given if the parts are to be linked. `numbers` are those of the lines, if they do not
    count from 1. The sentences of a line that is not `wanted` are paired without the model.
    """
    translator, order = direction.translator, -1 if direction.swap else 1
    check_sentences(translator, texts, words, swap=direction.swap)
    texts = in_models_order(direction, texts)
    splits = (None, None) if words is None else word_splits(words)[::order]
    targets = itertools.repeat(None) if texts.targets is None else texts.targets
    numbers, wanted = numbers or itertools.count(1), wanted or itertools.repeat(True)
    lines = (
        _Line(number, *_sentences(translator, pair, splits, number), is_wanted)
        for *pair, number, is_wanted in zip(texts.sources, targets, numbers, wanted, strict=False)
    )
    modes = splits[0] or Linking.words, splits[1] or Linking.words
    with progress_bar("lines", total=len(texts.sources), unit="line", keep=False) as bar:
        bar.disable = bar.disable or len(texts.sources) <= CHUNK_LINES
        for chunk in _chunks(lines):
            if texts.targets is None:
                yield _translated(translator, chunk, modes, beam, early_stopping)
            else:
                yield _paired(direction, chunk, modes)
            bar.update(len(chunk))


def check_sentences(translator: Translator, texts: Texts, words: str | None, *, swap: bool) -> None:
    """Checks all lengths up front, so that an overlong last line cannot waste hours of work."""
    splits = (None, None) if words is None else word_splits(words)
    sides = SIDES, SIDES[::-1] if swap else SIDES, (texts.sources, texts.targets), splits
    for side, read_as, lines, split in zip(*sides, strict=True):
        for number, line in enumerate(() if lines is None else lines, 1):
            refuse_long_sentences(translator, read_as, line, split, f"the {side}", number)


def refuse_long_sentences(
    translator: Translator, side: str, line: str, split: str | None, name: str, number: int
) -> None:
    if len(line) <= MAX_PIECES // 2 or translator.skip_long:
        return
    if (sentences := _divided(translator, side, line, split)) is None:
        raise InputError(
            f"{name}, line {number}: over the limit of {MAX_SENTENCES:,} sentences or "
            f"{MAX_LINE_CHARACTERS:,} characters; give one paragraph a line, or say --skip_long"
        )
    for sentence in sentences:
        refuse_long_lines(translator, side, [sentence], name, number)


def _divided(translator: Translator, side: str, line: str, split: str | None) -> list[str] | None:
    """The sentences, each with the space after it, or None over the limits. No word is cut."""
    if len(line) > MAX_LINE_CHARACTERS:
        return None
    starts = sentence_starts(line, translator.languages[SIDES.index(side)])
    if split and len(starts) > 1:
        starts = sorted({0, *(word.start for word in link_words(line, split))} & {*starts})
    ends = itertools.pairwise([*starts, len(line)])
    return [line[start:end] for start, end in ends] if len(starts) <= MAX_SENTENCES else None


def _sentences(
    translator: Translator, pair: Sequence[str | None], splits: Sequence[str | None], number: int
) -> tuple[list[Sentence], list[Sentence] | None]:
    """If one sentence is too long and is skipped, so is its line: a part would be a silent cut."""
    sides = [
        [
            encode_lines(translator, side, [text], f"the {side}", number)[0]
            for text in _divided(translator, side, line, split) or [line]
        ]
        for side, line, split in zip(SIDES, pair, splits, strict=True)
        if line is not None
    ]
    if any(len(side) > 1 for side in sides):
        sides[0] = [with_room(translator, [sentence], None, number)[0] for sentence in sides[0]]
        if any(not s.pieces and any(map(str.isalpha, s.text)) for side in sides for s in side):
            sides = [[Sentence(line, [], [])] for line in pair if line is not None]
    else:
        sides[0] = with_room(translator, sides[0], sides[1] if sides[1:] else None, number)
    return sides[0], sides[1] if sides[1:] else None


def _chunks(lines: Iterable[_Line]) -> Iterator[list[_Line]]:
    chunk, sentences = list[_Line](), 0
    for line in lines:
        chunk.append(line)
        sentences += max(len(line.sources), len(line.targets or ()))
        if len(chunk) == CHUNK_LINES or sentences >= _CHUNK_SENTENCES:
            yield chunk
            chunk, sentences = [], 0
    if chunk:
        yield chunk


def _translated(
    translator: Translator,
    lines: Sequence[_Line],
    splits: Sequence[str],
    beam: int,
    early_stopping: bool,
) -> list[Paragraph]:
    sources = [sentence for line in lines for sentence in line.sources]
    outputs, found = iter(translate_sentences(translator, sources, beam, early_stopping)), []
    for line in lines:
        targets = list(itertools.islice(outputs, len(line.sources)))
        spaced = join_sentences([target.text for target in targets])
        parts = [
            _example(line.number, source, target._replace(text=text), splits)
            for source, target, text in zip(line.sources, targets, spaced, strict=True)
        ]
        for part in parts:
            part.cut = is_cut(translator, part.target.sentence)
        found.append(Paragraph(parts))
    return found


def _paired(direction: Direction, lines: Sequence[_Line], splits: Sequence[str]) -> list[Paragraph]:
    translator, _, rule, _ = direction
    costs = [_candidates(translator, line) for line in lines]
    trials, links = {}, [dict[tuple[int, int], pairing.SentenceLinks]() for _ in lines]
    for line, beads, of_line in zip(lines, costs, links, strict=True):
        for i, j in pairing.pairs_in_doubt(beads) if line.is_wanted and len(beads) > 1 else ():
            source, target = line.sources[i], (line.targets or [])[j]
            if _fits(translator, [source], [target]):
                trial = _example(line.number, source, target, splits)
                trials[id(trial)] = trial, of_line, (i, j)
    examples = [trial for trial, *_ in trials.values()]
    signals = (*rule.signals, LIKELIHOOD)
    for trial, evidence in read_evidence(translator, examples, signals) if trials else ():
        _, of_line, pair = trials[id(trial)]
        of_line[pair] = pairing.SentenceLinks(
            (evidence.source.texts, evidence.target.texts),
            supported(evidence, rule.probabilities(evidence), shipped_weights(WEIGHTS)),
        )
    return [
        Paragraph([_part(translator, line, bead, splits) for bead in path])
        for line, path in zip(lines, map(pairing.best_path, costs, links), strict=True)
    ]


def _candidates(translator: Translator, line: _Line) -> dict[pairing.Bead, float]:
    sides = line.sources, line.targets or []
    if len(sides[0]) == len(sides[1]) == 1:
        return {pairing.Bead((0, 0), (1, 1)): 0.0}

    def fits(bead: pairing.Bead) -> bool:
        return _fits(translator, *(side[a:b] for side, a, b in zip(sides, *bead, strict=True)))

    sources, targets = ([sentence.text for sentence in side] for side in sides)
    return pairing.candidates(sources, targets, fits)


def _fits(translator: Translator, *sides: Sequence[Sentence]) -> bool:
    source, target = (sum(len(sentence.pieces) for sentence in side) for side in sides)
    room = target_room(translator.model, source)
    return max(source, target) <= MAX_PIECES and (room is None or target <= room)


def _part(
    translator: Translator, line: _Line, bead: pairing.Bead, splits: Sequence[str]
) -> Example:
    def joined(side: str, sentences: Sequence[Sentence]) -> Sentence:
        if len(sentences) == 1:
            return sentences[0]
        text = "".join(sentence.text for sentence in sentences)
        return encode_lines(translator, side, [text], f"the {side}", line.number)[0]

    sides = zip(SIDES, (line.sources, line.targets or []), *bead, strict=True)
    source, target = (joined(side, sentences[a:b]) for side, sentences, a, b in sides)
    (source,) = with_room(translator, [source], [target], line.number)
    return _example(line.number, source, target, splits)


def _example(line: int, source: Sentence, target: Sentence, splits: Sequence[str]) -> Example:
    return Example(line, Side(source, splits[0]), Side(target, splits[1]))
