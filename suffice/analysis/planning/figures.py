"""Pictures of agents against real steps, and of forecasts against horizon."""

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, MaxNLocator, NullFormatter

from suffice.analysis.planning.agents import Agents
from suffice.analysis.planning.foresight import LEVEL, Foresight
from suffice.analysis.reports.drawing import FAINT, WIDTH, add_legend, draw_curves, draw_shaded, label_steps

_COLUMNS = 3
_SHADES = ("#616e7c", "#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#5e3c99")


def against_real_steps(agents: Agents) -> Figure:
    """A panel for each representation. An agent shares its colour with what it is measured against."""
    names = agents.representations
    columns = min(len(names), _COLUMNS)
    figure = Figure(figsize=(WIDTH, 0.8 + 3.3 * -(-len(names) // columns)), layout="constrained")
    shades = {
        own.title: _SHADES[agents.comparisons.index(own.comparison) % len(_SHADES)] for own in agents.entrants
    }
    for index, name in enumerate(names, 1):
        axes = figure.add_subplot(-(-len(names) // columns), columns, index)
        tables = {own.title: own.curves(name) for own in agents.entrants}
        for own in (each for each in agents.entrants if each.metric == "true_dynamics_return"):
            axes.axhline(own.returns(name).mean(), color=shades[own.title], linestyle=":", gid=own.title)
        axes.axhline(agents.uniform, color=FAINT, linewidth=1, gid="uniform actions")
        axes.set_xscale("log")
        draw_shaded(axes, tables, shades.__getitem__)
        axes.set_title(name, fontweight="bold", loc="left")
        label_steps(axes, "real steps")
        axes.xaxis.set_major_locator(LogLocator(subs=(1, 3)))
        axes.xaxis.set_minor_formatter(NullFormatter())
    low, high = np.transpose([own.get_ylim() for own in figure.axes])
    for axes in figure.axes:
        axes.set_ylim(low.min(), high.max())
    figure.axes[0].set_ylabel("return")
    add_legend(figure)
    return figure


def against_horizon(foresight: Foresight) -> Figure:
    """Above, each label's error. Below, how often the forecast's interval holds."""
    c, labels = foresight.comparison, foresight.labels or {"z": ""}
    figure = Figure(
        figsize=(max(WIDTH, 2.2 * len(labels)), 5.6 if foresight.labels else 3.2), layout="constrained"
    )
    grid = figure.subplots(1 + bool(foresight.labels), len(labels), squeeze=False, sharex=True)
    for column, (label, kind) in zip(grid.T, labels.items(), strict=True):
        column[0].set_title(label, fontweight="bold", loc="left")
        if kind:
            column[0].axhline(
                c.pooled(f"guess_{kind}", label), color=FAINT, linestyle=":", gid="a constant guess"
            )
            column[0].update_datalim([(0, 0)])
            draw_curves(
                column[0], c, {own: c.curves(own, f"forecast_{kind}", label) for own in foresight.names}
            )
            column[0].set_ylabel(foresight.score_title(label))
        column[-1].axhline(LEVEL, color=FAINT, linestyle="--", gid="calibrated")
        draw_curves(
            column[-1], c, {own: c.curves(own, "forecast_coverage", label) for own in foresight.names}
        )
        column[-1].set(ylim=(0, 1.02), xlabel="steps ahead")
        column[-1].xaxis.set_major_locator(MaxNLocator(5, integer=True))
    grid[-1, 0].set_ylabel(f"inside the {LEVEL:.0%} interval")
    add_legend(figure)
    return figure
