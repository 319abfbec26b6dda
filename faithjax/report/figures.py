"""Plots on a matplotlib axis."""

import functools
import io
import math
import textwrap
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from jaxtyping import Float

from faithjax.analysis.totals import GROUPS
from faithjax.errors import InputError
from faithjax.report import answers, meanings, views
from faithjax.report.lettering import lettering, set_title
from faithjax.storage.files import Json

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.image import AxesImage

_COLORS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000")
"""Okabe and Ito's palette, for colour-blind readers."""

_MARKERS = "osD^v<"
_MOST_BARS = 20
_NO_DATE: dict[str, Any] = {"svg": {"Date": None}, "pdf": {"CreationDate": None}, "png": {}}
FIGURE_KINDS = tuple(_NO_DATE)


class Figure(NamedTuple):
    """Each of the `panels` draws on one matplotlib axis. `size` is one panel's, in inches."""

    caption: str
    panels: Sequence[Callable[[Any], object]]
    size: tuple[float, float] = (4.6, 3.4)
    columns: int = 2

    def render(self, kind: str) -> bytes:
        """The same figure always gives the same bytes."""
        import matplotlib.figure

        columns = min(self.columns, len(self.panels))
        rows = -(-len(self.panels) // columns)
        inches = self.size[0] * columns, self.size[1] * rows
        # A fixed salt keeps the ids in an SVG stable. Publishers refuse Type 3 fonts, so use 42.
        with matplotlib.rc_context({"svg.hashsalt": "faithjax", "pdf.fonttype": 42}):
            figure = matplotlib.figure.Figure(inches, layout="compressed")
            for number, draw in enumerate(self.panels, 1):
                draw(figure.add_subplot(rows, columns, number))
            saving: Json = {"dpi": 200, "bbox_inches": "tight", "metadata": _NO_DATE[kind]}
            figure.savefig(found := io.BytesIO(), format=kind, **saving)
        return found.getvalue()


def plot_scores(
    ax: "Axes",
    record: Json,
    method: str = "attention",
    *,
    by: str = "words",
    scale: str | float = "row",
    colorbar: bool = True,
) -> "AxesImage":
    """A record's heatmap. Blue is above 0 and orange below, and a dot is a sure gold link.

    On attention, each output has its mark from the stress tests, and one that fails is grey.

    Args:
        ax: Where to draw.
        record: One that has the method's scores.
        method: Its name.
        by: `words` or `pieces`.
        scale: `row` divides each row by its largest score. `all` puts the scores themselves on one
            scale, and a number does so up to that score, for several maps to share.
        colorbar: Whether to draw one. The image that is returned serves for one of your own.

    >>> (record,) = loaded.attribute(sources[:1], targets[:1], methods=["attention"])
    >>> faithjax.plot_scores(ax, record, "attention", scale=1).get_clim()
    (0.0, 1.0)
    """
    grid = views.grid(record, method, by)
    scores, top = _scaled(grid.scores, scale)
    is_signed = bool((scores < 0).any())
    look: Json = {"vmin": -top if is_signed else 0, "vmax": top, "interpolation": "none"}
    image = ax.imshow(scores, _ramp(views.BLUE, views.ORANGE if is_signed else None), **look)
    marks = grid.marks if method == "attention" else [views.UNTESTED] * len(grid.marks)
    if views.FAILED in marks:
        failed = np.where(np.array(marks)[:, None] == views.FAILED, scores, np.nan)
        ax.imshow(failed, _ramp(views.GREY, views.GREY if is_signed else None), **look)
    if grid.gold:
        columns, rows = zip(*grid.gold, strict=True)
        ax.scatter(columns, rows, s=14, color="black", edgecolors="white")

    marked = [f"{text} {mark}".strip() for text, mark in zip(grid.targets, marks, strict=True)]
    font = lettering([*grid.sources, *marked])
    ax.set_xticks(
        range(len(grid.sources)), [*map(font.shown, grid.sources)], rotation=90, **font.style
    )
    ax.set_yticks(range(len(marked)), [*map(font.shown, marked)], **font.style)
    unknown = f" ({views.UNKNOWN} unknown)" * views.has_unknown(record)
    tested = f"\n{views.PASSED} faithful, {views.FAILED} not (grey)" * any(marks)
    ax.set(xlabel=f"Source {by}{unknown}", ylabel=f"Output {by}{tested}")
    if colorbar:
        unit = "Share of the row's largest" if scale == "row" else meanings.unit(method)
        bar = ax.figure.colorbar(image, ax=ax)
        bar.set_label(textwrap.fill(unit, 26))
        bar.ax.ticklabel_format(axis="y", scilimits=(-2, 4), useMathText=False)
    set_title(ax, method)
    return image


def answer_figure(records: Mapping[str, Json]) -> Figure:
    """For each span and method of these records, bars for its strongest words in reading order."""

    def draw(title: str, reading: answers.Reading, ax: "Axes") -> None:
        kept = {id(word) for word in reading.strongest(_MOST_BARS)}
        words = [(p, word) for p in reading.parts for word in p.words if id(word) in kept]
        scores = [word["score"] for _, word in words]
        inks = [np.divide(views.BLUE if score > 0 else views.ORANGE, 255) for score in scores]
        ax.barh(range(len(words)), scores, color=inks or None)
        labels = [f"{answers.PARTS[part.name]}: {word['text']}" for part, word in words]
        font = lettering(labels)
        ax.set_yticks(range(len(words)), [*map(font.shown, labels)], **font.style)
        ax.set(xlabel=textwrap.fill(reading.unit, 40), ylim=(len(words) - 0.3, -0.7))
        set_title(ax, title)

    panels = [
        functools.partial(draw, f"{name}\n{reading.method}: “{answer.span['text']}”", reading)
        for name, record in records.items()
        for answer in answers.answers(record)
        for reading in answer.readings
    ]
    if not panels:
        raise InputError("there is nothing to draw, as no word of this line depends on the context")
    return Figure("", panels, (5, 4.6))


def _scaled(
    scores: Float[np.ndarray, "target source"], scale: str | float
) -> tuple[Float[np.ndarray, "target source"], float]:
    """What to draw, and the value that gets the full colour."""
    if scale == "row":
        return scores / np.maximum(np.abs(scores).max(axis=1, keepdims=True), 1e-30), 1.0
    if scale == "all":
        return scores, float(np.abs(scores).max()) or 1.0
    if isinstance(scale, str | None) or not 0 < scale < math.inf:
        raise InputError(f"the scale is `row`, `all` or a number above 0, not {scale!r:.40}")
    return scores, float(scale)


def _ramp(above: Sequence[int], below: Sequence[int] | None) -> Any:
    from matplotlib.colors import LinearSegmentedColormap

    inks = [ink for ink in (below, (255, 255, 255), above) if ink]
    return LinearSegmentedColormap.from_list("faithjax", np.array(inks) / 255, N=255)


def plot_faithfulness(ax: "Axes", runs: Mapping[str, Json], test: str = "all") -> None:
    """The share of tokens that pass, with 95% intervals. `runs` holds summaries of `stress`.

    >>> faithjax.plot_faithfulness(ax, runs, "uniform")
    """
    width = 0.8 / len(runs)
    bars = []
    for number, run in enumerate(runs.values()):
        groups = [(n, group) for n, group in enumerate(GROUPS) if run["faithfulness"][group]]
        shares = 100 * np.array([run["faithfulness"][group][test] for _, group in groups])
        bounds = [run["intervals"]["faithfulness"][group][test] for _, group in groups]
        errors = np.abs(100 * np.reshape(bounds, (-1, 2)).T - shares)
        places = [n - 0.4 + width * (number + 0.5) for n, _ in groups]
        hatch = "//" * (number // len(_COLORS))
        bars.append(ax.bar(places, shares, width, yerr=errors, color=_color(number), hatch=hatch))
    ax.set_xticks(range(len(GROUPS)), GROUPS)
    ax.set(ylabel="Tokens that pass, %", ylim=(0, 100))
    _legend(ax, bars, runs)


def plot_checkpoints(ax: "Axes", runs: Mapping[str, Json], measure: str = "overall") -> None:
    """Validation over fine-tuning, with the selected step starred (Moradi et al., Figure 3).

    `runs` is that of results.json, and `measure` is `bleu`, `overall`, `content` or `function`.

    >>> faithjax.plot_checkpoints(ax, runs, "bleu")
    """
    if measure not in ("bleu", *GROUPS):
        raise InputError(f"unknown measure {measure!r}; choose from bleu, {', '.join(GROUPS)}")
    lines = []
    for number, run in enumerate(runs.values()):
        values = {
            entry["step"]: entry["bleu"]
            if measure == "bleu"
            else 100 * entry["faithfulness"][measure].get("all", np.nan)
            for entry in run["training"]["checkpoints"]
        }
        color, chosen = _color(number), run["training"]["selected_step"]
        marker = _MARKERS[number % len(_MARKERS)]
        lines += ax.plot([*values], [*values.values()], color=color, marker=marker, markersize=4)
        ax.scatter(chosen, values[chosen], 220, color, marker="*", edgecolors="black", zorder=3)
    label = "Validation BLEU" if measure == "bleu" else f"Pass all tests, {measure}, %"
    ax.set(xlabel="Step of fine-tuning (★ selected)", ylabel=label)
    ax.margins(0.08)
    _legend(ax, lines, runs)


def plot_head_map(ax: "Axes", summary: Json, test: str = "zero_out_max") -> None:
    """The percent of tokens that change when each head alone is perturbed.

    >>> summary, _ = loaded.stress(sources, targets, unseen=False, by_head=True)
    >>> faithjax.plot_head_map(ax, summary)
    """
    if test not in summary.get("by_head", {}):
        raise InputError(f"the summary has no head map of {test!r}; run `stress` with --by_head")
    shares = 100 * np.array(summary["by_head"][test]["changed"])
    top = max(shares.max(), 1)
    ax.imshow(shares, cmap="Blues", vmin=0, vmax=top, aspect="auto", interpolation="none")
    for (layer, head), share in np.ndenumerate(shares):
        color = "white" if share > 0.6 * top else "black"
        ax.text(head, layer, f"{share:.1f}", ha="center", va="center", color=color, size="small")
    ax.set(xlabel="Head", xticks=range(shares.shape[1]), ylabel="Layer", yticks=range(len(shares)))


def _color(number: int) -> str:
    return _COLORS[number % len(_COLORS)]


def _legend(ax: "Axes", handles: list[Any], names: Iterable[str]) -> None:
    """A legend above the axis, where it hides nothing."""
    place: Json = {"loc": "lower left", "bbox_to_anchor": (0, 1), "frameon": False}
    columns = 3 if max(map(len, names)) < 12 else 1
    # Matplotlib drops a label that starts with _, so the names are set afterwards.
    legend = ax.legend(handles, ["name"] * len(handles), ncols=columns, **place)
    for text, name in zip(legend.get_texts(), names, strict=True):
        font = lettering([name])
        text.set(text=font.shown(name), **font.style)
