"""Pictures of a controller, and of the search for it."""

import math
from collections.abc import Mapping, Sequence
from itertools import cycle
from pathlib import Path
from typing import Any

import matplotlib.style
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Circle, FancyArrowPatch
from matplotlib.ticker import MaxNLocator

from suffice.analysis.controllers.diagram import Arrow, Diagram
from suffice.analysis.reports.drawing import INK, STYLE, WIDTH
from suffice.rl.controllers.ascent import Run
from suffice.rl.controllers.baselines import UNIFORM
from suffice.rl.controllers.task import Value

_MOST_LABELS = 24
_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#5e3c99", "#a6761d", "#b2182b", "#3a8fb7")
_STARTS = {"dense": _COLOURS[0], "sparse": _COLOURS[1]}
_ELLIPSE, _BEND = np.array([1.5, 1.0]), -0.18
_HALF_LETTER, _ALONG = np.array([0.018, 0.045]), (0.5, 0.4, 0.6, 0.3, 0.7, 0.2, 0.8)


def graph(diagram: Diagram) -> Figure:
    arrows, order = diagram.arrows, _walked(diagram)
    height = 0.75 if len(order) < 3 else 1.6
    figure = Figure(figsize=(WIDTH, WIDTH * height / 2.6), layout="constrained")
    ring = _Ring(figure.add_subplot(xlim=(-2.6, 2.6), ylim=(-height, height), aspect="equal"), order)
    for rank, arrow in enumerate(arrows):
        label = arrow.label if rank < _MOST_LABELS and len(order) <= _MOST_LABELS / 2 else ""
        ring.add(arrow._replace(label=label), width=0.5 + 2.5 * arrow.share / arrows[0].share)
    return figure


def save_graph(diagram: Diagram, path: Path) -> None:
    with matplotlib.style.context(["default", STYLE]):
        graph(diagram).savefig(path, dpi=180, metadata={"Software": None})


def restarts(runs: Sequence[Run], baselines: Mapping[str, Value], unit: str) -> Figure:
    figure, axes = _against(baselines, "gradient step", unit)
    for run in runs:
        label = f"{run.start} start"
        is_first = label not in axes.get_legend_handles_labels()[1]
        colour, width = _STARTS.get(run.start, INK), 2.2 if run is runs[0] else 0.8
        axes.plot(run.curve, color=colour, linewidth=width, alpha=0.8, label=label if is_first else None)
    # The first steps often climb from far below everything else, and are cut off.
    levels = [own.mean for name, own in baselines.items() if name != UNIFORM]
    shown = np.concatenate([levels, *(run.curve[len(run.curve) // 20 :] for run in runs)])
    if margin := 0.08 * np.ptp(shown):
        axes.set_ylim(shown.min() - margin, shown.max() + margin)
    figure.legend(loc="outside lower center", ncols=6)
    return figure


def sweep(values: Mapping[int, Value], chosen: int, baselines: Mapping[str, Value], unit: str) -> Figure:
    figure, axes = _against(baselines, "nodes", unit)
    means, errors, _ = np.transpose(list(values.values()))
    axes.errorbar(list(values), means, errors, color=_COLOURS[0], marker="o", label="best found")
    axes.scatter(chosen, values[chosen].mean, s=220, facecolors="none", edgecolors=_COLOURS[1], linewidths=2)
    figure.legend(loc="outside lower center", ncols=6)
    return figure


def _against(baselines: Mapping[str, Value], across: str, unit: str) -> tuple[Figure, Axes]:
    """Axes with a line for each baseline. Uniform actions would often squash the rest, and are left out."""
    figure = Figure(figsize=(WIDTH, 3.8), layout="constrained")
    axes = figure.add_subplot(xlabel=across, ylabel=unit)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    drawn = {name: value for name, value in baselines.items() if name != UNIFORM}
    for (name, value), dashes in zip(drawn.items(), (":", "--", "-."), strict=False):
        axes.axhline(value.mean, color=INK, linewidth=0.8, linestyle=dashes, zorder=0, label=name)
    return figure, axes


class _Ring:
    """Nodes on an ellipse. Each has a colour, which its arrows and their labels share."""

    def __init__(self, axes: Axes, order: list[int]) -> None:
        angles = np.pi - np.linspace(0, 2 * np.pi, len(order), endpoint=False)
        self.outward = dict(zip(order, np.column_stack([np.cos(angles), np.sin(angles)]), strict=True))
        self.places = {node: _ELLIPSE * (len(order) > 1) * own for node, own in self.outward.items()}
        self.colours = dict(zip(order, cycle(_COLOURS)))
        self.axes, self.radius = axes, 2.4 / max(len(order), 18)
        self.taken = [(place, np.full(2, self.radius)) for place in self.places.values()]
        """The centre and the half size of everything that a label should avoid."""
        axes.set_axis_off()
        for node, (x, y) in self.places.items():
            axes.add_patch(Circle((x, y), self.radius, fc="white", ec=self.colours[node], lw=2, zorder=3))
            axes.text(
                x, y, str(node), ha="center", va="center", weight="bold", size=min(13, 140 * self.radius)
            )

    def add(self, arrow: Arrow, width: float) -> None:
        start, end, outward = self.places[arrow.node], self.places[arrow.following], self.outward[arrow.node]
        lines = arrow.label.split("\n")
        size = _HALF_LETTER * [max(map(len, lines)), len(lines)]
        if arrow.node == arrow.following:
            sideways, bend = 0.6 * np.array([-outward[1], outward[0]]), -3.2
            spots = [start + 3 * self.radius * outward + size * np.sign(outward.round(1))]
            start, end = (start + self.radius * (0.8 * outward + side) for side in (sideways, -sideways))
        else:
            control, bend = (start + end) / 2 + _BEND * (end - start)[::-1] * [1, -1], _BEND
            spots = [(1 - t) ** 2 * start + 2 * t * (1 - t) * control + t**2 * end for t in _ALONG]
            start, end = (
                own + self.radius * (control - own) / math.dist(control, own) for own in (start, end)
            )
        colour = self.colours[arrow.node]
        style: dict[str, Any] = {"arrowstyle": "-|>", "mutation_scale": 16, "shrinkA": 0, "shrinkB": 0}
        style |= {"connectionstyle": f"arc3,rad={bend}", "alpha": 0.9 if arrow.label else 0.5}
        self.axes.add_patch(FancyArrowPatch(tuple(start), tuple(end), color=colour, lw=width, **style))
        if arrow.label:
            spot = min(spots, key=lambda own: self._overlap(own, size))
            self.taken.append((spot, size))
            backing = {"fc": "white", "ec": "none", "alpha": 0.85, "pad": 1}
            style = {"ha": "center", "va": "center", "size": 10, "bbox": backing, "zorder": 4}
            self.axes.text(spot[0], spot[1], arrow.label, color=colour, **style)

    def _overlap(self, spot: np.ndarray, size: np.ndarray) -> float:
        return sum(np.maximum(size + half - abs(spot - centre), 0).prod() for centre, half in self.taken)


def _walked(diagram: Diagram) -> list[int]:
    """The nodes, each followed by the one that it most often leads to, of those that are left."""
    arrows, left = diagram.arrows, diagram.nodes
    order = left[:1]
    while left := [node for node in left if node != order[-1]]:
        onward = (own.following for own in arrows if own.node == order[-1] and own.following in left)
        order.append(next(onward, left[0]))
    return order
