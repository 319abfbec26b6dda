"""Translating text."""

import functools
import math
from collections.abc import Sequence

import numpy as np
from jaxtyping import Array, Int

from faithjax.analysis.batches import Job, can_loop, for_search, has_run, map_ids
from faithjax.analysis.copying import written
from faithjax.analysis.pairs import MAX_PIECES, Pair, encode_lines, with_room
from faithjax.decoding.beam import beam_search
from faithjax.decoding.generation import Generation
from faithjax.decoding.greedy import greedy_search
from faithjax.decoding.search import Decoded
from faithjax.models.batch import Batch
from faithjax.models.interface import Model, Params, end_ids, shortcut
from faithjax.models.turned import FEW_ROWS, TILE
from faithjax.numerics import chunking
from faithjax.runtime.instructions import multiplies_bfloat16
from faithjax.storage.translator import Translator
from faithjax.tokenization.tokenizer import Sentence

_BATCH_TOKENS = 1536
_PASSES = 2
"""A position costs about twice as much in decoding as under teacher forcing."""

_SEATED_TOKENS, _QUEUED_TOKENS = 4096, 16384
"""A CPU decodes at most so many positions at once, out of a batch of so many."""

_QUICK_MODEL = 64_000_000
"""With so many parameters, such a batch takes some ten seconds."""

_ATTENTION_SHARE = 0.2
"""In seats, padding costs only attention, which is about this share of the work."""

_LOOPED_TOKENS = 8192
"""From a call of so many source tokens and hypotheses on, a search compiles its `in_loops` form."""

_TURNS = 1.3
"""The fewest sentences of a batch for each seat. With fewer, seats would stand empty for long."""


def make_pairs(
    translator: Translator,
    sources: Sequence[str],
    targets: Sequence[str] | None = None,
    *,
    beam: int = 1,
    early_stopping: bool = False,
    first: int = 1,
) -> list[Pair]:
    """Pairs each source with the given translation, or else with the model's own.

    `first` is the number of the first line, for messages.
    """
    sentences = encode_lines(translator, "source", sources, "the source", first)
    sentences = with_room(translator, sentences, None, first)
    if targets is None:
        translations = translate_sentences(translator, sentences, beam, early_stopping)
    else:
        translations = encode_lines(translator, "target", targets, "the target", first)
        sentences = with_room(translator, sentences, translations, first)
    return list(map(Pair, sentences, translations))


def translate_sentences(
    translator: Translator, sentences: Sequence[Sentence], beam: int, early_stopping: bool
) -> list[Sentence]:
    outputs = search_ids(translator, [sentence.ids for sentence in sentences], beam, early_stopping)
    return written(translator, sentences, outputs)


def is_cut(translator: Translator, output: Sentence) -> bool:
    """Whether the length limit ended one of the model's own translations."""
    ids, rules = output.ids, translator.generation
    forced = rules.force_end and len(ids) == rules.max_length
    return bool(ids) and (forced or ids[-1] not in end_ids(translator.model))


def search_ids(
    translator: Translator,
    sources: list[list[int]],
    beam: int = 1,
    early_stopping: bool = False,
    starts: Sequence[list[int]] = (),
) -> list[list[int]]:
    """Decodes up to the usual length limit, and then only the cut outputs up to `max_length`.

    A pretrained model's `max_length` is usually far higher, and a cache of that size is slow.
    Each output begins with its entry of `starts`.
    """
    outputs = _search_all(translator, sources, starts, beam, early_stopping, in_full=False)
    cut = [
        ids
        if 0 < len(output) < translator.generation.max_length
        and output[-1] != translator.model.end_id
        else []
        for ids, output in zip(sources, outputs, strict=True)
    ]
    longer = _search_all(translator, cut, starts, beam, early_stopping, in_full=True)
    return [second or first for first, second in zip(outputs, longer, strict=True)]


def _search_all(
    translator: Translator,
    sources: list[list[int]],
    starts: Sequence[list[int]],
    beam: int,
    early_stopping: bool,
    *,
    in_full: bool,
) -> list[list[int]]:
    outputs: list[list[int]] = [[] for _ in sources]
    # A small model's greedy search would gain less than the longer program takes to compile.
    queues = chunking.scale() == 1 and (beam > 1 or chunking.is_large(translator.params))
    static = {
        "queues": queues,
        "beam": beam,
        "generation": translator.generation,
        "early_stopping": early_stopping,
        "in_full": in_full,
        "looped": False,
    }
    tokens = _queued_tokens(translator.params) if queues else _BATCH_TOKENS
    tokens //= beam * (8 if in_full else 1)
    passes = _PASSES * beam * (_ATTENTION_SHARE if queues else 1)
    weights = for_search if len(sources) * beam > 1 else None
    job = Job("translate", _search, static, {}, tokens, passes, dealt=queues, weights=weights)
    looped = job._replace(static={**static, "looped": True}, heavy=True)
    are_many = beam * sum(map(len, sources)) >= _LOOPED_TOKENS
    if can_loop(translator) and (are_many or has_run(translator, looped)):
        job = looped
    targets, extras = None, {}
    if any(starts):  # As targets, they size the batches. None may be empty.
        targets = [[*start, translator.model.end_id] for start in starts]
        extras["starts"] = "target", [np.array(start, np.int32) for start in starts]
    for index, found in map_ids(translator, job, sources, targets, extras):
        outputs[index] = found.tokens[found.mask].tolist()
    return outputs


def _search(
    model: Model,
    params: Params,
    batch: Batch,
    beam: int,
    generation: Generation,
    early_stopping: bool,
    in_full: bool,
    queues: bool,
    looped: bool,
    starts: Int[Array, "batch target"] | None = None,
) -> Decoded:
    # What a source has beyond the limit of a sentence is context.
    usual = generation.usual_limit(min(batch.source.shape[1], MAX_PIECES + generation.uncounted))
    limits = generation.usual_limit(batch.source_mask.sum(axis=1))
    if starts is not None:
        usual, limits = usual + starts.shape[1], limits + (starts >= 0).sum(axis=1)
    wide = functools.partial(
        beam_search,
        beam=beam,
        length_penalty=generation.length_penalty,
        early_stopping=early_stopping,
    )
    rules = generation if beam > 1 else generation.for_ranking
    screened = queues and generation.repetition_penalty == 1 and multiplies_bfloat16()
    return (wide if beam > 1 else functools.partial(greedy_search, screened=screened))(
        model,
        shortcut(model, "in_loops")(params) if looped else params,
        batch.source,
        batch.source_mask,
        max_length=generation.max_length if in_full else min(usual, generation.max_length or usual),
        limits=None if in_full else limits,
        starts=starts,
        adjust=functools.partial(rules.adjust, model.end_id) if rules.has_rules else None,
        at_once=_seats(len(batch.source), batch.source.shape[1], beam) if queues else None,
    )


def _queued_tokens(params: Params) -> int:
    """Fewer for a larger model, since progress and an interrupt both wait for a batch to end."""
    share = min(1, _QUICK_MODEL / chunking.parameter_count(params))
    return max(_SEATED_TOKENS, int(share * _QUEUED_TOKENS))


def _seats(sentences: int, length: int, beam: int) -> int:
    """The sentences to decode at once, if possible in whole tiles of rows, which is quickest."""
    most = min(max(TILE, sentences * beam / _TURNS), FEW_ROWS, max(1, _SEATED_TOKENS // length))
    seats, in_tiles = max(1, 2 ** int(math.log2(most)) // beam), TILE // math.gcd(TILE, beam)
    return seats // in_tiles * in_tiles or seats
