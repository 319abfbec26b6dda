"""Reading a checkpoint's generation config."""

import logging

from faithjax.decoding.generation import Generation
from faithjax.files import Json
from faithjax.pretrained.hub import Repository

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


def read_generation(repository: Repository, target_tag: int | None) -> tuple[Generation, int]:
    """The rules of generation_config.json, or of config.json if there is none, and the end id."""
    model = repository.json("config.json")
    own = repository.json("generation_config.json") or model
    config: Json = {key: value for key, value in own.items() if value is not None}
    if ignored := [key for key in _IGNORED if config.get(key)]:
        _log.warning(
            "%s: ignoring %s of its generation config", repository.name, ", ".join(ignored)
        )

    tokens = model | config
    end_id, *other_ends = _as_list(tokens["eos_token_id"])
    if other_ends:
        raise ValueError("it has several end tokens")
    start = tokens.get("decoder_start_token_id")
    forced = config.get("forced_bos_token_id") if target_tag is None else target_tag
    context = [tokens["pad_token_id"] if start is None else start, *_as_list(forced)]

    def generated(limit: str) -> int:
        """`transformers` counts the start token in a length, and a forced token as new."""
        if f"{limit}_new_tokens" in config:
            return max(config[f"{limit}_new_tokens"] - len(context) + 1, 0)
        length = config.get(f"{limit}_length", 0)
        return (
            0 if (limit, length) == ("max", _LIBRARY_MAX_LENGTH) else max(length - len(context), 0)
        )

    banned = [ids for ids in config.get("bad_words_ids", []) if ids != [end_id]]
    return Generation(
        beam=config.get("num_beams", 1),
        length_penalty=config.get("length_penalty", 1.0),
        max_length=generated("max"),
        force_end="forced_eos_token_id" in config,
        min_length=generated("min"),
        banned=(*banned, *((index,) for index in config.get("suppress_tokens", []))),
        no_repeat_ngram=config.get("no_repeat_ngram_size", 0),
        repetition_penalty=config.get("repetition_penalty", 1.0),
        renormalize=config.get("renormalize_logits", False),
        context=tuple(context),
    ), end_id


def _as_list(ids: int | list[int] | None) -> list[int]:
    return [] if ids is None else [ids] if isinstance(ids, int) else ids
