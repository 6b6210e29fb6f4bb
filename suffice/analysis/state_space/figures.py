"""The report's figures of state-space models and of the loop."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter

from suffice.analysis.reports.drawing import (
    INK,
    WIDTH,
    add_legend,
    colour,
    draw_curves,
    label_grid,
    label_steps,
)
from suffice.analysis.reports.exhibits import Exhibits
from suffice.analysis.state_space.models import Models
from suffice.analysis.state_space.prediction import TARGETS
from suffice.analysis.state_space.regrets import Regrets


def beliefs_against_true(models: Models, exhibits: Exhibits) -> Figure:
    labels = list(exhibits.coverage)
    figure, grid = label_grid(len(exhibits.beliefs), labels, 1.8)
    for row, (name, paths) in zip(grid, exhibits.beliefs.items(), strict=True):
        row[0].set_ylabel(name.replace("(", "\n("), fontweight="bold")
        shade = colour(models.comparison, name)
        for axes, above, (true, low, mean, high) in zip(row, grid[0], paths.transpose(2, 0, 1), strict=True):
            axes.fill_between(range(len(true)), low, high, color=shade, alpha=0.2, linewidth=0)
            axes.plot(mean, color=shade, linewidth=2)
            axes.plot(true, color=INK, linewidth=1.2, linestyle="--")
            axes.locator_params(axis="x", integer=True)
            if axes is not above:
                axes.sharey(above)
    for axes in grid.flat:
        axes.autoscale()
    figure.supxlabel("step", fontsize=11)
    return figure


def prediction_error(models: Models) -> Figure:
    figure, comparison = Figure(figsize=(WIDTH, 3.2), layout="constrained"), models.comparison
    for axes, target in zip(figure.subplots(1, len(TARGETS)), TARGETS, strict=True):
        draw_curves(
            axes,
            comparison,
            {name: comparison.curves(name, "prediction_rmse", target) for name in models.names},
        )
        axes.set_title(f"Error in the predicted {target}", fontweight="bold", loc="left")
        label_steps(axes, "steps ahead")
    add_legend(figure)
    return figure


def cumulative_regret(regrets: Regrets) -> Figure:
    """Each posterior's mean over the sweep with its interval over seeds; beside it, every run."""
    figure, first = Figure(figsize=(WIDTH, 3.9), layout="constrained"), regrets.first
    means, runs = figure.subplots(1, 2, sharey=True)
    finished = [name for name in regrets.representations if not regrets.trouble(name)]
    for name in regrets.representations:
        for curves in regrets.curves(name):
            runs.plot(curves.index, curves, color=colour(first, name), linewidth=1, alpha=0.6)
    limits = runs.get_ylim()
    draw_curves(means, first, {name: _pooled(regrets.curves(name)) for name in finished})
    means.set_ylim(limits)
    for axes, title in ((means, "Cumulative regret"), (runs, "Every run")):
        axes.set_title(title, fontweight="bold", loc="left")
        label_steps(axes, "episodes in the world")
        axes.yaxis.set_major_formatter(EngFormatter(sep=""))
    add_legend(figure)
    return figure


def _pooled(curves: list[pd.DataFrame]) -> pd.DataFrame:
    return pd.DataFrame(np.mean(curves, 0), index=curves[0].index)
