"""Opening a model for use on text."""

import dataclasses
import os
from collections.abc import Sequence

from faithjax.api.arguments import checked, checked_path
from faithjax.api.text_model import TextModel
from faithjax.errors import InputError
from faithjax.formats.word_lists import with_files
from faithjax.pretrained.loading import Request, open_model
from faithjax.runtime.capacity import Holding
from faithjax.storage.files import PathLike, printable
from faithjax.storage.translator import Translator


@checked
def load(
    model: PathLike,
    *,
    languages: str | None = None,
    revision: str | None = None,
    prefix: str | None = None,
    function_words: PathLike | None = None,
    tags: PathLike | None = None,
    encoding: str = "utf-8",
    skip_long: bool = False,
    batch_tokens: int | None = None,
    prompt: str | None = None,
    prompt_scores: bool = False,
    dtype: str = "float32",
    shard: bool = False,
    tokenizer: PathLike | Sequence[PathLike] | None = None,
) -> TextModel:
    """Opens a model.

    Args:
        model: A folder such as `WORKDIR/models/all`, a Hugging Face or CTranslate2 folder, or a
            hub name.
        languages: What a multilingual model is to translate, such as `en-fr`.
        revision: A hub model's branch, tag or commit.
        prefix: The text before each source, for a pretrained model that does not list its own.
            For a chat model it is the instruction.
        function_words: A file of target-language function words, in place of the model's.
        tags: A file of tagged target-language words, in place of the model's.
        encoding: The encoding of those two files.
        skip_long: Treat a sentence over the length limit as empty, instead of refusing it.
        batch_tokens: The positions in a batch. By default what suits the model and the device.
        prompt: All that a language model reads, with `{source}` in the place of the sentence.
        prompt_scores: Score a language model's instruction and examples too.
        dtype: Of the weights in memory: `float32` or `bfloat16`.
        shard: Split the weights over the devices.
        tokenizer: For a CTranslate2 folder: a SentencePiece model, a tokenizer.json, subword-nmt
            codes, `moses+CODES`, or `none` for text that is split already. Or one for each side.

    >>> faithjax.load(model_folder).languages
    ('de', 'en')
    """
    task = languages, revision, prefix, prompt, bool(prompt_scores)
    given = tokenizer if isinstance(tokenizer, list | tuple) else [tokenizer]
    names = () if tokenizer is None else (os.fspath(checked_path("tokenizer", n)) for n in given)
    request = Request(os.fspath(model), *task, Holding(dtype, bool(shard)), tuple(names) or None)
    options = function_words, tags, encoding, skip_long, batch_tokens
    return text_model(open_model(request), printable(model), *options)


@checked
def text_model(
    translator: Translator,
    name: str,
    function_words: PathLike | None = None,
    tags: PathLike | None = None,
    encoding: str = "utf-8",
    skip_long: bool = False,
    batch_tokens: int | None = None,
) -> TextModel:
    """Applies the options that `load` and `wrap` share."""
    if batch_tokens is not None and not (isinstance(batch_tokens, int) and batch_tokens > 0):
        raise InputError(f"batch_tokens must be a whole number above 0, not {batch_tokens!r}")
    classes = with_files(translator.word_classes, function_words, tags, encoding)
    translator = dataclasses.replace(
        translator, word_classes=classes, skip_long=skip_long, batch_tokens=batch_tokens
    )
    return TextModel(translator, name)
