"""Plots on a matplotlib axis. Users' text is never read as mathematics."""

import functools
import io
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from faithjax.analysis.totals import GROUPS
from faithjax.errors import InputError
from faithjax.files import Json
from faithjax.report import views

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_COLORS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000")
"""Okabe and Ito's, for colour-blind readers."""

_MARKERS = "osD^v<"
_NO_DATE: dict[str, Any] = {"svg": {"Date": None}, "pdf": {"CreationDate": None}, "png": {}}
FIGURE_KINDS = tuple(_NO_DATE)


class Figure(NamedTuple):
    """A function for each of its axes, which draws on it, and the size of one in inches."""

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
        with matplotlib.rc_context({"svg.hashsalt": "faithjax", "pdf.fonttype": 42}):
            figure = matplotlib.figure.Figure(inches, layout="constrained")
            for number, draw in enumerate(self.panels, 1):
                draw(figure.add_subplot(rows, columns, number))
            figure.savefig(found := io.BytesIO(), format=kind, dpi=200, metadata=_NO_DATE[kind])
        return found.getvalue()


def plot_scores(ax: "Axes", record: Json, method: str = "attention", *, by: str = "words") -> None:
    """A record's heatmap by `words` or `pieces`, with each row scaled to its largest score.

    Blue is above 0 and orange below. Attention that fails a stress test is grey. A dot is a sure
    gold link.

    >>> (record,) = loaded.attribute(sources[:1], targets[:1], methods=["attention"])
    >>> faithjax.plot_scores(ax, record, "attention")
    """
    grid = views.grid(record, method, by)
    scores = grid.scores / np.maximum(np.abs(grid.scores).max(axis=1, keepdims=True), 1e-30)
    ink = np.where(scores[..., None] < 0, views.ORANGE, views.BLUE)
    if method == "attention":
        ink[np.array(grid.marks) == views.FAILED] = views.GREY
    ax.imshow(1 - np.abs(scores)[..., None] * (1 - ink / 255), interpolation="none")
    if grid.gold:
        columns, rows = zip(*grid.gold, strict=True)
        ax.scatter(columns, rows, s=14, color="black", edgecolors="white")
    style = _plain([*grid.sources, *grid.targets, method])
    marked = [f"{text} {mark}".strip() for text, mark in zip(grid.targets, grid.marks, strict=True)]
    ax.set_xticks(range(len(grid.sources)), grid.sources, rotation=90, **style)
    ax.set_yticks(range(len(marked)), marked, **style)
    ax.set_title(method, **style)
    if views.has_unknown(record):
        ax.set_xlabel(f"{views.UNKNOWN} holds the unknown token", fontsize="small")


def plot_faithfulness(ax: "Axes", runs: Mapping[str, Json], test: str = "all") -> None:
    """The share of tokens that pass, with 95% intervals. `runs` holds summaries of `stress`.

    >>> faithjax.plot_faithfulness(ax, runs, "uniform")
    """
    width = 0.8 / len(runs)
    bars = []
    for number, run in enumerate(runs.values()):
        own = [(n, group) for n, group in enumerate(GROUPS) if run["faithfulness"][group]]
        shares = 100 * np.array([run["faithfulness"][group][test] for _, group in own])
        bounds = [run["intervals"]["faithfulness"][group][test] for _, group in own]
        errors = np.abs(100 * np.reshape(bounds, (-1, 2)).T - shares)
        places = [n - 0.4 + width * (number + 0.5) for n, _ in own]
        hatch = "//" * (number // len(_COLORS))
        bars.append(ax.bar(places, shares, width, yerr=errors, color=_color(number), hatch=hatch))
    ax.set_xticks(range(len(GROUPS)), GROUPS)
    ax.set(ylabel="Tokens that pass, %", ylim=(0, 100))
    _legend(ax, bars, runs)


def plot_checkpoints(ax: "Axes", runs: Mapping[str, Json], measure: str = "overall") -> None:
    """Validation over fine-tuning, with a star on the selected checkpoint (Figure 3 of the paper).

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


def set_title(ax: "Axes", text: str) -> None:
    ax.set_title(text, **_plain([text]))


def _color(number: int) -> str:
    return _COLORS[number % len(_COLORS)]


def _legend(ax: "Axes", handles: list[Any], names: Iterable[str]) -> None:
    """Above the axis, where it hides nothing. Matplotlib would drop a name that starts with _."""
    place: Json = {"loc": "lower left", "bbox_to_anchor": (0, 1), "frameon": False}
    columns = 3 if max(map(len, names)) < 12 else 1
    legend = ax.legend(handles, ["name"] * len(handles), ncols=columns, **place)
    for text, name in zip(legend.get_texts(), names, strict=True):
        text.set(text=name, **_plain([name]))


def _plain(texts: Iterable[str]) -> dict[str, Any]:
    """Options for literal text, with further installed fonts for what the usual one lacks."""
    import matplotlib
    from matplotlib.font_manager import FontProperties, findfont, fontManager

    families = list(matplotlib.rcParams["font.family"])
    missing = set(map(ord, "".join(texts))) - _characters(findfont(FontProperties()))
    for font in sorted(fontManager.ttflist, key=lambda font: ("Sans" not in font.name, font.name)):
        if missing and "Last Resort" not in font.name and missing & _characters(font.fname):
            missing -= _characters(font.fname)
            families.append(font.name)
    return {"parse_math": False, "usetex": False, "family": families}


@functools.cache
def _characters(path: str) -> frozenset[int]:
    from matplotlib.ft2font import FT2Font

    try:
        return frozenset(FT2Font(path).get_charmap())
    except (OSError, RuntimeError):  # It was removed, or holds only bitmaps.
        return frozenset()
