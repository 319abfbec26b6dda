"""A saved model at the level of text. The commands call the same methods."""

import dataclasses
import os
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import NamedTuple

from faithjax.alignment.aer import alignment_error_rate
from faithjax.alignment.formats import Link, format_links, parse_gold
from faithjax.alignment.symmetrize import DEFAULT_HEURISTIC, HEURISTICS
from faithjax.analysis.attribution import (
    SYMMETRIZED,
    AttributionSettings,
    add_symmetrized,
    attribute_text,
    record_links,
)
from faithjax.analysis.stress import StressReport, StressSettings, stress
from faithjax.analysis.translation import make_pairs
from faithjax.batch import Batch
from faithjax.errors import InputError
from faithjax.files import Json, PathLike
from faithjax.models.interface import Model, Params
from faithjax.pretrained.export import export
from faithjax.pretrained.loading import Request, open_model
from faithjax.text.reading import read_lines, same_length
from faithjax.translator import Translator


class Alignment(NamedTuple):
    """For each sentence, its (source word, target word) links counted from 0, and its record."""

    links: list[list[Link]]
    records: list[Json]


class TextModel:
    """What `load` returns. Each method takes a list of sentences and batches them itself."""

    def __init__(self, translator: Translator, name: str) -> None:
        self._translator = translator
        self._name = name

    @property
    def model(self) -> Model:
        """The architecture, for the pure functions."""
        return self._translator.model

    @property
    def params(self) -> Params:
        """Its parameters."""
        return self._translator.params

    def batch(self, sources: Sequence[str], targets: Sequence[str] | None = None) -> Batch:
        """Text as one `Batch` for the pure functions. Without targets, it translates first."""
        _check_lists(sources, targets)
        pairs = make_pairs(self._translator, sources, targets)
        return self._translator.batch([p.source.ids for p in pairs], [p.target.ids for p in pairs])

    def translate(self, sources: Sequence[str], *, beam: int | None = None) -> list[str]:
        """One translation for each source, and an empty one for an empty source.

        The beam is by default that of a pretrained model's generation config, and otherwise 1.
        """
        _check_lists(sources)
        beam = self._translator.generation.beam if beam is None else beam
        return [pair.target.text for pair in make_pairs(self._translator, sources, beam=beam)]

    def stress(
        self,
        sources: Sequence[str],
        targets: Sequence[str] | None = None,
        *,
        references: Sequence[str] | None = None,
        beam: int = 1,
        k: int = 10,
        renormalize: bool = True,
        unseen: bool = True,
        heads: str = "all",
        by_head: bool = False,
        positions: str = "words",
        seed: int = 0,
    ) -> StressReport:
        """Measures how faithful attention is.

        Args:
            sources: The sentences.
            targets: The translations to examine. Without them, the model's own.
            references: Human translations, used only for BLEU.
            beam: The beam with which the model translates.
            k: The number of shuffles that `random_permute` tries.
            renormalize: Whether `zero_out_max` renormalises the remaining weights.
            unseen: Whether to add the four checks that training never sees.
            heads: The heads to perturb: `all`, or layers and heads such as `"0,2.1"`.
            by_head: Whether to add the map of what perturbing each head alone does.
            positions: `words`, or `all` to perturb a prefix and the end token too.
            seed: Seeds the random tests and the confidence intervals.
        """
        _check_lists(sources, targets, references)
        settings = StressSettings(k, renormalize, beam, seed, unseen, heads, by_head, positions)
        return stress(
            self._translator,
            sources,
            settings,
            name=self._name,
            targets=targets,
            references=references,
        )

    def attribute(
        self,
        sources: Sequence[str],
        targets: Sequence[str] | None = None,
        *,
        methods: Sequence[str] = ("saliency",),
        beam: int = 1,
        samples: int = 30,
        sigma: float = 0.15,
        words: str = "whitespace",
        seed: int = 0,
    ) -> list[Json]:
        """One record for each sentence, with every method's signed scores and links.

        Args:
            sources: The sentences.
            targets: The translations to examine. Without them, the model's own.
            methods: `attention`, `smoothed_attention`, `li`, `li_smoothgrad`, `saliency` or
                `smoothgrad`.
            beam: The beam with which the model translates.
            samples: The number of noisy copies for the smoothed methods.
            sigma: The noise, as a share of the range of a sentence's embeddings.
            words: What links count: `whitespace`, `auto` or `chars`.
            seed: Seeds the noise.
        """
        _check_lists(sources, targets, methods)
        settings = AttributionSettings(tuple(methods), samples, sigma, seed, words, beam)
        return self._attribute(sources, targets, settings)

    def align(
        self,
        sources: Sequence[str],
        targets: Sequence[str] | None = None,
        *,
        method: str = "smoothgrad",
        reverse_model: "TextModel | None" = None,
        heuristic: str = DEFAULT_HEURISTIC,
        beam: int = 1,
        samples: int = 30,
        sigma: float = 0.15,
        words: str = "whitespace",
        seed: int = 0,
    ) -> Alignment:
        """Word links by one method. The options are those of `attribute`.

        With a `reverse_model`, which translates the other way, `heuristic` combines both
        directions.
        """
        if heuristic not in HEURISTICS:
            raise InputError(
                f"unknown heuristic {heuristic!r}; choose from {', '.join(HEURISTICS)}"
            )
        if reverse_model and reverse_model.languages != self.languages[::-1]:
            raise InputError(
                f"the reverse model must translate {'-'.join(self.languages[::-1])}, "
                f"not {'-'.join(reverse_model.languages)}"
            )
        _check_lists(sources, targets)
        settings = AttributionSettings((method,), samples, sigma, seed, words, beam)
        records = self._attribute(sources, targets, settings)
        if reverse_model:
            translations = [record["target"]["text"] for record in records]
            backward = reverse_model._attribute(translations, sources, settings)
            for record, reverse in zip(records, backward, strict=True):
                add_symmetrized(record, reverse, method, heuristic)
        name = SYMMETRIZED if reverse_model else method
        return Alignment([list(record_links(record, name)) for record in records], records)

    def export(self, folder: PathLike) -> None:
        """Writes a model that began as a Hugging Face one to a new folder, for `transformers`."""
        export(self._translator, Path(folder).expanduser())

    def _attribute(
        self, sources: Sequence[str], targets: Sequence[str] | None, settings: AttributionSettings
    ) -> list[Json]:
        return attribute_text(self._translator, sources, targets, settings, name=self._name)

    @property
    def languages(self) -> tuple[str, str]:
        """The codes of the source and the target language."""
        return self._translator.languages


