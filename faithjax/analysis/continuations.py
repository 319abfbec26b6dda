"""Decodes on from a forced target prefix, perhaps under edited attention."""

import functools
import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from faithjax.analysis.batches import Job, Weights, can_loop, for_search, map_ids
from faithjax.analysis.copying import with_copies
from faithjax.analysis.example import Side
from faithjax.decoding.generation import Generation
from faithjax.faithfulness.steered_search import Branches, Edits, Steered, steered_search
from faithjax.models.batch import Batch
from faithjax.models.interface import Heads, Model, Params, end_ids, shortcut
from faithjax.models.turned import TILE
from faithjax.numerics.chunking import is_large, scale
from faithjax.storage.translator import Translator, remembered
from faithjax.tokenization.tokenizer import Sentence
from faithjax.tokenization.words import space_characters

_FEWEST_BRANCHES, _MOST_BRANCHES, _FLOATS = 8, 256, 2**20
"""A search has room for so many branches, fewer if their maps of attention would be large."""

_EDITS = 64
"""A search has room for a multiple of so many edits, so that calls share their compiled program."""

_MANY_BRANCHES = 96
"""Beyond so many, twice the rows gain more than they lose by standing empty at the end."""

_ROOM = 10
"""At least this many tokens may follow the prefix, even beyond the usual length limit."""


class Change(NamedTuple):
    """The edit of one step's attention: a row of each array of `Edits`."""

    given: Float[np.ndarray, " source"]
    kept: Float[np.ndarray, " source"]


class Start(NamedTuple):
    """The forced prefix, the edits by step, and the rank of the next token (0 is the best).

    With `word_only`, decoding stops once `word_at` can read the word that ends the prefix.
    """

    ids: list[int]
    changes: Mapping[int, Change]
    rank: int = 0
    word_only: bool = False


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
    along: list[int],
    starts: Sequence[Start],
    heads: Heads = None,
) -> list[Continuation]:
    """Completes each prefix. An edit of the first free step lasts until that word ends.

    The prefixes branch off the translation `along`, and are no longer.
    """
    side = 2 ** (max(len(source), len(along)) - 1).bit_length()
    size = min(max(_FLOATS // side**2, _FEWEST_BRANCHES), _MOST_BRANCHES)
    parts = [starts[first : first + size] for first in range(0, len(starts), size)]
    changes = {id(change): change for start in starts for change in start.changes.values()}
    numbers = {key: number for number, key in enumerate(changes)}
    given, kept = np.zeros((2, (len(changes) // _EDITS + 1) * _EDITS, len(source)), np.float32)
    for number, change in enumerate(changes.values()):
        given[number], kept[number] = change

    tokens, edits = np.full((2, len(parts), size, len(along)), -1, np.int32)
    ranks, word_only = np.full((2, len(parts), size), -1, np.int32)
    for index, start in enumerate(starts):
        place = divmod(index, size)
        tokens[place][: len(start.ids)] = start.ids
        ranks[place], word_only[place] = start.rank, start.word_only
        edits[place][list(start.changes)] = [numbers[id(each)] for each in start.changes.values()]

    extras: Any = {
        "start": ("branch target", tokens),
        "edit": ("branch target", edits),
        "rank": ("branch", ranks),
        "word_only": ("branch", word_only),
        "given": ("edit source", [given] * len(parts)),
        "kept": ("edit source", [kept] * len(parts)),
    }
    traced = {"heads": heads, **_marks(translator)}
    are_many = min(len(starts), size) > _MANY_BRANCHES
    tiles = 1 + are_many if is_large(translator.params) else 4
    weights = _in_loops if are_many and can_loop(translator) else for_search
    rows = min(TILE * scale() * tiles, size)
    static = {"generation": translator.generation, "rows": rows, "weights": weights}
    job = Job("steer", _search, static, traced, 1, 1, weights=weights, heavy=are_many)
    sources, targets = ([ids] * len(parts) for ids in (source.sentence.ids, along))
    found = dict(map_ids(translator, job, sources, targets, extras))

    def continuation(part: int, branch: int) -> Continuation:
        mask = found[part].mask[branch]
        ids, _, edited, log_probs, attention = (steps[branch, mask] for steps in found[part])
        sentence = with_copies(translator, source.sentence, ids.tolist(), attention)
        return Continuation(sentence, edited, log_probs, attention[:, : len(source)])

    return [continuation(*divmod(index, size)) for index in range(len(starts))]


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
    return _marks(translator)["continuing"]


@remembered
def _marks(translator: Translator) -> dict[str, Bool[np.ndarray, " vocabulary"]]:
    vocabulary = translator.target.vocabulary
    pieces = [vocabulary.piece(index) for index in range(len(vocabulary))]
    goes_on = np.array([not starts and _is_letters(text) for text, starts in pieces])
    ends = np.isin(range(len(pieces)), [*end_ids(translator.model), translator.target.unknown_id])
    return {
        "continuing": goes_on & ~ends,
        "word_starts": np.array([starts for _, starts in pieces], bool),
    }


def _is_letters(text: str) -> bool:
    return any(map(str.isalnum, text)) and (
        text.isascii() or space_characters(f"a{text}") == f"a{text}"
    )


def _in_loops(model: Model, params: Params) -> Params:
    """The `weights` of many branches. Their rows gain nothing from copies of turned kernels."""
    return shortcut(model, "in_loops")(params, ragged=False)


def _search(
    model: Model,
    params: Params,
    batch: Batch,
    *,
    generation: Generation,
    rows: int,
    weights: Weights,
    start: Int[Array, "batch branch target"],
    edit: Int[Array, "batch branch target"],
    rank: Int[Array, "batch branch"],
    word_only: Int[Array, "batch branch"],
    given: Float[Array, "batch edits source"],
    kept: Float[Array, "batch edits source"],
    **options: Any,
) -> Steered:
    """One search for each row of the batch."""
    params = weights(model, params)
    usual = generation.usual_limit(batch.source.shape[1])

    def search(inputs: tuple[Batch, Branches, Edits]) -> Steered:
        pair, branches, edits = inputs
        lengths = jnp.sum(branches.start >= 0, axis=1)
        return steered_search(
            model,
            params,
            pair.source[None],
            pair.source_mask[None],
            trunk=jnp.where(pair.target_mask, pair.target, -1),
            branches=branches,
            edits=edits,
            rows=rows,
            max_length=max(usual, batch.target.shape[1] + _ROOM),
            limits=jnp.maximum(generation.usual_limit(pair.source_mask.sum()), lengths + _ROOM),
            adjust=functools.partial(generation.for_ranking.adjust, model.end_id),
            **options,
        )

    edits = Edits(jnp.maximum(given, 0), jnp.maximum(kept, 0), batch.perturbable)
    return jax.lax.map(search, (batch, Branches(start, edit, rank, word_only > 0), edits))
