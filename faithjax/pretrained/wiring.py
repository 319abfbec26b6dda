"""From a task to the tokenisers, and to the tokens with which a model starts and ends."""

import dataclasses
from typing import NamedTuple

from faithjax.analysis.pairs import MAX_PIECES
from faithjax.decoding.generation import Generation
from faithjax.errors import InputError
from faithjax.language.codes import short_code
from faithjax.pretrained.generation_config import read_end_ids, read_generation, read_language_model
from faithjax.pretrained.hub import Repository
from faithjax.pretrained.languages import Task
from faithjax.pretrained.prompts import SOURCE, chat_template
from faithjax.pretrained.tokenizers import Subwords, first_tokens, make_vocabulary, named_tokens
from faithjax.storage.files import Json
from faithjax.tokenization.cleaning import clean_line
from faithjax.tokenization.framed_tokenizer import Frame, FramedTokenizer
from faithjax.tokenization.pretrained_tokenizer import PretrainedTokenizer
from faithjax.tokenization.pretrained_vocabulary import PretrainedVocabulary
from faithjax.tokenization.prompt import Prompt
from faithjax.tokenization.segmenters import MARK, load_tokenizer
from faithjax.tokenization.splitters import UnicodeSplitter

MAX_INSTRUCTION = 8 * MAX_PIECES

_STRETCH = 3
"""The limit on output tokens per source token. Many languages need far more than English does."""


class Wiring(NamedTuple):
    """Tokenisers and decoding rules for a task, with the model's `settings` that depend on it."""

    source: PretrainedTokenizer
    target: PretrainedTokenizer
    generation: Generation
    settings: Json


def wire_encoder_decoder(
    repository: Repository, task: Task, subwords: tuple[Subwords, Subwords], sizes: list[int]
) -> Wiring:
    source, target = map(make_vocabulary, subwords, sizes)
    tag = _tag_id(task.target_tag, subwords[1], sizes[1]) if task.target_tag else None
    generation, end_id = read_generation(repository, tag, starts_with_tag=task.tag_starts)
    tags = (_tag_id(task.source_tag, subwords[0], sizes[0]),) if task.source_tag else ()
    prefix = tuple(source.encode(source.marked(clean_line(task.prefix)))[0])
    prompt = Prompt(prefix, tags) if task.tag_last else Prompt(tags + prefix)
    first, second = _splitters(task)
    *given, start_id = generation.context
    return Wiring(
        PretrainedTokenizer(first, source, end_id, prompt),
        PretrainedTokenizer(second, target, end_id),
        generation,
        {"prompt_ids": given, "start_id": start_id, "end_id": end_id},
    )


def wire_language_model(
    repository: Repository, task: Task, subwords: tuple[Subwords, Subwords], sizes: list[int]
) -> Wiring:
    """Divides the prompt between the model and the source's tokeniser.

    The tokens before the source become the model's `instruction_ids`, which are read once for a
    batch. With `prompt_scores` they are part of each source instead. The prompt's last token is
    the decoder's start token.
    """
    vocabulary = _prompt_vocabulary(repository, subwords[0], sizes[0])
    head, _, tail = map(vocabulary.marked, task.prompt.partition(SOURCE))
    opening, closing = _prompt_tokens(vocabulary, head, tail)
    lead = _lead(repository, task, subwords[0], opening)
    held = _sure_tokens(vocabulary, head, opening)
    frame, instruction = Frame(head, tail, held), lead + opening[:held]
    if task.prompt_scores:
        frame, instruction = Frame(head, tail, 0, lead), ()
    ends = _ends(repository, subwords[0])
    gap, end = _around_reply(vocabulary, task, tail, ends)
    reply = Frame(f"a{tail}{gap}", end)
    reply = reply._replace(held=len(reply.tokens(vocabulary).before))
    wiring = _framed(repository, task, vocabulary, frame, reply, ends)
    wiring.settings.update(instruction_ids=instruction, start_id=closing[-1])
    return wiring


def wire_prompted_encoder(
    repository: Repository, task: Task, subwords: tuple[Subwords, Subwords], sizes: list[int]
) -> Wiring:
    """The encoder reads a language model's whole prompt, and the decoder writes the reply."""
    vocabulary = _prompt_vocabulary(repository, subwords[0], sizes[0])
    head, _, tail = map(vocabulary.marked, task.prompt.partition(SOURCE))
    ends, config = _ends(repository, subwords[0]), repository.json("config.json")
    reply = Frame(*_around_reply(vocabulary, task, tail, ends))
    if not task.message:
        tail += "".join(map(vocabulary.mark, _last_tokens(repository, subwords[0])))
    tokens = config["decoder"] | config | repository.json("generation_config.json")
    start_id = tokens.get("decoder_start_token_id")
    start_id = tokens["bos_token_id"] if start_id is None else start_id
    # A framed source leaves its last token to the decoder, so the start token closes the frame.
    tail += vocabulary.mark(start_id)
    opening, _ = _prompt_tokens(vocabulary, head, tail)
    frame = Frame(head, tail, 0, _lead(repository, task, subwords[0], opening))
    wiring = _framed(repository, task, vocabulary, frame, reply, ends)
    wiring.settings.update(start_id=start_id)
    return wiring


