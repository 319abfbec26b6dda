"""Marian, the architecture of the OPUS-MT models."""

import re

from faithjax.language.codes import short_code
from faithjax.pretrained.families import fairseq
from faithjax.pretrained.families.family import Family
from faithjax.pretrained.hub import Repository
from faithjax.pretrained.languages import (
    Task,
    find_tag,
    required_languages,
    tag_code,
    wrong_direction,
)
from faithjax.pretrained.request import Request
from faithjax.pretrained.tokenizers import Subwords, with_added_tokens
from faithjax.storage.files import Json

_TAG = re.compile(r">>\w+<<")


def _settings(config: Json) -> Json:
    shared = fairseq.settings({"activation_function": "gelu", "scale_embedding": False} | config)
    return shared | {"pre_norm": False, "positions": "sinusoids", "output_bias": True}


def _subwords(repository: Repository) -> tuple[Subwords, Subwords]:
    repository.read("vocab.json")
    ids = repository.json("vocab.json")
    separate = repository.json("tokenizer_config.json").get("separate_vocabs")
    source = with_added_tokens(Subwords(repository.read("source.spm"), ids, _TAG), repository)
    target = Subwords(b"", repository.json("target_vocab.json"), _TAG) if separate else source
    return source, target._replace(segmenter=repository.read("target.spm"))


def _task(repository: Repository, subwords: Subwords, request: Request) -> Task:
    """A model with several target languages takes the target's tag before the source."""
    name, tokenizer = repository.name, repository.json("tokenizer_config.json")
    tags = subwords.tags()
    trained = tokenizer.get("source_lang") or "", tokenizer.get("target_lang") or ""
    if all(trained) and not request.languages and not tags:
        return Task(trained, request.prefix or "")
    pair = required_languages(name, request.languages, f"en-{tag_code(min(tags, default='de'))}")
    for asked, stated in zip(pair, trained[:1] if tags else trained, strict=False):
        # Longer codes may name groups of languages.
        if len(short_code(stated)) == 2 and short_code(asked) != short_code(stated):
            raise wrong_direction(name, trained, pair)
    return Task(pair, request.prefix or "", find_tag(name, pair[1], tags) if tags else None)


def _is_tied(config: Json) -> bool:
    """Some converted OPUS-MT models were saved with a stray output layer."""
    return config.get("tie_word_embeddings", True)


MARIAN = Family("Marian", _settings, fairseq.LAYOUT, _subwords, _task, _is_tied)
