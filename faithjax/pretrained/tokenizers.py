"""From a checkpoint's tokeniser files to our tokenisers."""

import re
from typing import NamedTuple

import sentencepiece

from faithjax.files import Json
from faithjax.pretrained.hub import Repository
from faithjax.pretrained.languages import (
    Languages,
    Task,
    m2m_task,
    marian_task,
    short_code,
    t5_task,
)
from faithjax.text.pretrained_tokenizer import PretrainedTokenizer
from faithjax.text.pretrained_vocabulary import PretrainedVocabulary
from faithjax.text.words import Splitter

_TAG = re.compile(r">>\w+<<|__[a-z]{2,3}__|[a-z]{3}_[A-Z][a-z]{3}")  # Marian, M2M100, NLLB.
_SPECIAL = re.compile(r"</?s>|<(pad|unk|mask)>|▁?<extra_id_\d+>")
_M2M_CODES = {
    "m2m100": """af am ar ast az ba be bg bn br bs ca ceb cs cy da de el en es et fa ff fi fr fy ga
        gd gl gu ha he hi hr ht hu hy id ig ilo is it ja jv ka kk km kn ko lb lg ln lo lt lv mg mk
        ml mn mr ms my ne nl no ns oc or pa pl ps pt ro ru sd si sk sl so sq sr ss su sv sw ta th
        tl tn tr uk ur uz vi wo xh yi yo zh zu""",
    "wmt21": "en ha is ja cs ru zh de",
}


class Subwords(NamedTuple):
    """One side's segmenter, as the content of its file, and the id of each piece."""

    segmenter: bytes
    ids: dict[str, int]


def read_subwords(repository: Repository, model_type: str) -> tuple[Subwords, Subwords]:
    """Those of the source and of the target."""
    read = repository.read
    if model_type == "marian":
        read("vocab.json")
        ids = repository.json("vocab.json")
        separate = repository.json("tokenizer_config.json").get("separate_vocabs")
        target_ids = repository.json("target_vocab.json") if separate else ids
        return Subwords(read("source.spm"), ids), Subwords(read("target.spm"), target_ids)
    if repository.has("vocab.json"):
        both = Subwords(read("sentencepiece.bpe.model"), _m2m_ids(repository))
    elif repository.has("spiece.model") and not repository.has("tokenizer.json"):
        processor = sentencepiece.SentencePieceProcessor(model_proto=read("spiece.model"))
        pieces = map(processor.id_to_piece, range(processor.get_piece_size()))
        both = Subwords(read("spiece.model"), {piece: i for i, piece in enumerate(pieces)})
    else:
        both = Subwords(read("tokenizer.json").lstrip(), _ids(repository.json("tokenizer.json")))
    return both, both


def choose_task(
    repository: Repository, source: Subwords, languages: Languages, prefix: str | None
) -> Task:
    name, config = repository.name, repository.json("config.json")
    tags = list(filter(_TAG.fullmatch, source.ids))
    if config["model_type"] == "marian":
        task = marian_task(name, repository.json("tokenizer_config.json"), tags, languages)
    elif config["model_type"] == "m2m_100":
        task = m2m_task(name, tags, languages)
    else:
        task = t5_task(name, config, languages, prefix)
    return task._replace(prefix=prefix or task.prefix)


def make_tokenizer(
    subwords: Subwords,
    size: int,
    language: str,
    end_id: int,
    tag: str | None = None,
    text: str = "",
) -> PretrainedTokenizer:
    """A tokeniser for an embedding table of `size` rows, with a tag and a text as its prefix."""
    pieces = [""] * size
    for piece, index in subwords.ids.items():
        if index < size:
            pieces[index] = piece
        elif not _SPECIAL.fullmatch(piece):
            raise ValueError(f"the tokeniser has the piece {piece!r}, which the weights lack")
    special = [i for i, p in enumerate(pieces) if _SPECIAL.fullmatch(p) or _TAG.fullmatch(p)]
    vocabulary = PretrainedVocabulary(subwords.segmenter, pieces, special, subwords.ids["<unk>"])
    prefix = [subwords.ids[tag]] if tag else []
    prefix += [index for word in text.split() for index, _ in vocabulary.split(word)]
    splitter = Splitter(short_code(language), tokenized=False, lowercase=False)
    return PretrainedTokenizer(splitter, vocabulary, end_id, tuple(prefix))


def _ids(description: Json) -> dict[str, int]:
    vocabulary = description["model"]["vocab"]
    if isinstance(vocabulary, list):
        vocabulary = {piece: index for index, (piece, _) in enumerate(vocabulary)}
    return vocabulary | {token["content"]: token["id"] for token in description["added_tokens"]}


def _m2m_ids(repository: Repository) -> dict[str, int]:
    """M2M100's language tags follow its vocabulary, and its files need not list them."""
    ids = repository.json("vocab.json")
    codes = _M2M_CODES[repository.json("tokenizer_config.json").get("language_codes", "m2m100")]
    return ids | {f"__{code}__": index for index, code in enumerate(codes.split(), len(ids))}
