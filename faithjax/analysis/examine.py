"""The pipeline of every analysis: text becomes examples, and probes turn those into records."""

import abc
import dataclasses
import itertools
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Generic, NamedTuple, Self, TypeVar

import numpy as np

from faithjax.alignment.aligner import FixedRule, Rule
from faithjax.analysis.batches import Job, has_spare_cores, map_ids
from faithjax.analysis.example import Example, Side
from faithjax.analysis.notices import Notices
from faithjax.analysis.pairs import refuse_long_lines
from faithjax.analysis.translation import is_cut, make_pairs
from faithjax.errors import InputError
from faithjax.formats.lines import Text
from faithjax.options import Decoding, Linking
from faithjax.runtime.precision import reduced_precision
from faithjax.runtime.progress import progress_bar
from faithjax.storage.files import FORMAT_VERSION, Json, fingerprint
from faithjax.storage.record_parts import flipped
from faithjax.storage.schema import Findings, Record
from faithjax.storage.translator import Translator
from faithjax.tokenization.cleaning import clean_line
from faithjax.tokenization.words import SIDES, word_splits

CHUNK_LINES = 1024
"""How many lines are held in memory and sorted into batches at a time."""

_T = TypeVar("_T")


class Direction(NamedTuple):
    """A model with its name and its aligner. With `swap`, the user's target is its input."""

    translator: Translator
    name: str
    rule: Rule = FixedRule()
    swap: bool = False


@dataclasses.dataclass(frozen=True)
class Texts:
    """The user's lines, in the user's order. Without targets, the model translates."""

    sources: Text
    targets: Text | None = None
    references: Text | None = None
    contrasts: Text | None = None

    def __post_init__(self) -> None:
        for name, lines in vars(self).items():
            if lines is not None and len(lines) != len(self.sources):
                raise InputError(f"{len(self.sources)} sources but {len(lines)} {name}")

    def first(self, count: int) -> Self:
        if count >= len(self.sources):
            return self
        given = {name: lines for name, lines in vars(self).items() if lines is not None}
        return type(self)(**{name: list(itertools.islice(given[name], count)) for name in given})

    def check_lengths(self, translator: Translator, *, swap: bool) -> None:
        read_as, lines = SIDES[::-1] if swap else SIDES, (self.sources, self.targets)
        for side, model_side, text in zip(SIDES, read_as, lines, strict=True):
            refuse_long_lines(translator, model_side, text, f"the {side}")


class Probe(abc.ABC, Generic[_T]):
    """One analysis of sentence pairs, such as the stress tests or the score methods."""

    @abc.abstractmethod
    def run(self, examples: Sequence[Example]) -> Iterable[tuple[Example, _T]]:
        """Yields examples with their unrounded results, in any order. It may skip some."""

    @abc.abstractmethod
    def write(self, found: _T, example: Example) -> Findings:
        """Turns one result of `run` into keys of the record."""

    def blank(self) -> Findings:
        """The keys that an example gets if `run` skips it."""
        return {}

    def prepare(self) -> None:
        """Derives what `run` will need of the model, on a spare core while the text is read."""


def examine(
    direction: Direction, texts: Texts, probes: Sequence[Probe] = (), **options: Any
) -> Iterator[Example]:
    """Yields each pair when the probes have run on its chunk. It takes `read_chunks`' options."""
    with ThreadPoolExecutor(1) as pool:
        preparing = pool.map(lambda probe: probe.prepare(), probes if has_spare_cores() else ())
        for examples in read_chunks(direction, texts, **options):
            list(preparing)
            run_probes(probes, examples)
            yield from examples


def run_probes(probes: Sequence[Probe], examples: Sequence[Example]) -> None:
    for probe in probes:
        for example in examples:
            merge(example.findings, probe.blank())
        # The devices work on the next batch while this one is written.
        for example, found in probe.run(examples):
            merge(example.findings, probe.write(found, example))