def load(
    model: PathLike,
    *,
    languages: str | None = None,
    revision: str | None = None,
    prefix: str | None = None,
    function_words: PathLike | None = None,
    tags: PathLike | None = None,
    encoding: str = "utf-8",
) -> TextModel:
    """Opens a model.

    Args:
        model: A folder such as `WORKDIR/models/all`, a Hugging Face folder, or a hub name.
        languages: What a multilingual model is to translate, such as `en-fr`.
        revision: A hub model's branch, tag or commit.
        prefix: The text before each source, for a pretrained model that does not list its own.
        function_words: A file of target-language function words, in place of the model's.
        tags: A file of tagged target-language words, in place of the model's.
        encoding: The encoding of those two files.
    """
    translator = open_model(Request(os.fspath(model), languages, revision, prefix))
    classes = translator.word_classes.with_files(function_words, tags, encoding)
    return TextModel(dataclasses.replace(translator, word_classes=classes), str(model))


def aer(
    links: Sequence[Collection[Link]],
    gold: PathLike,
    *,
    gold_base: int | None = None,
    swap_gold: bool = False,
) -> dict[str, float]:
    """The `aer`, `precision` and `recall` of each sentence's links, from 0 to 1.

    Args:
        links: (source word, target word) pairs counted from 0, as `TextModel.align` gives them.
        gold: A file with a line for each sentence: `i-j` is a sure link and `ipj` a possible one.
        gold_base: What its links count from, 0 or 1. Needed unless one of them names word 0.
        swap_gold: Its links have the target word first.
    """
    sides = [("the list of links", list(map(format_links, links))), (str(gold), read_lines(gold))]
    _, lines = same_length(sides)
    reference = parse_gold(lines, str(gold), base=gold_base, swap=swap_gold)
    return alignment_error_rate(links[: len(reference)], reference)


def _check_lists(*lists: Sequence[str] | None) -> None:
    for value in lists:
        if isinstance(value, str):
            raise InputError(f"expected a list of strings, not one string: write [{value[:30]!r}]")
