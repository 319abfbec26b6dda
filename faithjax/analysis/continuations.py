"""Decodes on from a forced target prefix, perhaps under edited attention."""

import functools
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from faithjax.analysis.batches import Job, map_ids
from faithjax.analysis.copying import with_copies
from faithjax.analysis.example import Side
from faithjax.decoding.generation import Generation
from faithjax.faithfulness.resumed_search import resumed_search
from faithjax.faithfulness.steered_search import Steered, steered_search
from faithjax.models.batch import Batch
from faithjax.models.edited import Edit, Edited, EditedParams
from faithjax.models.interface import Heads, Model, Params, end_ids, points
from faithjax.models.turned import TILE
from faithjax.numerics.chunking import is_large
from faithjax.storage.translator import Translator
from faithjax.tokenization.tokenizer import Sentence
from faithjax.tokenization.words import space_characters

_BATCH_TOKENS, _PASSES = 1536, 2
_ROOM = 10
"""At least this many tokens may follow the prefix, even beyond the usual length limit."""


class Change(NamedTuple):
    """The edit of one step's attention: a row of each array of `Edit`."""

    given: Float[np.ndarray, " source"]
    kept: Float[np.ndarray, " source"]


class Start(NamedTuple):
    """The forced prefix, the edits by step, and the rank of the next token (0 is the best)."""

    ids: list[int]
    changes: Mapping[int, Change]
    rank: int = 0


class Continuation(NamedTuple):
    """A whole translation, unpadded."""

    sentence: Sentence
    edited: Bool[np.ndarray, " target"]
    log_probs: Float[np.ndarray, " target"]
    attention: Float[np.ndarray, "target source"]


class Wording(NamedTuple):
    """A decoded word and its probability."""

    text: str
    probability: float


def continue_from(
    translator: Translator,
    source: Side,
    starts: Sequence[Start],
    heads: Heads = None,
    *,
    along: Sequence[int] = (),
    word_only: bool = False,
) -> list[Continuation]:
    """Completes each prefix. An edit of the first free step lasts until that word ends.

    The prefixes may branch off a translation `along`, which a large model then reads only once.
    The steps before the branch may then have 0 as their attention and log-probability. With
    `word_only`, decoding stops once `word_at` can read the word that ends the prefix.
    """

    def shared(start: Start) -> int:
        unedited = start.ids[: min([len(along) - 1, *start.changes])]
        return next((t for t, i in enumerate(unedited) if i != along[t]), len(unedited))

    def by_step(start: Start, part: str) -> np.ndarray:
        rows = np.zeros((len(start.ids) + 1, len(source)), np.float32)
        for step, change in start.changes.items():
            rows[step] = getattr(change, part)
        return rows

    extras: Any = {
        p: ("target source", [by_step(start, p) for start in starts]) for p in Change._fields
    }
    extras["rank"] = "target", [np.array([start.rank], np.int32) for start in starts]
    # A pointer needs every step's attention, to spell the words that it copies.
    if along and is_large(translator.params) and not points(translator.model):
        extras["shared"] = "target", [np.array([shared(start)], np.int32) for start in starts]
    goes_on = ~_word_starts(translator) | (not word_only)
    traced = {"heads": heads, "continuing": continuing(translator), "goes_on": goes_on}
    static = {"generation": translator.generation}
    job = Job("steer", _search, static, traced, _BATCH_TOKENS, _PASSES, TILE)
    sources, targets = [source.sentence.ids] * len(starts), [[*start.ids, 0] for start in starts]
    found = dict(map_ids(translator, job, sources, targets, extras))
    return [
        Continuation(
            with_copies(
                translator, source.sentence, result.tokens[result.mask].tolist(), result.attention
            ),
            result.edited[result.mask],
            result.log_probs[result.mask],
            result.attention[result.mask, : len(source)],
        )
        for _, result in sorted(found.items())
    ]


def word_at(translator: Translator, found: Continuation, first: int) -> Wording:
    """The word around position `first`, with the probability of its subwords from there on."""
    texts = [piece.span.text for piece in found.sentence.pieces]
    ids, target = np.array(found.sentence.ids), translator.target
    # Among subwords, the unknown token stands for characters inside a word.
    unknown = (ids == target.unknown_id) & [not target.vocabulary.piece(i)[1] for i in ids.tolist()]
    goes_on, start, end = continuing(translator)[ids] | unknown, first, first + 1
    while start > 0 and goes_on[start] and (unknown[start - 1] or _is_letters(texts[start - 1])):
        start -= 1
    while end < len(texts) and goes_on[end]:
        end += 1
    # A piece that only starts a word may stand before a mark, or before a special token.
    text = "".join(texts[start:end]) or next(filter(None, texts[first:]), "")
    return Wording(text, math.exp(found.log_probs[first:end].sum()))


def continuing(translator: Translator) -> Bool[np.ndarray, " vocabulary"]:
    """Marks the subwords that continue a word. In a script without spaces, none does."""
    if continuing not in translator.shapes:
        vocabulary = translator.target.vocabulary
        pieces = map(vocabulary.piece, range(len(vocabulary)))
        marks = np.array([not starts and _is_letters(text) for text, starts in pieces])
        marks &= ~np.isin(
            range(len(marks)), [*end_ids(translator.model), translator.target.unknown_id]
        )
        translator.shapes[continuing] = marks
    return translator.shapes[continuing]


def _word_starts(translator: Translator) -> Bool[np.ndarray, " vocabulary"]:
    if _word_starts not in translator.shapes:
        vocabulary = translator.target.vocabulary
        pieces = map(vocabulary.piece, range(len(vocabulary)))
        translator.shapes[_word_starts] = np.array([starts for _, starts in pieces], bool)
    return translator.shapes[_word_starts]


def _is_letters(text: str) -> bool:
    return any(map(str.isalnum, text)) and (
        text.isascii() or space_characters(f"a{text}") == f"a{text}"
    )


def _search(
    model: Model,
    params: Params,
    batch: Batch,
    *,
    generation: Generation,
    heads: Heads,
    continuing: Bool[Array, " vocabulary"],
    goes_on: Bool[Array, " vocabulary"],
    given: Float[Array, "batch target source"],
    kept: Float[Array, "batch target source"],
    rank: Int[Array, "batch target"],
    shared: Int[Array, "batch target"] | None = None,
) -> Steered:
    edit = Edit(jnp.maximum(given, 0), jnp.maximum(kept, 0), batch.perturbable)
    lengths = batch.target_mask.sum(axis=1) - 1
    search: Callable[..., Steered] = functools.partial(
        steered_search, Edited(model, one_source=True)
    )
    if shared is not None:
        search = functools.partial(resumed_search, model, shared=jnp.maximum(shared[:, 0], 0))
    return search(
        EditedParams(params, edit, heads, continuing),
        batch.source,
        batch.source_mask,
        start=batch.target,
        start_length=lengths,
        rank=jnp.maximum(rank[:, 0], 0),
        max_length=max(
            generation.usual_limit(batch.source.shape[1]), batch.target.shape[1] + _ROOM
        ),
        limits=jnp.maximum(generation.usual_limit(batch.source_mask.sum(axis=1)), lengths + _ROOM),
        adjust=functools.partial(generation.adjust, model.end_id),
        goes_on=goes_on,
    )
