"""Pictures of exact findings."""

from collections import defaultdict

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Circle, FancyArrowPatch

from suffice.analysis.exact.plates import Gallery, Graph
from suffice.analysis.reports.drawing import FAINT, INK, WIDTH

_GOOD, _BAD, _MERGED, _RADIUS = "#2b7bb9", "#d55e00", "#fbd9bf", 0.15
_ACTIONS = ("#0072b2", "#009e73", "#cc79a7", "#e69f00", "#5e3c99", "#a6761d", "#56b4e9", "#b2182b")


def landscapes(gallery: Gallery) -> Figure:
    """Each objective against I(Z; S), after Rakelly et al. (2021)."""
    plates = [plate for plate in gallery.plates if plate.points]
    columns = 3 if len(plates) in (3, 5, 6) or len(plates) > 8 else 4 if len(plates) > 2 else 2
    rows = -(-len(plates) // columns)
    figure = Figure(figsize=(WIDTH, 0.5 + 2.9 * rows), layout="constrained")
    for index, plate in enumerate(plates, 1):
        axes = figure.add_subplot(rows, columns, index)
        kept, value, insufficient, top = np.transpose(plate.points)
        few = len(kept) < 300
        axes.axhline(value.max(), color=FAINT, linewidth=0.8, zorder=0)
        for kind, is_top, label, style in (
            (
                1,
                0,
                "Q*-insufficient",
                {"s": 22 if few else 7, "color": _BAD, "alpha": 0.6 if few else 0.3, "linewidths": 0},
            ),
            (0, 0, "Q*-sufficient", {"s": 28, "color": _GOOD, "linewidths": 0}),
            (
                0,
                1,
                "sufficient maximiser",
                {"s": 110, "facecolors": "none", "edgecolors": _GOOD, "linewidths": 2},
            ),
            (1, 1, "insufficient maximiser", {"s": 55, "color": _BAD, "marker": "x", "linewidths": 2}),
        ):
            own = (insufficient == kind) & (top == is_top)
            axes.scatter(kept[own], value[own], label=label, **style)
        axes.set_title(plate.name, fontweight="bold", loc="left")
        axes.set(xlabel=f"I(Z; S), {plate.unit}", ylabel=f"objective, {plate.unit}")
        axes.margins(0.08)
    figure.legend(*axes.get_legend_handles_labels(), loc="outside lower center", ncols=4)
    return figure


def witness(graph: Graph) -> Figure:
    """The MDP with the merged states marked, beside their Q*."""
    figure = Figure(figsize=(WIDTH, 4 if len(graph.blocks) < 8 else 5.5), layout="constrained")
    drawing, bars = figure.subplots(1, 2, width_ratios=[3, 2])
    angles = np.pi / 2 - 2 * np.pi * np.arange(len(graph.blocks)) / len(graph.blocks)
    places = dict(zip(graph.blocks, np.column_stack([1.35 * np.cos(angles), np.sin(angles)]), strict=True))
    _arrows(drawing, graph, places)
    for state, place in places.items():
        merged = state in graph.q
        drawing.add_patch(
            Circle(
                place, _RADIUS, fc=_MERGED if merged else "white", ec=_BAD if merged else INK, lw=1 + merged
            )
        )
        drawing.text(*place, str(state), ha="center", va="center", fontweight="bold")
        paid = ", ".join(f"{reward:.3g}" for reward in graph.rewards[state])
        note = f"z = {graph.blocks[state]}" + f"\nr = {paid}" * any(graph.rewards[state])
        side = 1 if place[0] > -0.1 else -1
        corner = place + _RADIUS * np.array([side, 1 if place[1] > -0.1 else -1])
        vertical = "bottom" if place[1] > -0.1 else "top"
        drawing.text(*corner, note, ha="left" if side > 0 else "right", va=vertical, fontsize=9)
    drawing.set(xlim=(-2, 2), ylim=(-1.5, 1.5), aspect="equal")
    drawing.set_axis_off()

    q = np.array(list(graph.q.values()))
    for action, values in enumerate(q.T):
        across = np.arange(len(q)) + (action + 0.5) * 0.7 / q.shape[1] - 0.35
        drawn = bars.bar(across, values, 0.65 / q.shape[1], color=_colour(action), label=f"action {action}")
        bars.bar_label(drawn, fmt="%.3g", fontsize=9)
    bars.set_xticks(range(len(q)), [f"state {state}" for state in graph.q])
    bars.set_title("Q* of the merged states", fontweight="bold", loc="left")
    bars.margins(y=0.1)
    figure.legend(loc="outside lower center", ncols=8)
    return figure


def _arrows(axes: Axes, graph: Graph, places: dict[int, np.ndarray]) -> None:
    drawn: dict[tuple[int, int], int] = defaultdict(int)
    for state, action, following, chance in graph.edges:
        lane, start, end = drawn[state, following], places[state], places[following]
        drawn[state, following] += 1
        if state == following:
            # A loop leaves from the top or the bottom, on the side that the state's note does not use.
            lean = 0.5 if start[0] <= -0.1 else -0.5
            outward = np.array([lean, 1 if start[1] > -0.1 else -1]) / np.hypot(lean, 1)
            sideways = 0.5 * np.array([-outward[1], outward[0]])
            start, end = (start + _RADIUS * (0.87 * outward + side) for side in (sideways, -sideways))
            bend, clear = -2.0 - lane, 0.0
        else:
            bend, clear = 0.12 + 0.12 * lane, _RADIUS / np.linalg.norm(end - start)
        arrow = FancyArrowPatch(
            tuple(start + clear * (end - start)),
            tuple(end - clear * (end - start)),
            connectionstyle=f"arc3,rad={bend}",
            arrowstyle="-|>",
            mutation_scale=12,
            color=_colour(action),
            linewidth=(0.5 + 1.8 * chance) * (1 if state in graph.q else 0.6),
            alpha=1 if state in graph.q else 0.4,
        )
        axes.add_patch(arrow)


def _colour(action: int) -> str:
    return _ACTIONS[action % len(_ACTIONS)]
