"""The style, colours and strokes that every figure shares."""

import re
from collections.abc import Callable, Mapping, Sequence
from functools import partial

import matplotlib
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter

from suffice.analysis.reports.comparison import Comparison
from suffice.analysis.reports.statistics import interval
from suffice.spaces import Label

INK, FAINT = "#1f2933", "#9aa5b1"
STYLE = {
    "font.size": 11,
    "text.parse_math": False,  # A dollar sign in a user's name is text.
    "text.color": INK,
    "axes.labelcolor": INK,
    "axes.edgecolor": FAINT,
    "axes.titlesize": 12,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "xtick.color": FAINT,
    "ytick.color": FAINT,
    "xtick.labelcolor": INK,
    "ytick.labelcolor": INK,
    "legend.frameon": False,
    "pdf.fonttype": 42,  # Many venues refuse Type 3 fonts.
    "svg.hashsalt": "suffice",
}
_COLOURS = {
    "forward": "#0072b2",
    "inverse": "#d55e00",
    "state": "#cc79a7",
    "truth": INK,
    "supervised": "#009e73",
    "random": "#8d99a6",
    "end-to-end": "#e69f00",
    "raw": "#a6761d",
    "filter": "#b2182b",
    "smoother": "#5e3c99",
    "true-model": INK,
}
WIDTH = 11


def colour(comparison: Comparison, name: str) -> str:
    """Variants of the two posteriors share their colour."""
    name = re.sub(r"^(filter|smoother)[-(].*", r"\1", name)
    others = [other for other in comparison.representations if other not in _COLOURS]
    return _COLOURS.get(name) or matplotlib.colors.to_hex(
        matplotlib.colormaps["Dark2"]((others.index(name) + 2) % 8)
    )


def label_steps(axes: Axes, title: str) -> None:
    axes.set_xlabel(title)
    axes.xaxis.set_major_formatter(EngFormatter(sep=""))


def add_legend(figure: Figure) -> None:
    """Of the lines that have a `gid`. Matplotlib would drop a `label` that starts with an underscore."""
    lines = {str(line.get_gid()): line for axes in figure.axes for line in axes.lines if line.get_gid()}
    if lines:
        columns = int(np.clip(110 // (max(map(len, lines)) + 8), 1, 6))
        figure.legend(lines.values(), lines, loc="outside lower center", ncols=columns)


def draw_curves(
    axes: Axes, comparison: Comparison, tables: Mapping[str, pd.DataFrame], marker: str = ""
) -> None:
    draw_shaded(axes, tables, partial(colour, comparison), marker)


def draw_shaded(
    axes: Axes, tables: Mapping[str, pd.DataFrame], shade_of: Callable[[str], str], marker: str = ""
) -> None:
    """For each table of steps by seeds: the mean, its 95% interval, and each seed."""
    drawn = {name: curves for name, curves in tables.items() if len(curves)}
    shades = list(map(shade_of, drawn))
    for curves, shade in zip(drawn.values(), shades, strict=True):
        # One line with a gap after each seed draws far faster than a line for each.
        places = np.tile(np.append(curves.index, np.nan), curves.shape[1])
        values = np.column_stack([curves.T, np.full(curves.shape[1], np.nan)]).ravel()
        axes.plot(places, values, color=shade, linewidth=0.6, alpha=0.4, marker=marker, markersize=2)
    # With few seeds an interval can run far past any possible value, so the seeds set the limits.
    axes.set_ylim(axes.get_ylim())
    for index, ((name, curves), shade) in enumerate(zip(drawn.items(), shades, strict=True)):
        mean, low, high = np.transpose([interval(values) for values in curves.to_numpy()])
        variant = shades[:index].count(shade)
        dashes = (None, None) if not variant else (5, 1.2, *(1, 1.2) * (variant - 1))
        [line] = axes.plot(curves.index, mean, color=shade, marker=marker, markersize=4, gid=name)
        line.set(linewidth=1.4 if variant else 2.2, dashes=dashes)
        axes.fill_between(
            curves.index, low, high, color=shade, alpha=0.11 * min(1, 6 / len(drawn)), linewidth=0
        )


def show_frame(axes: Axes, frame: np.ndarray) -> None:
    pixels = frame if frame.shape[-1] == 3 else frame[..., -1]
    axes.imshow(pixels, cmap="gray", vmin=0, vmax=255, interpolation="nearest")
    axes.set_axis_off()


def label_grid(rows: int, labels: Sequence[Label], height: float) -> tuple[Figure, np.ndarray]:
    """A column of panels for each label."""
    figure = Figure(figsize=(max(WIDTH, 1.8 * len(labels)), 0.6 + height * rows), layout="constrained")
    grid = figure.subplots(rows, len(labels), squeeze=False)
    for axes, label in zip(grid[0], labels, strict=True):
        axes.set_title(label.name + (f"\n{label.unit}" if label.unit else "\n"), fontsize=11)
    for axes in grid.flat:
        axes.tick_params(labelsize=8)
    return figure, grid
