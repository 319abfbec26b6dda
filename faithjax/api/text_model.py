"""A saved model at the level of text."""

import dataclasses
import functools
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import IO, Any, NamedTuple

import jax

from faithjax.alignment.aligner import Aligner
from faithjax.alignment.symmetrize import DEFAULT_HEURISTIC
from faithjax.analysis.alignment import choose_rule, score_text
from faithjax.analysis.calibration import calibrate
from faithjax.analysis.checking import check
from faithjax.analysis.competence import require_competent_models
from faithjax.analysis.context import context_text, translate_in_context
from faithjax.analysis.evaluation import evaluate_methods
from faithjax.analysis.examine import Direction, Texts, examine
from faithjax.analysis.explain import explain, explained_methods
from faithjax.analysis.focus import focus_text
from faithjax.analysis.markup import translate_markup
from faithjax.analysis.notices import warn_of_unknown
from faithjax.analysis.paragraphs import examine_paragraphs
from faithjax.analysis.passages import Questions
from faithjax.analysis.probes.scores import AttributionSettings, all_methods
from faithjax.analysis.probes.steering import Steering
from faithjax.analysis.projection import project
from faithjax.analysis.spans import GivenFocus
from faithjax.analysis.steering import steer
from faithjax.analysis.stress import stress
from faithjax.api.arguments import checked, checked_path
from faithjax.api.ids import to_ids, to_texts
from faithjax.api.whole_files import check_file, project_file
from faithjax.attribution.methods import is_supported, methods_with
from faithjax.errors import InputError
from faithjax.formats.documents import tagged_lines
from faithjax.formats.labels import given_spans
from faithjax.formats.lines import Text
from faithjax.formats.links import Link
from faithjax.formats.reference_links import ReferenceLinks
from faithjax.models.batch import Batch, with_stops
from faithjax.models.interface import Model, Params
from faithjax.options import (
    ALIGNER,
    ALL_HEADS,
    CUES,
    CalibrationOptions,
    CheckOptions,
    ContextOptions,
    Decoding,
    ErasureOptions,
    Files,
    ProjectedFiles,
    ProjectOptions,
    ScoreOptions,
    StressSettings,
    take,
    taking,
    warn_unused,
)
from faithjax.pretrained.export import export
from faithjax.pretrained.languages import short_codes
from faithjax.pretrained.loading import Request, open_model
from faithjax.report.explanation import Explanation
from faithjax.runtime.precision import keeping_precision
from faithjax.storage.files import Json, PathLike, local_path, printable
from faithjax.storage.record_parts import final_links
from faithjax.storage.translator import Translator
from faithjax.tokenization.words import word_counts

_GIVEN = "as the translation is given"


class Alignment(NamedTuple):
    """For each sentence, its (source word, target word) links counted from 0, and its record."""

    links: list[list[Link]]
    records: list[Json]


class Report(NamedTuple):
    """The totals, as the command writes them, and one record for each sentence."""

    summary: Json
    records: list[Json]


class Projection(NamedTuple):
    """Each target with the source's tags, and its record, whose `spans` say where each went."""

    targets: list[str]
    records: list[Json]


