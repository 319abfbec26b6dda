"""Loading the models that flags name, in whichever direction they translate."""

import argparse

import faithjax
from faithjax.cli import shared
from faithjax.errors import DirectionError, InputError


def load_either_way(flags: argparse.Namespace) -> tuple["faithjax.TextModel", bool]:
    """The model, and whether it translates `--languages` only the other way round."""
    options = shared.model_options(flags)
    try:
        return faithjax.load(flags.model, **options), False
    except DirectionError as error:
        options["languages"] = _turned(flags)
        try:
            return faithjax.load(flags.model, **options), True
        except DirectionError:
            raise error from None


def in_users_order(model: "faithjax.TextModel", swap: bool) -> tuple[str, ...]:
    return model.languages[::-1] if swap else model.languages


def load_reverse(flags: argparse.Namespace, swap: bool) -> "faithjax.TextModel | None":
    if not flags.reverse_model:
        if flags.reverse_aligner or flags.reverse_prefix is not None:
            raise InputError("--reverse_aligner and --reverse_prefix need --reverse_model")
        for name in ("reverse_prompt", "reverse_tokenizer"):
            if getattr(flags, name) is not None:
                raise InputError(f"--{name} needs --reverse_model")
        return None
    is_same = flags.reverse_model == flags.model
    return faithjax.load(
        flags.reverse_model,
        languages=flags.languages if swap else _turned(flags),
        revision=flags.revision if is_same else None,
        prefix=flags.reverse_prefix,
        prompt=flags.reverse_prompt,
        tokenizer=flags.reverse_tokenizer or (flags.tokenizer if is_same else None),
        dtype=flags.dtype or "float32",
        shard=flags.shard,
        skip_long=flags.skip_long,
        batch_tokens=flags.batch_tokens,
    )


def _turned(flags: argparse.Namespace) -> str | None:
    return flags.languages and "-".join(flags.languages.split("-")[::-1])
