"""The figures of one comparison. Each function draws one."""

from collections.abc import Sequence
from itertools import cycle

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter

from suffice.analysis.probes.verdicts import Verdict
from suffice.analysis.reports.comparison import Comparison
from suffice.analysis.reports.drawing import (
    FAINT,
    INK,
    WIDTH,
    add_legend,
    colour,
    draw_curves,
    label_grid,
    label_steps,
    show_frame,
)
from suffice.analysis.reports.exhibits import Exhibits
from suffice.analysis.reports.statistics import interval
from suffice.analysis.reports.summary import DECIMALS
from suffice.results import Row, number

_SKILL = LinearSegmentedColormap.from_list("skill", ["#f0a67c", "#f7f3ee", "#2b7bb9"])
_LINE, _LINES = "#616e7c", (":", "--", "-.")


def overview(comparison: Comparison) -> Figure:
    """The representation-by-label heat map, with each representation's return beside its row."""
    names = comparison.representations
    figure = Figure(
        figsize=(
            max(WIDTH, 4 + 1.15 * len(comparison.labels)),
            1.3 + (0.56 if len(names) < 9 else 0.44) * len(names),
        ),
        layout="constrained",
    )
    if comparison.labels and comparison.has_returns:
        kept, returns = figure.subplots(1, 2, sharey=True, width_ratios=[max(len(comparison.labels), 2), 2.4])
    else:
        kept = returns = figure.subplots()
    _name_rows(kept, names)
    if comparison.labels:
        _heat_map(kept, comparison)
    if comparison.has_returns:
        _returns(returns, comparison)
    return figure


def by_seed(comparison: Comparison, metric: str) -> Figure:
    names = comparison.representations
    figure = Figure(figsize=(WIDTH, 0.8 + 0.36 * len(names)), layout="constrained")
    _name_rows(axes := figure.subplots(), names)
    _draw_seeds(axes, comparison, metric)
    _span(axes, comparison.finals(metric))
    axes.set_xlabel(metric.replace("_", " "))
    return figure


def _name_rows(axes: Axes, names: Sequence[str]) -> None:
    axes.set_yticks(range(len(names)), names, fontsize=12)
    axes.set_ylim(len(names) - 0.5, -0.5)


def _draw_seeds(axes: Axes, comparison: Comparison, metric: str) -> None:
    for row, name in enumerate(comparison.representations):
        values, shade = comparison.values(name, metric), colour(comparison, name)
        mean, low, high = interval(values)
        axes.plot(
            [low, high], [row, row], color=shade, alpha=0.25, linewidth=9, solid_capstyle="butt", scalex=False
        )
        axes.plot(values, [row] * len(values), "o", color=shade, markersize=7, markeredgecolor="white")
        place, text = axes.get_yaxis_transform(), number(mean, DECIMALS[metric])
        axes.text(1.03, row, text, transform=place, va="center", fontsize=12, fontweight="bold")
    axes.spines["left"].set_visible(False)
    axes.tick_params(axis="y", length=0)


def _span(axes: Axes, rows: Sequence[Row]) -> None:
    """The seeds set the limits, not the intervals."""
    every = [row.value for row in rows if row.value is not None]
    if (spread := max(every) - min(every)) > 0:
        axes.set_xlim(min(every) - spread / 10, max(every) + spread / 10)


def _returns(returns: Axes, comparison: Comparison) -> None:
    _draw_seeds(returns, comparison, "return")
    lines = {"uniform actions": comparison.pooled("uniform_return"), **comparison.yardsticks}
    for (name, value), style in zip(lines.items(), cycle(_LINES)):
        returns.axvline(value, color=_LINE, linestyle=style, linewidth=1, label=name, zorder=0)
    if comparison.yardsticks:
        returns.legend(loc="upper center", bbox_to_anchor=(0.5, 0), borderaxespad=4.5, ncols=3, fontsize=9)
    _span(returns, comparison.finals("return", "uniform_return", "yardstick_return"))
    returns.set_title("What an agent achieves", fontweight="bold", loc="left")
    returns.set_xlabel("return" if comparison.yardsticks else "return (dotted: uniform actions)")


