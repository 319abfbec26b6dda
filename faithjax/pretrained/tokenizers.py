"""From a checkpoint's tokeniser files to our vocabularies."""

import codecs
import json
import re
from collections.abc import Iterable
from typing import NamedTuple

import sentencepiece

from faithjax.language.codes import short_code
from faithjax.pretrained.hub import Repository
from faithjax.storage.files import Json
from faithjax.tokenization.pretrained_tokenizer import PretrainedTokenizer
from faithjax.tokenization.pretrained_vocabulary import NO_ID, PretrainedVocabulary
from faithjax.tokenization.segmenters import load_tokenizer
from faithjax.tokenization.splitters import UnicodeSplitter

_SPECIAL = re.compile(r"</?s>|<(pad|unk|mask)>|▁?<extra_id_\d+>")
_FAIRSEQ_FIRST = ("<s>", "<pad>", "</s>", "<unk>")


class Subwords(NamedTuple):
    """One side's tokeniser.

    Attributes:
        segmenter: The content of a SentencePiece model, or of a tokenizer.json.
        ids: The id of each piece.
        tag: What a language tag looks like, if there are any.
        added: The pieces that are never split.
        special: The special tokens among them.
        unknown: The piece that stands for any other.
    """

    segmenter: bytes
    ids: dict[str, int]
    tag: re.Pattern[str] | None = None
    added: frozenset[str] = frozenset()
    special: frozenset[str] = frozenset()
    unknown: str | None = "<unk>"

    def tags(self) -> list[str]:
        return list(filter(self.tag.fullmatch, self.ids)) if self.tag else []


def from_sentencepiece(repository: Repository, file: str) -> Subwords:
    """A model that numbers its pieces as SentencePiece does."""
    return Subwords(repository.read(file), numbered(_pieces(repository, file)))


def from_fairseq(repository: Repository, tags: Iterable[str]) -> Subwords:
    """fairseq's ids: four special tokens, SentencePiece's subwords, and the language tags."""
    file = "sentencepiece.bpe.model"
    pieces = [*_FAIRSEQ_FIRST, *_pieces(repository, file)[3:], *tags, "<mask>"]
    return Subwords(repository.read(file), numbered(pieces))


def from_tokenizer_json(repository: Repository) -> Subwords:
    repository.json("tokenizer.json")  # It names the damage.
    return _from_description(repository.read("tokenizer.json").lstrip())


def from_content(content: bytes) -> Subwords | None:
    """A tokenizer.json or a SentencePiece model, or None for other text, such as codes."""
    if (plain := content.removeprefix(codecs.BOM_UTF8).lstrip()).startswith(
        (b'{"', b"{\n", b"{\r")
    ):
        try:
            description = json.loads(plain)
            model, subwords = description["model"], _from_description(plain)
            load_tokenizer(description)
            number = model.get("unk_id")
            unknown = model.get("unk_token") if number is None else model["vocab"][number][0]
        except (LookupError, TypeError, AttributeError) as error:
            raise ValueError("it is JSON, but no tokenizer.json") from error
        return subwords._replace(unknown=unknown)
    if (
        not content.startswith(b"\n") or b"\x15" not in content
    ):  # The tags of a piece and its score.
        return None
    try:
        processor = sentencepiece.SentencePieceProcessor(model_proto=content)
    except RuntimeError as error:
        raise ValueError("it is a damaged SentencePiece model") from error
    pieces = processor.id_to_piece(list(range(len(processor))))
    special = frozenset(piece for n, piece in enumerate(pieces) if processor.is_control(n))
    return Subwords(content, numbered(pieces), special=special, unknown=pieces[processor.unk_id()])


def template_pieces(subwords: Subwords) -> tuple[list[str], list[str]]:
    """What a tokenizer.json's post-processor puts before and after a text."""
    if not subwords.segmenter.startswith(b"{"):
        return [], []
    import tokenizers

    # A stand-in gives the one word, for which the real model may have no token.
    word = tokenizers.Tokenizer(tokenizers.models.WordLevel({"a": 0}, "a")).encode("a")
    found = load_tokenizer(json.loads(subwords.segmenter)).post_process(word)
    place = found.special_tokens_mask.index(0)
    return found.tokens[:place], found.tokens[place + 1 :]


def from_byte_pairs(repository: Repository) -> Subwords:
    """GPT-2's tokeniser, which older checkpoints have as vocab.json and merges.txt alone."""
    if repository.has("tokenizer.json") or not repository.has("merges.txt"):
        return from_tokenizer_json(repository)
    import tokenizers

    lines = repository.read("merges.txt").decode().splitlines()
    merges = [tuple(line.split(" ")) for line in lines if line and not line.startswith("#version")]
    spaced = repository.json("tokenizer_config.json").get("add_prefix_space", False)
    try:
        made = tokenizers.ByteLevelBPETokenizer(repository.json("vocab.json"), merges, spaced)
    except Exception as error:  # It raises nothing more specific.
        raise ValueError(f"vocab.json and merges.txt do not fit: {error}") from error
    return _from_description(made.to_str().encode())


