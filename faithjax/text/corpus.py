"""A parallel corpus, and its form as a folder of text files."""

import dataclasses
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

from faithjax.alignment.formats import Gold, format_gold, parse_gold
from faithjax.errors import InputError
from faithjax.files import fingerprint, write_lines
from faithjax.text.reading import read_lines, read_parallel, same_length
from faithjax.text.words import word_counts


class Split(NamedTuple):
    """Sentence pairs, with human links from source to target words where there are any."""

    source: list[str]
    target: list[str]
    gold: list[Gold] | None = None


@dataclasses.dataclass(frozen=True)
class Corpus:
    """The splits `train`, `valid`, `test` and perhaps `dev`, with target tags if they are known."""

    splits: Mapping[str, Split]
    tags: Mapping[str, str] | None = None

    def fingerprint(self) -> str:
        def lines() -> Iterator[str]:
            for name, split in sorted(self.splits.items()):
                yield from (name, *split.source, *split.target, *map(format_gold, split.gold or ()))

        return fingerprint(lines())


def read_corpus(
    folder: Path,
    languages: tuple[str, str],
    *,
    encoding: str = "utf-8",
    gold_base: int | None = None,
    swap_gold: bool = False,
) -> Corpus:
    """Reads `{train,valid,test}.{language}`, plain or `.gz`, and any `dev.*` and `*.gold`."""
    if not folder.is_dir():
        raise InputError(f"the data folder {folder} does not exist")
    splits = {}
    for name in ("train", "valid", "test", "dev"):
        found = {language: _find(folder / f"{name}.{language}") for language in languages}
        paths = [path for path in found.values() if path]
        if name == "dev" and not paths:
            continue
        if missing := [language for language, path in found.items() if not path]:
            raise InputError(f"{folder / name}.{missing[0]} is missing, both plain and as .gz")
        source, target = read_parallel(paths, encoding)
        if not any(s.strip() and t.strip() for s, t in zip(source, target, strict=True)):
            raise InputError(f"{paths[0]} and {paths[1]} hold no sentence pair")
        gold = None
        if name != "train" and (path := _find(folder / f"{name}.gold")):
            sides = [(str(paths[0]), source), (str(paths[1]), target)]
            source, target, lines = same_length([*sides, (str(path), read_lines(path, encoding))])
            lengths = word_counts(source, target)
            gold = parse_gold(lines, str(path), base=gold_base, swap=swap_gold, lengths=lengths)
        splits[name] = Split(source, target, gold)
    return Corpus(splits)


def write_corpus(folder: Path, languages: tuple[str, str], corpus: Corpus) -> None:
    """Writes what `read_corpus` reads. Links count from 0."""
    for name, split in corpus.splits.items():
        write_lines(folder / f"{name}.{languages[0]}", split.source)
        write_lines(folder / f"{name}.{languages[1]}", split.target)
        if split.gold:
            write_lines(folder / f"{name}.gold", map(format_gold, split.gold))


def _find(path: Path) -> Path | None:
    return next((p for p in (path, path.with_name(f"{path.name}.gz")) if p.is_file()), None)
