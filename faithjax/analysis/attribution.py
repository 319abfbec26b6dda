"""Scores and word links for text."""

import dataclasses
import functools
from collections.abc import Sequence

import jax
import numpy as np

from faithjax.alignment.formats import Link
from faithjax.alignment.links import extract_links
from faithjax.alignment.symmetrize import symmetrize
from faithjax.analysis.pairs import map_pairs
from faithjax.analysis.records import describe_inputs, new_record, rounded, score_matrix
from faithjax.analysis.translation import make_pairs
from faithjax.attribution.methods import METHODS, attribute
from faithjax.errors import InputError
from faithjax.files import Json
from faithjax.translator import Translator

SYMMETRIZED = "symmetrized"

_BATCH_TOKENS = 384
_attribute = jax.jit(attribute, static_argnames=("model", "methods", "samples"))


@dataclasses.dataclass(frozen=True)
class AttributionSettings:
    """How to score and link.

    Attributes:
        methods: Names of score methods.
        samples: The number of noisy copies for the smoothed methods.
        sigma: The noise, as a share of the range of a sentence's embeddings.
        seed: Seeds the noise.
        words: What links count: `whitespace`, `auto` or `chars`.
        beam: The beam with which the model translates, if no target is given.
    """

    methods: tuple[str, ...]
    samples: int = 30
    sigma: float = 0.15
    seed: int = 0
    words: str = "whitespace"
    beam: int = 1

    def __post_init__(self) -> None:
        if unknown := [name for name in self.methods if name not in METHODS]:
            raise InputError(f"unknown method {unknown[0]!r}; choose from {', '.join(METHODS)}")
        if self.samples < 1 or not 0 <= self.sigma < np.inf or not 0 <= self.seed < 2**32:
            raise InputError(
                "samples must be above 0, sigma at least 0, the seed from 0 to 2**32 - 1"
            )


def attribute_text(
    translator: Translator,
    sources: Sequence[str],
    targets: Sequence[str] | None,
    settings: AttributionSettings,
    *,
    name: str,
) -> list[Json]:
    """One record for each source, with every method's signed scores and links."""
    pairs = make_pairs(translator, sources, targets, beam=settings.beam)
    described = {
        **describe_inputs(translator, name, sources, targets, settings.beam),
        **{key: getattr(settings, key) for key in ("seed", "samples", "sigma", "words")},
    }
    records = [
        {
            **new_record(line, pair, described, settings.words),
            "scores": {method: [] for method in settings.methods},
            "links": {method: [] for method in settings.methods},
        }
        for line, pair in enumerate(pairs, 1)
    ]
    score = functools.partial(
        _attribute,
        translator.model,
        translator.params,
        methods=settings.methods,
        key=jax.random.key(settings.seed),
        samples=settings.samples,
        sigma=settings.sigma,
    )
    for index, found in map_pairs(translator, pairs, score, tokens=_BATCH_TOKENS, label="align"):
        record = records[index]
        words = (
            [piece["words"] for piece in record[side]["pieces"]] for side in ("source", "target")
        )
        source_words, target_words = words
        for method, scores in found.items():
            shares, signed = np.asarray(scores.shares), np.asarray(scores.signed)
            links = extract_links(shares, signed, source_words, target_words)
            record["scores"][method] = score_matrix(signed, pairs[index])
            record["links"][method] = _link_entries(links)
    return records


def add_symmetrized(record: Json, reverse: Json, method: str, heuristic: str) -> None:
    """Adds the links `symmetrized`, each with the mean of its two directions' confidence."""
    forward, backward = record_links(record, method), record_links(reverse, method)
    added = {"reverse_revision": reverse["settings"]["revision"], "heuristic": heuristic}
    record["settings"] = record["settings"] | added
    record["links"][SYMMETRIZED] = _link_entries(
        {
            (i, j): (forward.get((i, j), 0) + backward.get((j, i), 0)) / 2
            for i, j in symmetrize(forward, backward, heuristic)
        }
    )


def record_links(record: Json, method: str) -> dict[Link, float]:
    """A record's links as (source word, target word), each with its confidence."""
    return {
        (link["source"], link["target"]): link["confidence"] for link in record["links"][method]
    }


def _link_entries(links: dict[Link, float]) -> list[Json]:
    return [{"source": i, "target": j, "confidence": rounded(c)} for (i, j), c in links.items()]
