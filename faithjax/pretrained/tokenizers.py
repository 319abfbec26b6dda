"""From a checkpoint's tokeniser files to our tokenisers."""

import re
from typing import NamedTuple

import sentencepiece

from faithjax.pretrained.hub import Repository
from faithjax.text.cleaning import clean_line
from faithjax.text.language_codes import short_code
from faithjax.text.pretrained_tokenizer import PretrainedTokenizer
from faithjax.text.pretrained_vocabulary import PretrainedVocabulary
from faithjax.text.prompt import Prompt
from faithjax.text.splitters import UnicodeSplitter

_SPECIAL = re.compile(r"</?s>|<(pad|unk|mask)>|▁?<extra_id_\d+>")


class Subwords(NamedTuple):
    """One side's tokeniser.

    Attributes:
        segmenter: The content of a SentencePiece model, or of a tokenizer.json.
        ids: The id of each piece.
        tag: What a language tag looks like, if there are any.
    """

    segmenter: bytes
    ids: dict[str, int]
    tag: re.Pattern[str] | None = None

    def tags(self) -> list[str]:
        return list(filter(self.tag.fullmatch, self.ids)) if self.tag else []


def from_sentencepiece(repository: Repository, file: str) -> Subwords:
    """A model that numbers its pieces as SentencePiece does."""
    processor = sentencepiece.SentencePieceProcessor(model_proto=repository.read(file))
    pieces = map(processor.id_to_piece, range(processor.get_piece_size()))
    return Subwords(repository.read(file), {piece: index for index, piece in enumerate(pieces)})


def from_tokenizer_json(repository: Repository) -> Subwords:
    content, description = repository.read("tokenizer.json"), repository.json("tokenizer.json")
    ids = description["model"]["vocab"]
    if isinstance(ids, list):
        ids = {piece: index for index, (piece, _) in enumerate(ids)}
    added = {token["content"]: token["id"] for token in description["added_tokens"]}
    return Subwords(content.lstrip(), ids | added)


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
    tags = set(subwords.tags())
    special = [i for i, piece in enumerate(pieces) if piece in tags or _SPECIAL.fullmatch(piece)]
    vocabulary = PretrainedVocabulary(subwords.segmenter, pieces, special, subwords.ids["<unk>"])
    before = *([subwords.ids[tag]] if tag else []), *vocabulary.encode(clean_line(text))[0]
    splitter = UnicodeSplitter(short_code(language), tokenized=False, lowercase=False, marks=False)
    return PretrainedTokenizer(splitter, vocabulary, end_id, Prompt(before))