class TextModel:
    """What `load` returns. Each method takes a list of sentences and batches them itself.

    It multiplies in float32 on any device, unless it is called inside `matmul_precision`.

    >>> loaded.languages
    ('de', 'en')
    """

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

    @property
    def languages(self) -> tuple[str, str]:
        """The codes of the source and the target language."""
        return self._translator.languages

    @checked
    def batch(self, sources: Sequence[str], targets: Sequence[str] | None = None) -> Batch:
        """Text as one `Batch` for the pure functions. Without targets, it translates first.

        >>> len(loaded.batch(sources, targets).source)
        8
        """
        pairs = list(examine(self._direction(), Texts(sources, targets)))
        ids = [e.source.sentence.ids for e in pairs], [e.target.sentence.ids for e in pairs]
        return jax.device_put(with_stops(self._translator.batch(*ids), self._translator.stop_ids))

    @checked
    def encode(self, texts: Sequence[str], *, side: str = "source") -> list[list[int]]:
        """The ids that the model reads for each text, with any prompt and end token.

        >>> loaded.encode(["the dog"], side="target")[0][-1] == loaded.model.end_id
        True
        """
        return to_ids(self._translator, texts, side)

    @checked
    def decode(self, ids: Any, mask: Any = None, *, side: str = "target") -> list[str]:
        """The text of each row of ids, up to its end token. `decode(*found)` reads a search's.

        >>> loaded.decode(loaded.encode(["the dog"], side="target"))
        ['the dog']
        """
        return to_texts(self._translator, ids, mask, side)

    @checked
    def translate(
        self,
        sources: Sequence[str],
        *,
        beam: int | None = None,
        early_stopping: bool = False,
        markup: bool = False,
        skip_broken: bool = False,
        source_contexts: Sequence[str] | None = None,
        target_contexts: Sequence[str] | None = None,
    ) -> list[str]:
        """One translation for each source, and an empty one for an empty source.

        A source of several sentences is translated sentence by sentence.
        The beam is by default that of a pretrained model's generation config, and otherwise 1.
        With `early_stopping` a search ends once so many hypotheses have, though a better one may
        still be live. One warning names the translations that the length limit cut.

        `markup` keeps tags, placeholders and the characters that the model lacks. With
        `skip_broken`, a line whose markup is broken is then left empty and not refused.

        The model reads a source context before its source. It is made to start its output with the
        target context, and the result is what follows that. Without `target_contexts`, they are
        its translations of the source contexts.

        >>> len(loaded.translate(sources))
        8
        """
        options: Json = {"beam": beam, "early_stopping": early_stopping, "markup": markup}
        options |= {"source_contexts": source_contexts, "target_contexts": target_contexts}
        return list(self.translate_lazily(sources, skip_broken=skip_broken, **options))

    @checked
    def translate_lazily(
        self,
        sources: Text,
        *,
        beam: int | None = None,
        early_stopping: bool = False,
        markup: bool = False,
        skip_broken: bool = False,
        source_contexts: Text | None = None,
        target_contexts: Text | None = None,
    ) -> Iterator[str]:
        """Yields each translation, and holds only a thousand at a time.

        >>> next(loaded.translate_lazily(sources)) == loaded.translate(sources)[0]
        True
        """
        beam = Decoding(beam=self._translator.generation.beam if beam is None else beam).beam
        search: Json = {"beam": beam, "early_stopping": early_stopping}
        warn_unused(search, ["early_stopping"] * (beam == 1), "with a beam of 1")
        warn_unused(
            {"skip_broken": skip_broken}, ["skip_broken"] * (not markup), "without --markup"
        )

        if source_contexts is not None or target_contexts is not None:
            if markup:
                raise InputError("markup cannot be kept in a context; leave out one of the two")
            questions = Questions(
                sources, source_contexts=source_contexts, target_contexts=target_contexts
            )
            lines = translate_in_context(self._translator, questions, search)
        elif markup:
            lines = translate_markup(self._aligning(None), sources, search, skip_broken=skip_broken)
        else:
            paragraphs = examine_paragraphs(self._direction(), Texts(sources), (), **search)
            lines = (paragraph.text("target") for paragraph in paragraphs)
        remedy = "" if markup else "; --markup copies the characters that it lacks"
        return keeping_precision(warn_of_unknown(lines, remedy))

    @checked
    @taking(StressSettings)
    def stress(
        self,
        sources: Text,
        targets: Text | None = None,
        *,
        references: Text | None = None,
        write: Callable[[Json], object] | None = None,
        **options: Any,
    ) -> Report:
        """Measures how faithful attention is, and what harm stands beside that.

        Args:
            sources: The sentences.
            targets: The translations to examine. Without them, the model's own.
            references: Human translations, for BLEU and to tell which outputs run on.
            write: Gets each record in turn. The report then has none, and memory stays flat.

        >>> summary, records = loaded.stress(sources, targets, unseen=False)
        >>> sorted(summary["faithfulness"]["overall"])
        ['all', 'random_permute', 'uniform', 'zero_out_max']
        """
        settings, records = StressSettings(**options), list[Json]()
        warn_unused(options, ["beam"] * (targets is not None), _GIVEN)
        if all(piece.word is not None for piece in self._translator.source.encode("a").pieces):
            warn_unused(options, ["positions"], "as this model's sources hold nothing but words")
        summary = stress(
            self._translator,
            sources,
            settings,
            name=self._name,
            targets=targets,
            references=references,
            write=write or records.append,
        )
        return Report(summary, records)

    @checked
    @taking(ScoreOptions)
    def attribute(
        self,
        sources: Sequence[str],
        targets: Sequence[str] | None = None,
        *,
        methods: Sequence[str] = ("saliency",),
        contrasts: Sequence[str] | None = None,
        focus: Sequence[GivenFocus] | None = None,
        source_contrasts: Sequence[str] | None = None,
        **options: Any,
    ) -> list[Json]:
        """One record for each sentence, with every method's signed scores and links.

        Args:
            sources: The sentences.
            targets: The translations to examine. Without them, the model's own.
            methods: Any of those of `faithjax.attribute`, and `aligner`.
            contrasts: For `contrastive`, other translations. Each word in which one differs from
                the target is held against the target's, under the record's `contrasts`. With a
                focus, every method that scores log p explains its ratio to the contrast's wording.
            focus: For each sentence, a word's text or `(start, end)` in the target's characters.
                Only that span is scored, under the record's `focus`.
            source_contrasts: With a focus, other sources: how its probability changes with each,
                and which of the changed words did it.

        >>> (record,) = loaded.attribute(
        ...     ["der Hund"], ["the dog"], methods=["contrastive"], contrasts=["the cat"]
        ... )
        >>> [(pair["target"]["text"], pair["foil"]["text"]) for pair in record["contrasts"]]
        [('dog', 'cat')]
        >>> (record,) = loaded.attribute(["der Hund"], ["the dog"], focus=["dog"])
        >>> record["focus"]["start"], len(record["focus"]["word_scores"]["saliency"])
        (4, 2)
        """
        settings = _settings(methods, options, targets)
        if questions := _focused(sources, targets, contrasts, focus, source_contrasts):
            return list(focus_text(self._for(settings), questions, settings))
        return list(
            score_text(self._for(settings), sources, targets, settings, contrasts=contrasts)
        )

    def context(self, sources: Text, targets: Text | None = None, **options: Any) -> list[Json]:
        """Which output words depend on the context, and on which of its words.

        Each record's `context` has the answer. The options are those of `context_lazily`.

        >>> (record,) = loaded.context(
        ...     ["er schläft"], ["he sleeps"], source_contexts=["der Hund"], focus=["he"]
        ... )
        >>> [word["text"] for word in record["context"]["spans"][0]["source_context"]]
        ['der', 'Hund']
        """
        return list(self.context_lazily(sources, targets, **options))

    @checked
    @taking(ContextOptions, ScoreOptions)
    def context_lazily(
        self,
        sources: Text,
        targets: Text | None = None,
        *,
        source_contexts: Text | None = None,
        target_contexts: Text | None = None,
        focus: Sequence[GivenFocus] | None = None,
        contrasts: Text | None = None,
        method: str = CUES,
        **options: Any,
    ) -> Iterator[Json]:
        """Yields the records of `context`, and holds only a thousand pairs at a time.

        Args:
            sources: The sentences.
            targets: The translations to examine. Without them, the model's own, as `translate`
                makes them with these contexts.
            source_contexts: What stands before each source.
            target_contexts: What stands before each target.
            focus: As for `attribute`. Without it, the words that the context moves most.
            contrasts: Other translations. Where one differs at a span, its wording is the foil.
                Otherwise that is what the model would say without the context.
            method: Any that scores the earlier output too.

        >>> next(loaded.context_lazily(sources, targets, source_contexts=sources))["line"]
        1
        """
        warn_unused(options, [*ContextOptions.described()] * all(focus or [None]), "with a focus")
        finding = take(ContextOptions, options)
        if method not in (methods := methods_with("target_prefix")):
            raise InputError(f"the method of `context` is one of {', '.join(methods)}")
        settings = _settings([method], options | {"target_prefix": True}, targets)
        asked: Json = {"source_contexts": source_contexts, "target_contexts": target_contexts}
        questions = Questions(sources, targets, contrasts=contrasts, focus=focus, **asked)
        return keeping_precision(context_text(self._for(settings), questions, settings, finding))

    def align(self, sources: Text, targets: Text | None = None, **options: Any) -> Alignment:
        """The links and the record of each pair. The options are those of `align_lazily`.

        >>> links, records = loaded.align(sources, targets, method="attention")
        >>> len(links[0]) >= len(targets[0].split())
        True
        """
        found = list(self.align_lazily(sources, targets, **options))
        return Alignment([links for links, _ in found], [record for _, record in found])

    @checked
    @taking(ScoreOptions)
    def align_lazily(
        self,
        sources: Text,
        targets: Text | None = None,
        *,
        method: str = ALIGNER,
        contrasts: Text | None = None,
        focus: Sequence[GivenFocus] | None = None,
        source_contrasts: Text | None = None,
        reverse_model: "TextModel | PathLike | None" = None,
        reverse_aligner: Aligner | PathLike | None = None,
        heuristic: str | None = None,
        force: bool = False,
        **options: Any,
    ) -> Iterator[tuple[list[Link], Json]]:
        """Yields each pair's links and record, and holds only a thousand pairs at a time.

        Args:
            sources: The sentences: anything with a length that can be iterated repeatedly.
            targets: The translations to align. Without them, the model's own.
            method: `aligner`, or any method of `faithjax.attribute`.
            contrasts: As for `attribute`.
            focus: Likewise. Only its words are linked.
            source_contrasts: Likewise.
            reverse_model: A model that translates the other way, to symmetrise with.
            reverse_aligner: Its calibration.
            heuristic: How to symmetrise, in place of the `symmetrize` command's default.
            force: Go on even if a model seems unable to translate the text.

        >>> [record["line"] for _, record in loaded.align_lazily(sources, targets)][:3]
        [1, 2, 3]
        """
        settings = _settings([method], options, targets)
        reverse_model = _as_model("reverse_model", reverse_model)
        if not reverse_model:
            warn_unused({"heuristic": heuristic}, ["heuristic"], "without --reverse_model")
        reverse = self._reverse(settings, reverse_model, reverse_aligner)
        direction = self._for(settings)
        if not force:
            require_competent_models(direction, reverse, Texts(sources, targets))
        if questions := _focused(sources, targets, contrasts, focus, source_contrasts):
            if reverse:
                raise InputError("a focus is of one model's output; leave out the reverse model")
            records = focus_text(direction, questions, settings)
            return keeping_precision((final_links(record), record) for record in records)
        records = score_text(
            direction,
            sources,
            targets,
            settings,
            contrasts=contrasts,
            reverse=reverse,
            heuristic=DEFAULT_HEURISTIC if heuristic is None else heuristic,
            by_sentence=method == ALIGNER,
        )
        return keeping_precision((final_links(record), record) for record in records)

    @checked
    @taking(CalibrationOptions, ReferenceLinks)
    def calibrate(self, sources: Text, targets: Text, **options: Any) -> Aligner:
        """Finds out how best to align with this model. The result is the `aligner` of `align`.

        It also takes reference links, as `evaluate` does. Without any it calibrates by agreement.

        >>> loaded.calibrate(sources, targets, signals=["heads", "spelling"]).signals
        ('heads', 'spelling')
        """
        settings, links = take(CalibrationOptions, options), ReferenceLinks(**options)
        Texts(sources, targets)  # It refuses unequal numbers of lines.
        gold = links.for_text(word_counts(sources, targets, settings.words)) if links else None
        return calibrate(self._direction(swap=settings.swap), sources, targets, gold, settings)

    @checked
    @taking(CheckOptions)
    def check(self, sources: Text, targets: Text | None = None, **options: Any) -> list[Json]:
        """One record for each pair, whose `check` has its scores, flags and marked words.

        Args:
            sources: The sentences.
            targets: Any system's or person's translations. Without them, the model's own.

        >>> (record,) = loaded.check(["der Hund"], ["the big dog"])
        >>> [len(record["check"][key]) for key in ("omitted", "hallucinated")]
        [2, 3]
        """
        return list(self.check_lazily(sources, targets, **options))

    @checked
    @taking(CheckOptions)
    def check_lazily(
        self, sources: Text, targets: Text | None = None, **options: Any
    ) -> Iterator[Json]:
        """Yields the records of `check`, and holds only a thousand pairs at a time.

        >>> 0 <= next(loaded.check_lazily(sources, targets))["check"]["omission"] <= 1
        True
        """
        settings = CheckOptions(**options)
        warn_unused(options, ["beam"] * (targets is not None), "as the translation is given")
        direction = self._aligning(settings.aligner, swap=settings.swap)
        return keeping_precision(check(direction, Texts(sources, targets), settings))

    @checked
    @taking(CheckOptions, Files)
    def check_file(
        self,
        source: PathLike,
        target: PathLike | None = None,
        *,
        kept: PathLike | None = None,
        write: Callable[[Json], object] | None = None,
        **options: Any,
    ) -> int:
        """What the `check` command does, in flat memory. It gives the number of flagged lines.

        Args:
            source: Lines, a table, TMX or XLIFF.
            target: The translations, unless the source holds them.
            kept: A path for the source's file without the flagged pairs.
            write: Gets each record in turn, with its `id` if the file names its pairs.

        >>> _ = (folder / "pairs.csv").write_text("id,de,en\\n7,der Hund,\\n")
        >>> loaded.check_file(folder / "pairs.csv", kept=folder / "kept.csv")
        1
        >>> (folder / "kept.csv").read_text()
        'id,de,en\\n'
        """
        files, order = take(Files, options), -1 if options.get("swap") else 1
        checking = functools.partial(self.check_lazily, **options)
        return check_file(checking, (source, target), self.languages[::order], files, kept, write)

    @checked
    @taking(ProjectOptions)
    def project(
        self,
        sources: Text,
        targets: Text,
        *,
        spans: Sequence[Sequence[Any]] | None = None,
        **options: Any,
    ) -> Projection:
        """Puts the inline tags of each source into its target, or finds the places of spans.

        Args:
            sources: The sentences, with XML, HTML or XLIFF tags.
            targets: Their translations, without tags.
            spans: In place of tags, each sentence's `(start, end, label)` in characters.

        >>> loaded.project(["<b>der Hund</b><br/>"], ["the dog"]).targets
        ['<b>the dog</b><br/>']
        >>> _, (record,) = loaded.project(["der Hund"], ["the dog"], spans=[[(0, 8, "ANIMAL")]])
        >>> record["spans"][0]["target"]
        [0, 7]
        """
        settings = ProjectOptions(**options)
        Texts(sources, targets)  # It refuses unequal numbers of lines.
        if spans is None:
            document = tagged_lines(sources, targets)
        else:
            document = given_spans(sources, targets, spans)
        found = list(
            project(self._aligning(settings.aligner, swap=settings.swap), document, settings)
        )
        return Projection([target for target, _ in found], [record for _, record in found])

    @checked
    @taking(ProjectOptions, ProjectedFiles)
    def project_file(
        self,
        source: PathLike,
        target: PathLike | None = None,
        *,
        output: PathLike | IO[bytes],
        write: Callable[[Json], object] | None = None,
        **options: Any,
    ) -> None:
        """What the `project` command does, in flat memory.

        Args:
            source: Tagged lines, CoNLL, JSON Lines of spans, TMX or XLIFF.
            target: The translations, unless the source holds them.
            output: A path, which gets the whole result or none, or a file open for bytes.
            write: Gets each record in turn.

        >>> _ = (folder / "pairs").write_text("<i>der Hund</i> ||| the dog\\n")
        >>> loaded.project_file(folder / "pairs", output=folder / "tagged")
        >>> (folder / "tagged").read_text()
        '<i>the dog</i>\\n'
        """
        files, settings = take(ProjectedFiles, options), ProjectOptions(**options)
        languages = self._translator.languages[:: -1 if settings.swap else 1]
        direction = self._aligning(settings.aligner, swap=settings.swap)
        projecting = functools.partial(project, direction, options=settings)
        project_file(projecting, (source, target), languages, files, output, write)

    @checked
    @taking(ErasureOptions, ScoreOptions, ReferenceLinks)
    def evaluate(
        self,
        sources: Text,
        targets: Text | None = None,
        *,
        methods: Sequence[str] | None = None,
        reverse_model: "TextModel | PathLike | None" = None,
        reverse_aligner: Aligner | PathLike | None = None,
        write: Callable[[Json], object] | None = None,
        **options: Any,
    ) -> Report:
        """Compares score methods by erasure and, given reference links, by AER.

        Args:
            sources: The sentences.
            targets: The translations to examine. Without them, the model's own.
            methods: By default all that work on the model.
            reverse_model: A model that translates the other way. It adds the AER of that direction
                and of each way to symmetrise.
            reverse_aligner: Its calibration.
            write: As for `stress`.
            options: Those below, and the files of reference links: `gold`,
                `gold_base` and `swap_gold` as for `aer`, or a statistical aligner's `forward` and
                `backward`, and their `encoding`.

        >>> summary, _ = loaded.evaluate(sources, targets, methods=["attention"])
        >>> list(summary["erasure"])
        ['attention', 'random']
        """
        warn_unused(
            options, ["top"] * (options.get("erasure_tokens") == 0), "with nothing to erase"
        )
        erasing, links = take(ErasureOptions, options), take(ReferenceLinks, options)
        reverse_model = _as_model("reverse_model", reverse_model)
        if methods is None:
            models = [loaded.model for loaded in (self, reverse_model) if loaded]
            methods = [n for n in all_methods() if all(is_supported(m, n) for m in models)]
        settings, records = _settings(methods, options, targets, seeded=True), list[Json]()
        reverse = self._reverse(settings, reverse_model, reverse_aligner)
        if not links:
            reason = "as it only adds an AER, and there are no links"
            warn_unused({"reverse_model": reverse}, ["reverse_model"], reason)
        summary = evaluate_methods(
            self._for(settings),
            Texts(sources, targets),
            settings,
            erasing=erasing,
            reference=links,
            reverse=reverse if links else None,
            write=write or records.append,
        )
        return Report(summary, records)

    @checked
    def steer(
        self,
        text: str,
        edits: Mapping[Any, Any] | None = None,
        *,
        hide: Mapping[Any, Any] | None = None,
        translation: str | None = None,
        heads: str = ALL_HEADS,
        words: str = ScoreOptions.words,
    ) -> Json:
        """The record of a translation that is decoded on from edits of attention.

        A word is named by its number from 0, or by its text where that is unique.

        Args:
            text: The sentence.
            edits: For an output word, the source word to look at, as in `{1: 4}`, or the weights of
                several, as in `{1: {"man": 0.7, "dog": 0.3}}`.
            hide: For an output word, a source word that it may not look at, or a list of them.
            translation: The one to start from. Without it, the model's own.
            heads: Those to edit, as for `stress`.
            words: What counts as a word, as for `align`.

        >>> record = loaded.steer("der Hund", {"dog": "der"}, translation="the dog")
        >>> record["target"]["text"][:3], len(record["steering"]["edits"][0]["likeliest"])
        ('the', 5)
        """
        texts = Texts([text], None if translation is None else [translation])
        settings = ScoreOptions(heads=heads, words=words)
        probe = Steering(self._translator, edits, hide, settings.heads or ALL_HEADS)
        return steer(self._direction(), texts, probe, settings.words)

    @checked
    @taking(ScoreOptions)
    def explain(
        self,
        text: str,
        translation: str | None = None,
        *,
        methods: Sequence[str] | None = None,
        gold: str | None = None,
        contrast: str | None = None,
        focus: GivenFocus = None,
        source_contrast: str | None = None,
        other: "TextModel | PathLike | None" = None,
        k: int = StressSettings.k,
        steer: Mapping[Any, Any] | None = None,
        hide: Mapping[Any, Any] | None = None,
        pointing: bool = True,
        **options: Any,
    ) -> Explanation:
        """One sentence's scores and stress tests, to look at in a notebook, a page or a terminal.

        Args:
            text: The sentence.
            translation: The one to examine. Without it, each model's own.
            methods: Any of those of `attribute`. Attention is always among them. By default also
                `saliency`, `smoothgrad` and `occlusion`, and `posterior` for a pointer.
            gold: Human links to overlay, counted from 0, such as `0-0 1-2 2p1`.
            contrast: Another translation, to ask why each word that differs was preferred.
            focus: A word's text, or `(start, end)` in the translation's characters. That span alone
                is explained, with no maps and no tests. A long input gets `attention` and
                `saliency` by default.
            source_contrast: With a focus, another source, as for `attribute`.
            other: A second model, to show beside this one.
            k: As for `stress`. The `heads` are also those that the tests perturb and edits move.
            steer: The `edits` of the method `steer`, whose outcome is shown too.
            hide: As for that method.
            pointing: Point each output word at each source word, so that the page can steer.

        >>> found = loaded.explain("der Hund", "the dog", methods=["attention"])
        >>> print(found.text().splitlines()[2])
        the dog
        """
        targets, contrasts, others = (
            None if given is None else [given] for given in (translation, contrast, source_contrast)
        )
        questions = _focused([text], targets, contrasts, None if focus is None else [focus], others)
        asked = {"k": k, "gold": gold, "steer": steer, "hide": hide, "pointing": pointing}
        texts = questions or Texts([text], targets, contrasts=contrasts)
        return self._explain(texts, methods, other, asked, options)

    @checked
    @taking(ScoreOptions)
    def explain_all(
        self,
        sources: Text,
        targets: Text | None = None,
        *,
        methods: Sequence[str] | None = None,
        contrasts: Text | None = None,
        focus: Sequence[GivenFocus] | None = None,
        source_contrasts: Text | None = None,
        other: "TextModel | PathLike | None" = None,
        k: int = StressSettings.k,
        pointing: bool = True,
        **options: Any,
    ) -> Explanation:
        """`explain` for several sentences, which share their batches and their page.

        >>> found = loaded.explain_all(sources[:2], targets[:2], methods=[], pointing=False)
        >>> [len(records) for records in found.records.values()]
        [2]
        """
        questions = _focused(sources, targets, contrasts, focus, source_contrasts)
        texts = questions or Texts(sources, targets, contrasts=contrasts)
        return self._explain(texts, methods, other, {"k": k, "pointing": pointing}, options)

    @checked
    def export(self, folder: PathLike) -> None:
        """Writes a model that began as a Hugging Face one to a new folder, for `transformers`.

        >>> finetuned.export(folder / "exported")
        >>> (folder / "exported/model.safetensors").is_file()
        True
        """
        export(self._translator, local_path(folder))

    def _explain(
        self,
        texts: Texts,
        methods: Sequence[str] | None,
        other: "TextModel | PathLike | None",
        asked: Json,
        options: Json,
    ) -> Explanation:
        if options.get("swap"):
            raise InputError("`explain` needs the text in the language that the model reads")
        models = [self, *filter(None, [_as_model("other", other)])]
        methods = explained_methods([model._translator for model in models], texts, methods)
        settings, records = _settings(methods, options, texts.targets, seeded=True), {}
        for model in models:
            name = f"{model._name} (2)" if model._name in records else model._name
            records[name] = explain(model._for(settings), texts, settings, **asked)
        return Explanation(records)

    def _direction(self, *, swap: bool = False) -> Direction:
        return Direction(self._translator, self._name, swap=bool(swap))

    def _aligning(self, aligner: Aligner | PathLike | None, *, swap: bool = False) -> Direction:
        given = aligner if isinstance(aligner, Aligner | None) else Aligner.load(aligner)
        rule = choose_rule(self._translator, self._name, given)
        return Direction(self._translator, self._name, rule, bool(swap))

    def _for(self, settings: AttributionSettings) -> Direction:
        direction, given = self._direction(swap=settings.swap), settings.aligner
        if ALIGNER not in settings.methods:
            return direction
        loaded = given if isinstance(given, Aligner | None) else Aligner.load(given)
        rule = choose_rule(self._translator, self._name, loaded, settings.threshold)
        return direction._replace(rule=rule)

    def _reverse(
        self,
        settings: AttributionSettings,
        model: "TextModel | None",
        aligner: Aligner | PathLike | None,
    ) -> Direction | None:
        if not model:
            warn_unused(
                {"reverse_aligner": aligner}, ["reverse_aligner"], "without --reverse_model"
            )
            return None
        if short_codes(model.languages) != short_codes(self.languages[::-1]):
            raise InputError(
                f"the reverse model must translate {'-'.join(self.languages[::-1])}, "
                f"not {'-'.join(model.languages)}"
            )
        return model._for(dataclasses.replace(settings, aligner=aligner))


