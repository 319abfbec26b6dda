"""Finding a converted model's tokeniser, of which CTranslate2 itself knows nothing."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from faithjax.errors import InputError
from faithjax.formats.lines import read_lines
from faithjax.language.codes import short_code
from faithjax.pretrained.converted.folder import Config, Folder
from faithjax.pretrained.hub import Repository, is_hub_name
from faithjax.pretrained.tokenizers import Subwords, from_content
from faithjax.storage.files import local_path, printable
from faithjax.tokenization.byte_pairs import CONTINUES, JOINER, Merges, WordRules, has_escapes

NONE, MOSES = "none", "moses"

_PAIRS = (("source.spm", "target.spm"), ("src.spm.model", "tgt.spm.model"))
_PADDING = re.compile(r"<blank>|madeupword\d+|<unused_\d+>")
_CHOICES = (
    "give --tokenizer a SentencePiece model, a tokenizer.json or subword-nmt codes, one for each "
    f"side as in source.spm,target.spm, or {NONE} if the text is split already"
)
_LEAST_FIT = 0.8
"""The share of a vocabulary's subwords that its tokenisers must be able to make."""


class Choice(NamedTuple):
    """One side's tokeniser: its file if it has one, and whether Moses goes before that."""

    path: Path | None
    moses: bool = False

    def __str__(self) -> str:
        parts = [MOSES] * self.moses + ([printable(self.path.name)] if self.path else [])
        return "+".join(parts) or NONE


def choose(folder: Folder, given: str | Sequence[str] | None) -> tuple[Choice, Choice]:
    """The source's and the target's tokeniser, from `--tokenizer` or else from the folder."""
    if given is None:
        if folder.metadata and folder.package.has("bpe.model"):
            return (Choice(folder.package.folder / "bpe.model", moses=True),) * 2
        return _found(folder.package)
    names = [given] if isinstance(given, str) else list(given)
    if len(names) == 1 and not local_path(names[0]).exists():
        names = names[0].split(",")
    if len(names) not in (1, 2) or not all(names):
        raise InputError(f"cannot read --tokenizer={','.join(names)}; {_CHOICES}")
    return _named(names[0], folder)[0], _named(names[-1], folder)[1]


def read_subwords(
    choices: Sequence[Choice],
    vocabularies: Sequence[Sequence[str]],
    languages: Sequence[str],
    config: Config,
) -> list[Subwords]:
    """Each side's tokeniser, with the ids of the model's vocabulary."""
    found = list(map(_read, choices, vocabularies, languages))
    sides, roles = [], {config.unk_token, config.bos_token, config.eos_token}
    for choice, vocabulary, subwords in zip(choices, vocabularies, found, strict=True):
        special = {*filter(None, roles), *filter(_PADDING.fullmatch, vocabulary), *subwords.special}
        if choice.path:
            makers = found if vocabularies[0] == vocabularies[1] else [subwords]
            _check_fit(choice.path, set(vocabulary) - special, makers)
        elif choice.moses and any(piece.endswith(CONTINUES) for piece in vocabulary):
            raise InputError(f"the model reads subwords; give --tokenizer={MOSES}+CODES")
        # Of tokens that are listed twice, CTranslate2 takes the first.
        ids = {piece: index for index, piece in reversed(list(enumerate(vocabulary)))}
        if config.unk_token not in ids and not subwords.segmenter.startswith(b"{"):
            raise ValueError(f"its vocabulary lacks the unknown token {config.unk_token!r:.40}")
        sides.append(
            subwords._replace(ids=ids, special=frozenset(special), unknown=config.unk_token)
        )
    return sides


def _named(name: str, folder: Folder) -> tuple[Choice, Choice]:
    if name in (NONE, MOSES):
        return (Choice(None, name == MOSES),) * 2
    file = name.removeprefix(f"{MOSES}+")
    for path in local_path(file), folder.package.folder / file:
        if path.is_file():
            return (Choice(path, file != name),) * 2
    if local_path(name).is_dir():
        return _found(Repository(name, local_path(name)))
    if is_hub_name(name):
        return _found(Repository.download(name, None))
    raise InputError(f"there is no tokeniser {file}; {_CHOICES}")


def _found(repository: Repository) -> tuple[Choice, Choice]:
    folder = repository.folder
    for first, second in (*_PAIRS, ("tokenizer.json",) * 2):
        if repository.has(first) and repository.has(second):
            return Choice(folder / first), Choice(folder / second)
    paths = sorted(path for form in ("*.model", "*.spm") for path in folder.glob(form))
    if len(paths) != 1:
        has = (
            f"several tokenisers ({', '.join(p.name for p in paths)})" if paths else "no tokeniser"
        )
        raise InputError(f"{repository.name} has {has}; {_CHOICES}")
    return Choice(paths[0]), Choice(paths[0])


def _read(choice: Choice, vocabulary: Sequence[str], language: str) -> Subwords:
    """Its `ids` have the pieces that the file can make."""
    rules = WordRules(escape=has_escapes(vocabulary))
    if choice.moses:
        hyphens, wide = "@-@" in vocabulary, "。" in vocabulary or "，" in vocabulary
        rules = rules._replace(
            language=short_code(language), normalize=True, hyphens=hyphens, wide=wide
        )
    if not choice.path:
        return Subwords(rules.content(), {})
    try:
        if subwords := from_content(choice.path.read_bytes()):
            if choice.moses:
                raise ValueError(f"{MOSES}+ goes only before the codes of subword-nmt")
            return subwords
        codes = "\n".join(read_lines(choice.path))
        pieces = Merges(codes).pieces()
    except ValueError as error:
        raise InputError(f"cannot read the tokeniser {choice.path}: {error}; {_CHOICES}") from error
    return Subwords(rules._replace(codes=codes).content(), dict.fromkeys(pieces, 0))


def _check_fit(path: Path, vocabulary: set[str], makers: Sequence[Subwords]) -> None:
    """Another model's tokeniser would run, and give the model text that it has never seen."""
    if any(JOINER in piece for piece in vocabulary):
        raise InputError(
            f"the model's tokens have OpenNMT's joiner {JOINER}; split the text with OpenNMT's "
            f"tokeniser, and give --tokenizer={NONE}"
        )
    # Single characters are there in any case, and tags come from no tokeniser.
    longer = {piece for piece in vocabulary if len(piece.removesuffix(CONTINUES)) > 1}
    longer = {piece for piece in longer if not re.fullmatch(r"<.*>|>>.*<<|__.*__", piece)}
    missing = longer.difference(*(subwords.ids for subwords in makers))
    if len(missing) > (1 - _LEAST_FIT) * len(longer):
        raise InputError(
            f"{path} is not this model's tokeniser, as it never makes {len(missing):,} of its "
            f"{len(longer):,} subwords, such as {min(missing)!r:.30}; {_CHOICES}"
        )
