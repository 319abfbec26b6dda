"""Reading a checkpoint's generation config."""

import logging
from collections.abc import Iterable

from faithjax.decoding.generation import Generation
from faithjax.pretrained.hub import Repository
from faithjax.storage.files import Json

_LIBRARY_MAX_LENGTH = 20
"""The default of `transformers`, which old configs spell out. No translation model means it."""

_IGNORED = (
    "do_sample",
    "begin_suppress_tokens",
    "sequence_bias",
    "encoder_no_repeat_ngram_size",
    "exponential_decay_length_penalty",
    "force_words_ids",
    "diversity_penalty",
)

_log = logging.getLogger(__name__)


def read_generation(
    repository: Repository, target_tag: int | None, *, starts_with_tag: bool = False
) -> tuple[Generation, int]:
    """An encoder-decoder's rules, and its end id."""
    model, config = repository.json("config.json"), _read(repository, _IGNORED)
    tokens = model | config
    end_id, *other_ends = _as_list(tokens["eos_token_id"])
    if other_ends:
        raise ValueError("it has several end tokens")
    start = tokens.get("decoder_start_token_id")
    forced = config.get("forced_bos_token_id") if target_tag is None else target_tag
    context = [tokens["pad_token_id"] if start is None else start, *_as_list(forced)]
    context = context[starts_with_tag:]

    def generated(limit: str) -> int:
        """`transformers` counts the start token in a length, and a forced token as new."""
        if f"{limit}_new_tokens" in config:
            return max(config[f"{limit}_new_tokens"] - len(context) + 1, 0)
        length = config.get(f"{limit}_length", 0)
        return (
            0 if (limit, length) == ("max", _LIBRARY_MAX_LENGTH) else max(length - len(context), 0)
        )

    return Generation(
        beam=config.get("num_beams", 1),
        length_penalty=config.get("length_penalty", 1.0),
        max_length=generated("max"),
        force_end="forced_eos_token_id" in config,
        min_length=generated("min"),
        banned=_banned(config, end_id),
        no_repeat_ngram=config.get("no_repeat_ngram_size", 0),
        repetition_penalty=config.get("repetition_penalty", 1.0),
        renormalize=config.get("renormalize_logits", False),
        context=tuple(context),
    ), end_id


def read_language_model(repository: Repository) -> Generation:
    """A language model's rules.

    Its lengths, sampling and penalties are meant for open chat. A penalty on repetition would
    count the source too, and so work against copying a name.
    """
    config = _read(repository, (key for key in _IGNORED if key != "do_sample"))
    beam, penalty = config.get("num_beams", 1), config.get("length_penalty", 1.0)
    return Generation(beam, penalty, banned=_banned(config, *read_end_ids(repository)))


def read_end_ids(repository: Repository) -> list[int]:
    """The tokens at which a language model stops."""
    return _as_list((repository.json("config.json") | _read(repository, ())).get("eos_token_id"))


def _read(repository: Repository, ignored: Iterable[str]) -> Json:
    """generation_config.json, or config.json if there is none."""
    stored = repository.json("generation_config.json") or repository.json("config.json")
    if unused := ", ".join(key for key in ignored if stored.get(key)):
        _log.warning("%s: ignoring %s of its generation config", repository.name, unused)
    return {key: value for key, value in stored.items() if value is not None}


def _banned(config: Json, *ends: int) -> tuple[tuple[int, ...], ...]:
    words = (tuple(ids) for ids in config.get("bad_words_ids", []) if ids[1:] or ids[0] not in ends)
    return *words, *((index,) for index in config.get("suppress_tokens", []))


def _as_list(ids: int | list[int] | None) -> list[int]:
    return [] if ids is None else [ids] if isinstance(ids, int) else ids
