"""How a converted model is asked for a translation. Its folder says so only by its tags."""

import re
from collections.abc import Sequence

from faithjax.errors import InputError
from faithjax.pretrained.converted.folder import Config, Folder
from faithjax.pretrained.languages import (
    Task,
    check_direction,
    find_tag,
    parse_languages,
    required_languages,
)
from faithjax.pretrained.request import Request
from faithjax.storage.files import Json

_MARIAN, _MADLAD = re.compile(r">>\w+<<"), re.compile(r"<2[a-z]{2,3}([-_]\w+)?>")
_FAIRSEQ = re.compile(r"__[a-z]{2,3}(_[A-Z]\w+)?__")
_NLLB, _MBART = re.compile(r"[a-z]{3}_[A-Z][a-z]{3}"), re.compile(r"[a-z]{2}_[A-Z]{2}")
_SMALL_100_LAYERS = (12, 3)


def tag_pattern(vocabulary: Sequence[str], config: Config) -> re.Pattern[str] | None:
    """What the source's language tags look like, if it has any."""
    # In another toolkit's vocabulary, `en_US` is a word.
    patterns = [_MARIAN, _MADLAD, _FAIRSEQ] + [_NLLB, _MBART] * config.is_from_transformers
    return next((p for p in patterns if any(map(p.fullmatch, vocabulary))), None)


def read_task(
    folder: Folder, config: Config, settings: Json, vocabulary: Sequence[str], request: Request
) -> Task:
    """A prefix that has a tag stands for the source's tag, and an empty one for all tags."""
    name, prefix = folder.model.name, request.prefix
    if folder.metadata:
        return _of_argos(name, folder.metadata, request)
    pair = required_languages(name, request.languages, "de-en")
    pattern = tag_pattern(vocabulary, config)
    if pattern is None or prefix == "":
        if prefix is None and settings["positions"] == "relative":
            raise InputError(
                f"{name} is a T5, whose prefixes the converter drops; give the text that it "
                "expects, as in --prefix='translate English to German:' or --prefix=''"
            )
        return Task(pair, prefix or "")
    tags, prefix = list(filter(pattern.fullmatch, vocabulary)), prefix or ""
    named = [tag for tag in tags if tag in prefix]
    if named and pattern in (_MARIAN, _MADLAD):
        return Task(pair, prefix)
    target = find_tag(name, pair[1], tags)
    if pattern is _MADLAD:  # Its tokeniser reads the tag as text, with a space before it.
        return Task(pair, f"{target} {prefix}".strip())
    if pattern is _MARIAN:
        return Task(pair, prefix, target)
    if named:
        return Task(pair, prefix, target_tag=None if target in named else target)
    source = find_tag(name, pair[0], tags)
    is_small = (settings["encoder_layers"], settings["decoder_layers"]) == _SMALL_100_LAYERS
    if pattern is _FAIRSEQ and (is_small or not config.is_from_transformers):
        raise InputError(
            f"{name} does not say where its language tags go; give --prefix={source} if its "
            f"decoder starts with {target}, as M2M100's does, or else --prefix={target}"
        )
    has_25 = pattern is _MBART and "af_ZA" not in tags
    return Task(pair, prefix, source, target, tag_last=has_25, tag_starts=has_25)


def _of_argos(name: str, metadata: Json, request: Request) -> Task:
    trained = metadata["from_code"], metadata["to_code"]
    if request.languages:
        check_direction(name, trained, parse_languages(request.languages))
    return Task(trained, request.prefix or "", target_tag=metadata.get("target_prefix") or None)