def read_chunks(
    direction: Direction,
    texts: Texts,
    *,
    beam: int = Decoding.beam,
    early_stopping: bool = False,
    words: str | None = None,
    warn: bool = True,
) -> Iterator[list[Example]]:
    """Checks the whole text, and then yields its pairs, translated where no target is given.

    `words` is given if the pairs are to be linked.
    """
    translator, notices = direction.translator, Notices(is_linked=words is not None)
    texts.check_lengths(translator, swap=direction.swap)
    splits = word_splits(Linking.words if words is None else words)[:: -1 if direction.swap else 1]
    texts = in_models_order(direction, texts)
    for first, (sources, targets, references, contrasts) in in_chunks(texts):
        pairs = make_pairs(
            translator, sources, targets, beam=beam, early_stopping=early_stopping, first=first
        )
        examples = [
            Example(
                first + index,
                Side(pair.source, splits[0]),
                Side(pair.target, splits[1]),
                cut=is_cut(translator, pair.target) if targets is None else None,
                reference=references and references[index],
                contrast=contrasts and contrasts[index],
            )
            for index, pair in enumerate(pairs)
        ]
        notices.add(examples)
        yield examples
    if warn:
        notices.warn()


def in_models_order(direction: Direction, texts: Texts) -> Texts:
    if not direction.swap:
        return texts
    if texts.targets is None:
        raise InputError(
            f"{direction.name} can read these languages as "
            f"{'-'.join(direction.translator.languages)} but not translate them in your order, "
            "so give the target too (or, if it has one for that order, its --prefix)"
        )
    return Texts(texts.targets, texts.sources)


def to_record(example: Example, direction: Direction, settings: Json) -> Json:
    """The record of an examined pair, in the user's order."""
    record: Record = {
        "format_version": FORMAT_VERSION,
        "line": example.line,
        "settings": settings,
        "source": example.source.entry(),
        "target": example.target.entry(),
    }
    record["source"]["span"] = list(
        direction.translator.source.prompt.span(example.source.sentence.ids)
    )
    if example.cut is not None:
        record["cut"] = example.cut
    whole = {**record, **example.findings}
    return flipped(whole) if direction.swap else whole


def describe_inputs(direction: Direction, texts: Texts, beam: int) -> Json:
    """The settings that say which model examined which text."""
    translator, given = direction.translator, texts.targets is not None
    lines = itertools.chain(texts.sources, () if texts.targets is None else texts.targets)
    return {
        "model": direction.name,
        "revision": translator.revision,
        **({"pretrained": translator.origin} if translator.origin else {}),
        **({"precision": name} if (name := reduced_precision()) else {}),
        "data": fingerprint(map(clean_line, lines)),
        "target": "given" if given else "own",
        "beam": None if given else beam,
    }


def map_examples(
    translator: Translator,
    job: Job,
    examples: Sequence[Example],
    **extras: tuple[str, Sequence[np.ndarray]],
) -> Iterator[tuple[Example, Any]]:
    """`map_ids` on examples."""
    sources, targets = ([getattr(e, side).sentence.ids for e in examples] for side in SIDES)
    for index, found in map_ids(translator, job, sources, targets, extras):
        yield examples[index], found


def in_chunks(texts: Texts) -> Iterator[tuple[int, list[Any]]]:
    """The number of each chunk's first line, and its lines of each text, or None for no text."""
    total = len(texts.sources)
    readers = [None if text is None else iter(text) for text in vars(texts).values()]
    with progress_bar("lines", total=total, unit="line", keep=False) as bar:
        bar.disable = bar.disable or total <= CHUNK_LINES
        for start in range(0, total, CHUNK_LINES):
            yield (
                start + 1,
                [reader and list(itertools.islice(reader, CHUNK_LINES)) for reader in readers],
            )
            bar.update(min(CHUNK_LINES, total - start))


def merge(findings: Any, more: Findings) -> None:
    """Several probes may add to one key, as each adds its methods to `scores`."""
    for key, value in more.items():
        findings[key] = findings.get(key, {}) | value if isinstance(value, dict) else value
