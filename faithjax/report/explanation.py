"""Records as a page, a figure, or text for a terminal."""

import functools
import html
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from faithjax.errors import InputError
from faithjax.report import answers, figures, terminal, views
from faithjax.report.figures import Figure
from faithjax.report.lettering import set_title
from faithjax.report.page import pack_sentences, render
from faithjax.report.page_view import opening
from faithjax.storage.files import Json, PathLike, local_path, staged

PAGE_KINDS = ("html", "htm")


def file_kind(path: Path) -> str:
    if (kind := path.suffix.lower().removeprefix(".")) not in (*PAGE_KINDS, *figures.FIGURE_KINDS):
        raise InputError(
            f"an explanation is saved as .html, .svg, .pdf or .png, not as {path.name}"
        )
    return kind


class Explanation:
    """What `explain` returns. It shows itself in a notebook, and `print` gives it as text.

    Attributes:
        records: The records of each model, by its name.
    """

    def __init__(self, records: Mapping[str, Sequence[Json]]) -> None:
        self.records = {label: list(group) for label, group in records.items()}
        if not any(views.has_scores(record) for group in records.values() for record in group):
            raise InputError("there is nothing to explain, as no record has scores")

    def html(self) -> str:
        """The explorer, as one page that needs no other file.

        >>> loaded.explain("der Hund", "the dog", methods=[]).html()[:15]
        '<!doctype html>'
        """
        several = max(map(len, self.records.values())) > 1
        names = views.short_names(self.records)
        records = {names[label]: group for label, group in self.records.items()}
        data = pack_sentences(records, 3 if several else 5)
        firsts = {names[label]: record for label, record in self._firsts().items()}
        return render("explain.html.jinja", data | {"opening": opening(firsts)})

    def text(self, *, color: bool = False, every: bool = False) -> str:
        """Each output word of the first sentence, with its mark and its strongest source words.

        With `every`, those of all sentences. A record with a focus or a context shows its spans.

        >>> loaded.explain("der Hund", "the dog", methods=[]).text().splitlines()[1:3]
        ['der Hund', 'the dog']
        """
        shown = self._scored() if every else [*self._firsts().items()]
        shown.sort(key=lambda entry: entry[1]["line"])
        records, has_lines = [r for _, r in shown], shown[0][1]["line"] < shown[-1][1]["line"]
        parts = [
            terminal.describe(label + f", line {record['line']}" * has_lines, record, color=color)
            for label, record in shown
        ]
        parts += [terminal.legend()] * any(record.get("tokens") for record in records)
        parts += [terminal.origin_legend()] * any(any(views.word_origins(r)) for r in records)
        parts += [answers.CUE_NOTE] * any(r.get("context", {}).get("spans") for r in records)
        return "\n\n".join(parts + [views.UNKNOWN_NOTE] * any(map(views.has_unknown, records)))

    def save(self, path: PathLike, *, by: str = "words", scale: str | float = "row") -> None:
        """Writes the page, or for `.svg`, `.pdf` and `.png` the first sentence's heatmaps.

        `by` and `scale` are for those, as in `plot_scores`.

        >>> loaded.explain("der Hund", "the dog", methods=[]).save(folder / "dog.html")
        """
        path = local_path(path)
        kind = file_kind(path)
        content = (
            self.html().encode(errors="replace")
            if kind in PAGE_KINDS
            else self._figure(by, scale).render(kind)
        )
        with staged(path) as draft:
            draft.write_bytes(content)

    def __str__(self) -> str:
        return self.text()

    def _repr_html_(self) -> str:
        """A sandboxed iframe keeps the page's scripts and styles apart from the notebook's."""
        style = "width: 100%; height: 900px; border: 0; resize: vertical"
        return (
            f'<iframe title="faithjax explanation" sandbox="allow-scripts allow-downloads" '
            f'style="{style}" srcdoc="{html.escape(self.html())}"></iframe>'
        )

    def _scored(self) -> list[tuple[str, Json]]:
        return [
            (label, record)
            for label, group in self.records.items()
            for record in group
            if views.has_scores(record)
        ]

    def _firsts(self) -> dict[str, Json]:
        """The records of the first line that has scores."""
        scored = self._scored()
        return {label: record for label, record in scored if record["line"] == scored[0][1]["line"]}

    def _figure(self, by: str, scale: str | float) -> Figure:
        def draw(label: str, method: str, ax: Any) -> None:
            figures.plot_scores(ax, firsts[label], method, by=by, scale=scale)
            set_title(ax, f"{names[label]}\n{method}")

        firsts, names = self._firsts(), views.short_names(self.records)
        if all(map(answers.is_question, firsts.values())):
            return figures.answer_figure({names[label]: r for label, r in firsts.items()})
        shown = [
            (label, method, views.grid(record, method, by))
            for label, record in firsts.items()
            for method, rows in record["scores"].items()
            if any(rows)
        ]
        sources = [grid.sources for *_, grid in shown]
        targets = [grid.targets for *_, grid in shown]
        width, height = _inches(sources, targets), _inches(targets, sources)
        panels = [functools.partial(draw, label, method) for label, method, _ in shown]
        return Figure("", panels, (2 + width, 1.3 + height), -(-len(panels) // len(firsts)))


def _inches(cells: Sequence[Sequence[str]], labels: Sequence[Sequence[str]]) -> float:
    """The length along one axis that fits the largest heatmap and its longest label."""
    return 0.22 * max(6, *map(len, cells)) + 0.1 * max(
        len(text) for texts in labels for text in texts
    )
