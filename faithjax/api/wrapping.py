"""A user's own `Model` and tokenisers, for use on text."""

import dataclasses
import numbers
import os
from collections.abc import Iterable, Mapping, Sequence, Set
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from faithjax.api.arguments import checked
from faithjax.api.loading import text_model
from faithjax.api.text_model import TextModel
from faithjax.errors import InputError
from faithjax.language.word_classes import WordClasses
from faithjax.models.interface import Model, Params, end_ids
from faithjax.models.members import check_members
from faithjax.pretrained.languages import parse_languages
from faithjax.pretrained.tokenizers import Subwords, from_content, make_tokenizer, template_pieces
from faithjax.storage.files import PathLike, local_path
from faithjax.storage.translator import Translator
from faithjax.tokenization.byte_pairs import WORD_RULES, WordRules, has_escapes
from faithjax.tokenization.prompt import Prompt

_UNKNOWN = ("<unk>", "[UNK]", "<UNK>", "UNK", "<oov>", "<OOV>", "⁇")
_SPECIAL = ("<blank>", "<PAD>", "[PAD]", "<bos>", "<sos>", "<eos>")
_KINDS = (
    "a tokenizers.Tokenizer or its file, a SentencePiece model or its file, "
    "or a list with the word of each id"
)


def wrap(
    model: Model,
    params: Params,
    *,
    source: Any,
    target: Any = None,
    languages: str | tuple[str, str],
    source_prefix: Sequence[int] | None = None,
    source_suffix: Sequence[int] | None = None,
    name: str | None = None,
    function_words: PathLike | None = None,
    tags: PathLike | None = None,
    encoding: str = "utf-8",
    skip_long: bool = False,
    batch_tokens: int | None = None,
) -> TextModel:
    """Gives any `Model` the methods of one from `load`, whose last five options it shares.

    Args:
        model: An architecture that passes `check_laws`.
        params: Its parameters.
        source: The source's tokeniser: a `tokenizers.Tokenizer`, a `SentencePieceProcessor`, the
            file of either, or a list with the word of each id, for text that is split at spaces.
        target: The target's, by default the same. A target is its ids and then `model.end_id`.
        languages: Those that it translates, such as `de-en`.
        source_prefix: The ids that the model reads before each source. By default those of a
            `Tokenizer`'s post-processor, and otherwise none.
        source_suffix: The same after it, such as `[model.end_id]`.
        name: For records and pages. By default that of the model's class.

    >>> words = ["<pad>", "<s>", "</s>", "<unk>", *"abcdefg"]
    >>> wrapped = faithjax.wrap(model, params, source=words, target=words[:9], languages="de-en")
    >>> wrapped.encode(["b a z"]), wrapped.encode(["b a z"], side="target")
    ([[5, 4, 3]], [[5, 4, 3, 2]])
    """
    size, (first, second) = check_members(model, params), _pair(languages=languages)
    params = jax.tree.map(jnp.asarray, params)
    sources, targets = (
        _subwords("source", source),
        _subwords("target", source if target is None else target),
    )

    before, after = ([sources.ids[piece] for piece in part] for part in template_pieces(sources))
    count = max(sources.ids.values()) + 1
    _check_embedded(model, params, count)
    before = _ids("source_prefix", before if source_prefix is None else source_prefix, count)
    after = _ids("source_suffix", after if source_suffix is None else source_suffix, count)
    reader = make_tokenizer(_with_special(sources, after[:1]), count, first)
    reader = dataclasses.replace(reader, prompt=Prompt(tuple(before), tuple(after[1:])))
    if after:
        reader = dataclasses.replace(reader, end_id=after[0], end_token=True)

    # A tokeniser may be smaller than an output layer that was padded to a round size.
    count, is_list = max(targets.ids.values()) + 1, targets.segmenter.startswith(WORD_RULES)
    if count > size or (count < size and is_list):
        raise InputError(
            f"target has {count} tokens, and the model has {size} logits; give the token of "
            "every id in order, the special ones too"
        )
    writer = make_tokenizer(_with_special(targets, [model.start_id, *end_ids(model)]), size, second)
    writer = dataclasses.replace(writer, end_id=int(model.end_id), end_token=True)
    translator = Translator(model, params, reader, writer, WordClasses(writer.splitter.language))
    options = function_words, tags, encoding, skip_long, batch_tokens
    return text_model(translator, str(name or type(model).__name__), *options)


@checked
def _pair(languages: str | tuple[str, str]) -> tuple[str, str]:
    return parse_languages(languages)


def _subwords(side: str, given: Any) -> Subwords:
    given = getattr(given, "backend_tokenizer", given)  # That of `transformers`.
    if isinstance(given, str | os.PathLike):
        if not (path := local_path(given)).is_file():
            raise InputError(f"{side}: there is no file {path}; give {_KINDS}")
        content = path.read_bytes()
    elif hasattr(given, "to_str"):
        content = given.to_str().encode()
    elif hasattr(given, "serialized_model_proto"):
        content = given.serialized_model_proto()
    else:
        return _from_words(side, given)
    try:
        if subwords := from_content(content):
            return subwords
    except ValueError as error:
        raise InputError(f"{side} cannot be read: {error}; give {_KINDS}") from error
    raise InputError(f"{side} is a file of text; give {_KINDS}")


def _from_words(side: str, given: Any) -> Subwords:
    if isinstance(given, Mapping | Set | bytes) or not isinstance(given, Iterable):
        raise InputError(f"{side} must be {_KINDS}, not a {type(given).__name__}")
    ids: dict[str, int] = {}
    for index, word in enumerate(given):
        if not isinstance(word, str) or word.split() != [word] or word in ids:
            raise InputError(
                f"{side}[{index}] is {word!r:.40}; each id needs a word of its own, without spaces"
            )
        ids[str(word)] = index
    if not ids:
        raise InputError(f"{side} is empty; give {_KINDS}")
    unknown = next((word for word in _UNKNOWN if word in ids), _UNKNOWN[0])
    content = WordRules(escape=has_escapes(ids)).content()
    return Subwords(content, ids, special=frozenset(_SPECIAL), unknown=unknown)


def _with_special(subwords: Subwords, ids: Sequence[int]) -> Subwords:
    named = (piece for piece, index in subwords.ids.items() if index in ids)
    return subwords._replace(special=subwords.special.union(named))


def _ids(name: str, given: Any, count: int) -> list[int]:
    ids: list[Any] = list(given) if isinstance(given, Iterable) else [None]
    if not all(isinstance(index, numbers.Integral) and index in range(count) for index in ids):
        raise InputError(f"{name} must be a list of ids below {count}, not {given!r:.40}")
    return list(map(int, ids))


def _check_embedded(model: Model, params: Params, count: int) -> None:
    """JAX does not refuse an index past a table's end. It gives the last row again, or NaN."""
    rows = np.asarray(model.embed_source(params, jnp.array([[count - 2, count - 1]])))[0]
    if not np.isfinite(rows).all() or (rows[0].any() and np.array_equal(*rows)):
        raise InputError(
            f"source has {count} tokens, and the model has no embedding for the last; "
            "give the tokeniser that it was trained with"
        )