def _heat_map(axes: Axes, comparison: Comparison) -> None:
    for row, name in enumerate(comparison.representations):
        for column, label in enumerate(comparison.labels):
            level = float(np.mean(comparison.skills(name, label)))
            verdict = comparison.verdict(name, label)
            blank = np.isnan(level) or verdict == Verdict.NOT_OBSERVABLE
            axes.bar(column, 0.92, 0.96, row - 0.46, color="#eef0f2" if blank else _SKILL(level))
            text = number(comparison.scores(name, label).mean())
            remark = "" if verdict == Verdict.KEPT or np.isnan(level) else f"\n{verdict}"
            axes.text(
                column,
                row,
                text + remark,
                ha="center",
                va="center",
                fontsize=10 if remark else 12,
                fontweight="bold" if verdict == Verdict.LOST else "normal",
                color="#616e7c" if blank else "white" if level > 0.85 else INK,
            )
    titles = [comparison.label_title(label, "\n") for label in comparison.labels]
    axes.set_xticks(range(len(titles)), titles)
    axes.set_xlim(-0.5, len(titles) - 0.4)
    axes.set_title("What a probe can decode", fontweight="bold", loc="left")
    axes.tick_params(length=0)
    axes.spines[:].set_visible(False)


def learning_curves(comparison: Comparison) -> Figure:
    """Return and held-out loss against steps: the mean, its 95% interval, and each seed."""
    figure = Figure(figsize=(WIDTH, 3.9), layout="constrained")
    panels = (
        ("return", "Agent: greedy return", "steps in the world"),
        ("held_out_loss", "Encoder: held-out loss", "updates"),
    )
    drawn = {
        metric: {name: comparison.curves(name, metric) for name in comparison.representations}
        for metric, *_ in panels
    }
    shown = [panel for panel in panels if any(map(len, drawn[panel[0]].values()))]
    grid = (
        figure.subplots(1, len(shown), width_ratios=[3, 2][: len(shown)], squeeze=False)[0] if shown else []
    )
    for axes, (metric, title, steps) in zip(grid, shown, strict=True):
        if metric == "return":
            for (name, value), style in zip(comparison.yardsticks.items(), cycle(_LINES[1:])):
                axes.axhline(value, color=_LINE, linestyle=style, linewidth=1, gid=name)
        draw_curves(axes, comparison, drawn[metric])
        axes.set_title(title, fontweight="bold", loc="left")
        label_steps(axes, steps)
    add_legend(figure)
    return figure


def sample_frames(frames: np.ndarray) -> Figure:
    figure = Figure(
        figsize=(WIDTH, WIDTH / len(frames) * frames.shape[1] / frames.shape[2]), layout="constrained"
    )
    for axes, frame in zip(figure.subplots(1, len(frames)), frames, strict=True):
        show_frame(axes, frame)
    return figure


def decoded_against_true(comparison: Comparison, exhibits: Exhibits) -> Figure:
    labels = list(exhibits.coverage)
    figure, grid = label_grid(len(exhibits.decoded), labels, 1.55)
    for row, (name, pairs) in zip(grid, exhibits.decoded.items(), strict=True):
        row[0].set_ylabel(name, fontweight="bold")
        for axes, label in zip(row, labels, strict=True):
            true, read = pairs[label.name]
            if label.classes:
                true, read = pairs[label.name] + np.random.default_rng(0).uniform(-0.2, 0.2, (2, len(true)))
                axes.locator_params(integer=True)
            low, high = exhibits.coverage[label].span
            margin = 0.4 if label.classes else (high - low) / 20
            axes.axline((low, low), slope=1, color=FAINT, linewidth=0.8, zorder=0)
            axes.scatter(
                true, read, s=4, color=colour(comparison, name), alpha=0.3, linewidths=0, rasterized=True
            )
            axes.set(xlim=(low - margin, high + margin), ylim=(low - margin, high + margin))
            axes.tick_params(labelbottom=name == list(exhibits.decoded)[-1])
    figure.supxlabel("true value (across) against decoded value (up)", fontsize=11)
    return figure


def label_coverage(exhibits: Exhibits) -> Figure:
    figure, grid = label_grid(1, list(exhibits.coverage), 1.6)
    for axes, (label, coverage) in zip(grid[0], exhibits.coverage.items(), strict=True):
        low, high = (-0.5, label.classes - 0.5) if label.classes else coverage.span
        edges = np.linspace(low, high, len(coverage.counts) + 1)
        axes.bar(
            edges[:-1], coverage.counts, np.diff(edges), align="edge", color="#7fa8c9", edgecolor="white"
        )
        axes.set_xlabel(f"{coverage.covered:.0%} covered, {coverage.visible:.0%} visible", fontsize=9)
        axes.locator_params(axis="x", integer=bool(label.classes))
        axes.yaxis.set_major_formatter(EngFormatter(sep=""))
    return figure