def _framed(
    repository: Repository,
    task: Task,
    vocabulary: PretrainedVocabulary,
    frame: Frame,
    reply: Frame,
    ends: list[int],
) -> Wiring:
    """The tokenisers of a source and a reply in these frames. A line break ends a reply too."""
    opening, closing = frame.tokens(vocabulary)
    prompt = Prompt(frame.lead + opening[frame.held :], closing[:-1])
    end_id = reply.tokens(vocabulary).after[-1]
    ends = list(dict.fromkeys([end_id, *ends, *vocabulary.line_breaks()]))
    generation, (first, second) = read_language_model(repository), _splitters(task)
    return Wiring(
        FramedTokenizer(first, vocabulary, end_id, prompt, frame),
        FramedTokenizer(second, vocabulary, end_id, Prompt(), reply, tuple(ends)),
        dataclasses.replace(generation, stretch=_STRETCH, uncounted=sum(map(len, prompt))),
        {"end_id": end_id, "other_end_ids": ends[1:]},
    )


def _prompt_vocabulary(repository: Repository, shared: Subwords, size: int) -> PretrainedVocabulary:
    # A tag of the template, such as <think>, is no text either, though it may not be marked so.
    template = chat_template(repository) or ""
    tags = {piece for piece in shared.added if piece.startswith("<") and piece in template}
    return make_vocabulary(shared._replace(special=shared.special | tags), size, usual=False)


def _prompt_tokens(vocabulary: PretrainedVocabulary, head: str, tail: str) -> Prompt:
    """The tokens before and after the source."""
    opening, closing = Frame(head, tail).tokens(vocabulary)
    if not closing:
        raise InputError(f"the prompt needs a word or a line break of its own after {SOURCE}")
    if len(opening) > MAX_INSTRUCTION or len(closing) > MAX_PIECES // 2:
        raise InputError(
            f"the prompt has {len(opening)} tokens before the source and {len(closing)} after it, "
            f"over the limits of {MAX_INSTRUCTION} and {MAX_PIECES // 2}; shorten it"
        )
    return Prompt(opening, closing)


def _lead(
    repository: Repository, task: Task, shared: Subwords, opening: tuple[int, ...]
) -> tuple[int, ...]:
    """What the tokeniser puts before a text, unless a template or the user has written that."""
    lead = () if task.message else first_tokens(repository, shared)
    return () if opening[: len(lead)] == lead else lead


def _last_tokens(repository: Repository, shared: Subwords) -> list[int]:
    """What the tokeniser puts after any text: an end token, or nothing."""
    if not repository.has("tokenizer.json"):
        adds = repository.json("tokenizer_config.json").get("add_eos_token")
        return [shared.ids[named_tokens(repository)["eos_token"]]] if adds else []
    found = load_tokenizer(repository.json("tokenizer.json")).encode("a")
    return found.ids[len(found.ids) - found.special_tokens_mask[::-1].index(0) :]


def _ends(repository: Repository, shared: Subwords) -> list[int]:
    named = named_tokens(repository).get("eos_token")
    return read_end_ids(repository) + ([shared.ids[named]] if named in shared.ids else [])


def _tag_id(tag: str, subwords: Subwords, size: int) -> int:
    if subwords.ids[tag] >= size:
        raise ValueError(f"the tokeniser has the tag {tag}, which the weights lack")
    return subwords.ids[tag]


def _sure_tokens(vocabulary: PretrainedVocabulary, head: str, opening: tuple[int, ...]) -> int:
    """How many tokens before the source are the same for every source.

    The last ones may not be: an opening quote, for one, can merge with the source's first letter.
    """
    if head[-1:].isspace():
        return len(opening)
    sure, (_, spans) = 0, vocabulary.encode(head)
    for number, (index, span) in enumerate(zip(opening, spans, strict=False), 1):
        if vocabulary.is_special(index) or any(map(str.isspace, head[span.end - 1 :][:2])):
            sure = number
    return sure


def _around_reply(
    vocabulary: PretrainedVocabulary, task: Task, tail: str, ends: list[int]
) -> tuple[str, str]:
    """The gap before a given translation, and its end: that of a chat's turn, or a line break."""
    if task.reply:
        gap, after = task.reply
        ids = [*vocabulary.encode(vocabulary.marked(after))[0], *ends]
    else:
        goes_on = tail[-1].isascii() and not tail[-1].isspace()
        closing = vocabulary.encode(tail)[0]
        gap = " " * (goes_on and not vocabulary.is_special(closing[-1]))
        ids = [*(i for i in closing if i in ends), *ends] if MARK in tail else []
    return gap, next((vocabulary.mark(i) for i in ids if vocabulary.is_special(i)), "\n")


def _splitters(task: Task) -> list[UnicodeSplitter]:
    return [
        UnicodeSplitter(
            short_code(language), tokenized=False, lowercase=task.lowercase, marks=False
        )
        for language in task.languages
    ]
