"""FSMT, the form of fairseq's Transformer that the WMT19 models have (Ng et al., 2019)."""

import logging

from faithjax.errors import InputError
from faithjax.pretrained.families import fairseq
from faithjax.pretrained.families.family import Family, Layout, require
from faithjax.pretrained.hub import Repository
from faithjax.pretrained.languages import Task, check_direction, parse_languages
from faithjax.pretrained.request import Request
from faithjax.pretrained.tokenizers import Subwords
from faithjax.storage.files import Json
from faithjax.tokenization.byte_pairs import CONTINUES, Merges, WordRules

_SPECIAL = ("<s>", "<pad>", "</s>", "<unk>")
_WORD_END = "</w>"
_OUTPUT = "model.decoder.output_projection.weight"

_log = logging.getLogger(__name__)


class _Layout(Layout):
    def tables(self, stack: str) -> list[str]:
        return [f"model.{name}.embed_tokens" for name in (stack, "decoder", "encoder")]


def _settings(config: Json) -> Json:
    require(config, pad_token_id=1)  # Positions are counted from it.
    shared = fairseq.settings({"activation_function": "relu", "scale_embedding": True} | config)
    return shared | {"pre_norm": False, "positions": "fairseq", "output_bias": False}


def _languages(repository: Repository) -> tuple[str, str]:
    stored = repository.json("config.json") | repository.json("tokenizer_config.json")
    source, target = stored["langs"]
    return source, target


def _ids(repository: Repository, file: str) -> dict[str, int]:
    """Its files mark the subwords that end a word, and our rules those that do not."""

    def spelt(piece: str) -> str:
        is_whole = piece in _SPECIAL or piece.endswith(_WORD_END)
        return piece.removesuffix(_WORD_END) if is_whole else piece + CONTINUES

    repository.read(file)
    return {spelt(piece): index for piece, index in repository.json(file).items()}


def _subwords(repository: Repository) -> tuple[Subwords, Subwords]:
    codes, (first, second) = repository.read("merges.txt").decode(), _languages(repository)
    # transformers saves the merges without their counts, and without a version.
    pairs = (" ".join(line.split()[:2]) for line in codes.split("\n") if line.strip())
    codes = "\n".join(["#version: 0.2", *pairs])
    source, target = _ids(repository, "vocab-src.json"), _ids(repository, "vocab-tgt.json")
    reading = WordRules(codes, first, normalize=True, hyphens=True, escape=True)
    writing = reading._replace(language=second)
    if _coverage(codes, target) < 0.9 * _coverage(codes, source):
        # The models with Russian were trained with merges for each language, and have one file.
        _log.info(
            "%s has no merges for %s, so its vocabulary splits a given target",
            repository.name,
            second,
        )
        writing = writing._replace(pieces=sorted(target, key=target.__getitem__))
    return Subwords(reading.content(), source), Subwords(writing.content(), target)


def _coverage(codes: str, ids: dict[str, int]) -> float:
    """The share of a vocabulary's subwords of several characters that the merges can make."""
    merged = {piece for piece in ids if len(piece.removesuffix(CONTINUES)) > 1}
    return len(merged & Merges(codes).pieces()) / len(merged)


def _task(repository: Repository, subwords: Subwords, request: Request) -> Task:
    trained = _languages(repository)
    if request.languages:
        check_direction(repository.name, trained, parse_languages(request.languages))
    if request.prefix:
        raise InputError(f"{repository.name} is an FSMT, which takes no --prefix")
    lowercase = repository.json("tokenizer_config.json").get("do_lower_case", False)
    return Task(trained, lowercase=lowercase)


FSMT = Family(
    "FSMT",
    _settings,
    _Layout(*fairseq.LAYOUT._replace(outputs=[_OUTPUT])),
    _subwords,
    _task,
    # Its config ties all three tables or none, while a model may share only the decoder's two.
    copies={
        "model.decoder.embed_tokens.weight": "model.encoder.embed_tokens.weight",
        _OUTPUT: "model.decoder.embed_tokens.weight",
    },
)