def _focused(
    sources: Text,
    targets: Text | None,
    contrasts: Text | None,
    focus: Sequence[GivenFocus] | None,
    source_contrasts: Text | None,
) -> Questions | None:
    if focus is None:
        if source_contrasts is not None:
            raise InputError("a source contrast is about one span, so give a focus too")
        return None
    return Questions(
        sources, targets, contrasts=contrasts, focus=focus, source_contrasts=source_contrasts
    )


def _as_model(name: str, given: TextModel | PathLike | None) -> TextModel | None:
    """A second model may be given by its path, and is then loaded with the default options."""
    if isinstance(given, TextModel | None):
        return given
    path = os.fspath(checked_path(name, given))
    return TextModel(open_model(Request(path)), printable(path))


def _settings(
    methods: Sequence[str], options: dict[str, Any], targets: Text | None, *, seeded: bool = False
) -> AttributionSettings:
    """The settings of the score methods, with a warning for each option that none of them uses.

    `seeded` says that the caller draws random numbers too, so `seed` matters with any method.
    """
    settings = AttributionSettings(methods, **options)
    warn_unused(options, ["beam"] * (targets is not None), _GIVEN)
    for name in options:
        readers = [] if seeded and name == "seed" else methods_with(name)
        if readers and not settings.methods_with(name):
            warn_unused(options, [name], f"without a method that reads it ({', '.join(readers)})")
    return settings
