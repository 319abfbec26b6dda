"""A saved model at the level of text."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple, Unpack

import jax

from faithjax.alignment.aligner import Aligner, FixedRule
from faithjax.alignment.formats import Link
from faithjax.alignment.symmetrize import DEFAULT_HEURISTIC
from faithjax.analysis.alignment import final_links, score_text
from faithjax.analysis.attribution import ALIGNER, ALL_METHODS, AttributionSettings
from faithjax.analysis.calibration import SENTENCES, calibrate
from faithjax.analysis.direction import Direction, choose_rule
from faithjax.analysis.evaluation import ErasureSettings, Evaluation, evaluate_methods
from faithjax.analysis.explanation import METHODS, explain
from faithjax.analysis.pairs import check_counts, pair_ids
from faithjax.analysis.stress import StressReport, StressSettings, stress
from faithjax.analysis.translation import make_pairs, translate
from faithjax.api.options import EvaluationOptions, ReferenceOptions, ScoreOptions
from faithjax.batch import Batch
from faithjax.errors import InputError
from faithjax.files import Json, PathLike
from faithjax.models.interface import Model, Params
from faithjax.pretrained.export import export
from faithjax.pretrained.languages import short_codes
from faithjax.report.explanation import Explanation
from faithjax.text.reading import Text
from faithjax.text.reference_links import ReferenceLinks
from faithjax.text.words import word_counts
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
        return jax.device_put(self._translator.batch(*pair_ids(pairs)))

    def translate(
        self, sources: Sequence[str], *, beam: int | None = None, early_stopping: bool = False
    ) -> list[str]:
        """One translation for each source, and an empty one for an empty source.

        The beam is by default that of a pretrained model's generation config, and otherwise 1.
        With `early_stopping` a search ends once so many hypotheses have, though a better one may
        still be live.
        """
        return list(self.translate_lazily(sources, beam=beam, early_stopping=early_stopping))

    def translate_lazily(
        self, sources: Text, *, beam: int | None = None, early_stopping: bool = False
    ) -> Iterator[str]:
        """Yields each translation, and holds only a thousand at a time."""
        _check_lists(sources)
        beam = self._translator.generation.beam if beam is None else beam
        return translate(self._translator, sources, beam, early_stopping=early_stopping)

    def stress(
        self,
        sources: Text,
        targets: Text | None = None,
        *,
        references: Text | None = None,
        beam: int = 1,
        k: int = 10,
        renormalize: bool = True,
        unseen: bool = True,
        heads: str = "all",
        by_head: bool = False,
        positions: str = "words",
        sentences: int = 0,
        seed: int = 0,
        write: Callable[[Json], object] | None = None,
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
            sentences: If above 0, only the first so many are tested. BLEU is still that of all.
            seed: Seeds the random tests and the confidence intervals.
            write: Gets each record in turn. The report then has none, and memory stays flat.
        """
        _check_lists(sources, targets, references)
        settings = StressSettings(
            k, renormalize, beam, seed, unseen, heads, by_head, positions, sentences
        )
        records: list[Json] = []
        summary = stress(
            self._translator,
            sources,
            settings,
            name=self._name,
            targets=targets,
            references=references,
            write=write or records.append,
        )
        return StressReport(summary, records)

    def attribute(
        self,
        sources: Sequence[str],
        targets: Sequence[str] | None = None,
        *,
        methods: Sequence[str] = ("saliency",),
        contrasts: Sequence[str] | None = None,
        **options: Unpack[ScoreOptions],
    ) -> list[Json]:
        """One record for each sentence, with every method's signed scores and links.

        Args:
            sources: The sentences.
            targets: The translations to examine. Without them, the model's own.
            methods: Any of those of `faithjax.attribute`, and `aligner`.
            contrasts: For `contrastive`, other translations. Wherever one parts from the target,
                its piece is the foil.
            options: Those of `ScoreOptions`.
        """
        _check_lists(sources, targets, methods, contrasts)
        settings, direction, _ = self._prepare(methods, options)
        return list(score_text(direction, sources, targets, settings, contrasts=contrasts))

    def align(self, sources: Text, targets: Text | None = None, **options: Any) -> Alignment:
        """The links and the record of each pair. The options are those of `align_lazily`."""
        found = list(self.align_lazily(sources, targets, **options))
        return Alignment([links for links, _ in found], [record for _, record in found])

    def align_lazily(
        self,
        sources: Text,
        targets: Text | None = None,
        *,
        method: str = ALIGNER,
        contrasts: Text | None = None,
        reverse_model: "TextModel | None" = None,
        reverse_aligner: Aligner | PathLike | None = None,
        heuristic: str = DEFAULT_HEURISTIC,
        **options: Unpack[ScoreOptions],
    ) -> Iterator[tuple[list[Link], Json]]:
        """Yields each pair's links and record, and holds only a thousand pairs at a time.

        Args:
            sources: The sentences: anything with a length that can be iterated repeatedly.
            targets: The translations to align. Without them, the model's own.
            method: `aligner`, or any method of `faithjax.attribute`.
            contrasts: As for `attribute`.
            reverse_model: A model that translates the other way, to symmetrise with.
            reverse_aligner: Its calibration.
            heuristic: How to symmetrise.
            options: Those of `ScoreOptions`.
        """
        _check_lists(sources, targets, contrasts)
        settings, own, reverse = self._prepare([method], options, reverse_model, reverse_aligner)
        records = score_text(
            own,
            sources,
            targets,
            settings,
            contrasts=contrasts,
            reverse=reverse,
            heuristic=heuristic,
        )
        return ((final_links(record), record) for record in records)

    def calibrate(
        self,
        sources: Sequence[str],
        targets: Sequence[str],
        *,
        sentences: int = SENTENCES,
        signals: Sequence[str] | None = None,
        words: str = "whitespace",
        swap: bool = False,
        **reference: Unpack[ReferenceOptions],
    ) -> Aligner:
        """Finds out how best to align with this model. The result is the `aligner` of `align`.

        Args:
            sources: The sentences.
            targets: Their translations.
            sentences: Only the first so many pairs are used.
            signals: What to weigh: any of `heads`, `spelling` and the score methods.
            words: What the links count, as in `ScoreOptions`.
            swap: The model translates from the targets' language into the sources'.
            reference: Those of `ReferenceOptions`. Without links it calibrates by agreement.
        """
        _check_lists(sources, targets, signals)
        check_counts(sources, targets=targets)
        links = ReferenceLinks(**reference)
        gold = links.for_text(word_counts(sources, targets, words)) if links else None
        direction = Direction(self._translator, self._name, FixedRule(), swap)
        return calibrate(
            direction, sources, targets, gold, signals=signals, sentences=sentences, words=words
        )

    def evaluate(
        self,
        sources: Sequence[str],
        targets: Sequence[str] | None = None,
        *,
        methods: Sequence[str] | None = None,
        erasure_tokens: int = 4,
        top: float = 0.2,
        reverse_model: "TextModel | None" = None,
        reverse_aligner: Aligner | PathLike | None = None,
        **options: Unpack[EvaluationOptions],
    ) -> Evaluation:
        """Compares score methods by erasure and, given reference links, by AER.

        Args:
            sources: The sentences.
            targets: The translations to examine. Without them, the model's own.
            methods: By default all.
            erasure_tokens: How many target pieces of each sentence to test by erasure.
            top: The share of the source words that are erased, or kept.
            reverse_model: A model that translates the other way. It adds the AER of that direction
                and of each way to symmetrise.
            reverse_aligner: Its calibration.
            options: Those of `ScoreOptions` and `ReferenceOptions`.
        """
        _check_lists(sources, targets, methods)
        scoring: dict[str, Any] = dict(options)
        files = {
            key: scoring.pop(key) for key in ReferenceOptions.__annotations__ if key in options
        }
        erasing, reference = ErasureSettings(erasure_tokens, top), ReferenceLinks(**files)
        methods = ALL_METHODS if methods is None else methods
        settings, own, reverse = self._prepare(methods, scoring, reverse_model, reverse_aligner)
        return evaluate_methods(own, sources, targets, settings, erasing, reference, reverse)

    def explain(
        self,
        text: str,
        translation: str | None = None,
        *,
        methods: Sequence[str] = METHODS,
        gold: str | None = None,
        other: "TextModel | None" = None,
        k: int = 10,
        **options: Unpack[ScoreOptions],
    ) -> Explanation:
        """One sentence's scores and stress tests, to look at in a notebook, a page or a terminal.

        Args:
            text: The sentence.
            translation: The one to examine. Without it, each model's own.
            methods: Any of those of `attribute`. Attention is always among them.
            gold: Human links to overlay, counted from 0, such as `0-0 1-2 2p1`.
            other: A second model, to show beside this one.
            k: The number of shuffles that `random_permute` tries.
            options: Those of `ScoreOptions`. The `heads` are also those that the tests perturb.
        """
        _check_lists(methods)
        if not (isinstance(text, str) and isinstance(translation, str | None)):
            raise InputError("`explain` takes one sentence, not a list")
        if options.get("swap"):
            raise InputError("`explain` needs the text in the language that the model reads")
        records = {}
        for model in filter(None, (self, other)):
            scoring, direction, _ = model._prepare(["attention", *methods], options)
            heads = scoring.heads or "all"
            testing = StressSettings(k, seed=scoring.seed, unseen=False, heads=heads)
            name = f"{model._name} (2)" if model._name in records else model._name
            links = [gold] if gold else []
            records[name] = [explain(direction, text, translation, scoring, testing, links)]
        return Explanation(records)

    def export(self, folder: PathLike) -> None:
        """Writes a model that began as a Hugging Face one to a new folder, for `transformers`."""
        export(self._translator, Path(folder).expanduser())

    @property
    def languages(self) -> tuple[str, str]:
        """The codes of the source and the target language."""
        return self._translator.languages

    def _prepare(
        self,
        methods: Sequence[str],
        options: Mapping[str, Any],
        reverse: "TextModel | None" = None,
        reverse_aligner: Aligner | PathLike | None = None,
    ) -> tuple[AttributionSettings, Direction, Direction | None]:
        rest = dict(options)
        swap, aligner, threshold = (rest.pop(key, None) for key in ("swap", "aligner", "threshold"))
        settings = AttributionSettings(tuple(dict.fromkeys(methods)), **rest)
        if ALIGNER not in methods and (aligner or reverse_aligner or threshold is not None):
            raise InputError(f"a calibration and a threshold are only for the method `{ALIGNER}`")
        if reverse and short_codes(reverse.languages) != short_codes(self.languages[::-1]):
            raise InputError(
                f"the reverse model must translate {'-'.join(self.languages[::-1])}, "
                f"not {'-'.join(reverse.languages)}"
            )

        def direction(model: TextModel, given: Aligner | PathLike | None) -> Direction:
            own = Direction(model._translator, model._name, FixedRule(), bool(swap))
            if ALIGNER not in methods:
                return own
            loaded = given if isinstance(given, Aligner | None) else Aligner.load(given)
            return own._replace(rule=choose_rule(own.translator, own.name, loaded, threshold))

        own = direction(self, aligner)
        return settings, own, direction(reverse, reverse_aligner) if reverse else None


def _check_lists(*lists: Text | None) -> None:
    for value in lists:
        if isinstance(value, str):
            raise InputError(f"expected a list of strings, not one string: write [{value[:30]!r}]")