def from_bytes(first: Iterable[str]) -> Subwords:
    """A token for each byte, after the `first` ones."""
    import tokenizers

    names = (chr(byte) if 32 <= byte < 127 else f"<0x{byte:02X}>" for byte in range(256))
    model = tokenizers.models.BPE(numbered([*first, *names]), [], byte_fallback=True)
    made = tokenizers.Tokenizer(model)
    made.decoder = tokenizers.decoders.ByteFallback()
    return _from_description(made.to_str().encode())


def with_added_tokens(subwords: Subwords, repository: Repository) -> Subwords:
    """Adds the tokens of added_tokens.json, tokenizer_config.json and special_tokens_map.json."""
    listed = repository.json("tokenizer_config.json").get("added_tokens_decoder") or {}
    added = repository.json("added_tokens.json")
    added |= {token["content"]: int(index) for index, token in listed.items()}
    special = {token["content"] for token in listed.values() if token.get("special")}
    special |= {*named_tokens(repository).values(), *listed_tokens(repository)}
    ids = subwords.ids | added
    return subwords._replace(
        ids=ids,
        added=subwords.added.union(added),
        special=subwords.special | (special & ids.keys()),
    )


def named_tokens(repository: Repository) -> dict[str, str]:
    """The special tokens that have a role, by its name, such as `eos_token`."""
    stored = _token_settings(repository).items()
    return {
        name: _content(token)
        for name, token in stored
        if name.endswith("_token") and isinstance(token, str | dict)
    }


def listed_tokens(repository: Repository) -> list[str]:
    """The tokeniser's `additional_special_tokens`, in order."""
    stored = _token_settings(repository)
    tokens = stored.get("additional_special_tokens") or stored.get("extra_special_tokens") or ()
    return list(map(_content, tokens.values() if isinstance(tokens, dict) else tokens))


def first_tokens(repository: Repository, subwords: Subwords) -> tuple[int, ...]:
    """The ids that a language model's tokeniser puts before any text: usually BOS, or none."""
    if not repository.has("tokenizer.json"):
        usual = repository.has("tokenizer.model")
        adds = repository.json("tokenizer_config.json").get("add_bos_token", usual)
        return (subwords.ids[named_tokens(repository).get("bos_token", "<s>")],) if adds else ()
    found = load_tokenizer(json.loads(subwords.segmenter)).encode("a")
    return tuple(found.ids[: found.special_tokens_mask.index(0)])


def make_vocabulary(subwords: Subwords, size: int, *, usual: bool = True) -> PretrainedVocabulary:
    """For an embedding table of `size` rows. With `usual`, names such as `</s>` are special."""
    pieces, named = [""] * size, subwords.special.union(subwords.tags())

    def is_special(piece: str) -> bool:
        return piece in named or bool(usual and _SPECIAL.fullmatch(piece))

    for piece, index in subwords.ids.items():
        if 0 <= index < size:
            pieces[index] = piece
        elif not is_special(piece):
            raise ValueError(f"the tokeniser has the piece {piece!r}, which the weights lack")
    special = [index for index, piece in enumerate(pieces) if is_special(piece)]
    added = [index for index, piece in enumerate(pieces) if piece in subwords.added]
    unknown_id = subwords.ids.get(subwords.unknown or "", NO_ID)
    return PretrainedVocabulary(subwords.segmenter, pieces, special, unknown_id, added)


def make_tokenizer(subwords: Subwords, size: int, language: str) -> PretrainedTokenizer:
    """One that adds no token to a text, and lower-cases it if the vocabulary has no capital."""
    vocabulary = make_vocabulary(subwords, size)
    text = "".join(
        piece for piece, index in subwords.ids.items() if not vocabulary.is_special(index)
    )
    splitter = UnicodeSplitter(short_code(language), False, text.islower(), marks=False)
    return PretrainedTokenizer(splitter, vocabulary, NO_ID, end_token=False)


def numbered(pieces: Iterable[str], first: int = 0) -> dict[str, int]:
    return {piece: index for index, piece in enumerate(pieces, first)}


def _pieces(repository: Repository, file: str) -> list[str]:
    processor = sentencepiece.SentencePieceProcessor(model_proto=repository.read(file))
    return list(map(processor.id_to_piece, range(processor.get_piece_size())))


def _from_description(content: bytes) -> Subwords:
    description = json.loads(content)
    ids, added = description["model"]["vocab"], description["added_tokens"]
    if isinstance(ids, list):
        ids = numbered(piece for piece, _ in ids)
    return Subwords(
        content,
        ids | {token["content"]: token["id"] for token in added},
        added=frozenset(token["content"] for token in added),
        special=frozenset(token["content"] for token in added if token["special"]),
    )


def _token_settings(repository: Repository) -> Json:
    newer = repository.json("tokenizer_config.json").items()
    return repository.json("special_tokens_map.json") | {
        key: value for key, value in newer if value
    }


def _content(token: str | Json) -> str:
    return token if isinstance(token, str) else token["content"]
