"""Pictures of an audit."""

from collections.abc import Sequence

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, LogLocator, NullFormatter

from suffice.analysis.audit.aliasing import Aliased
from suffice.analysis.audit.tables import shown_value
from suffice.analysis.reports.comparison import Comparison
from suffice.analysis.reports.drawing import WIDTH, add_legend, colour, show_frame

_PAIRS_IN_A_ROW, _MOST_LISTED = 3, 8


def aliased_pairs(pairs: Sequence[Aliased]) -> Figure:
    """A column for each target. Each pair stands side by side, above its labels."""
    targets = list(dict.fromkeys(pair.target for pair in pairs))
    columns = [[pair for pair in pairs if pair.target == target] for target in targets]
    lines, rows = min(len(pairs[0].values), _MOST_LISTED), max(map(len, columns))
    figure = Figure(figsize=(WIDTH, rows * (2.45 + 0.16 * lines)))
    figure.set_layout_engine("constrained", h_pad=0.1)
    grid = figure.subfigures(rows, _PAIRS_IN_A_ROW, squeeze=False, wspace=0.06)
    for panels, column in zip(grid.T, columns, strict=False):
        for panel, pair in zip(panels, column, strict=False):
            panel.suptitle(
                f"differ in {pair.target}; distance {pair.distance:.1%}", fontsize=10, fontweight="bold"
            )
            listed = sorted(pair.values, key=lambda name: name != pair.target)[:_MOST_LISTED]
            for side, axes in enumerate(panel.subplots(1, 2, sharey=True)):
                observation = pair.observations[side]
                if observation.ndim == 3:
                    show_frame(axes, observation)
                else:
                    axes.stairs(observation.ravel(), fill=True, color="#7fa8c9")
                    axes.tick_params(labelsize=8, bottom=False, labelbottom=False)
                axes.set_anchor("N")
                axes.set_title(f"episode {pair.episodes[side]}, step {pair.steps[side]}", fontsize=8)
                text = "\n".join(f"{name} {shown_value(pair.values[name][side])}" for name in listed)
                axes.text(0, -0.04, text, transform=axes.transAxes, va="top", fontsize=8.5)
    return figure


def data_curves(comparison: Comparison) -> Figure:
    """Each label's score against the amount of probe data, as the mean over seeds."""
    columns = min(len(comparison.labels), 5)
    rows = -(-len(comparison.labels) // columns)
    figure = Figure(figsize=(WIDTH, 0.9 + 2.1 * rows), layout="constrained")
    for index, (label, score) in enumerate(comparison.labels.items(), 1):
        axes = figure.add_subplot(rows, columns, index, xscale="log", ylim=(-0.1, 1.05))
        for name in comparison.probed:
            curve = comparison.curves(name, f"curve_{score}", label).mean(axis=1, skipna=False)
            sizes = [*curve.index, comparison.values(name, "probe_observations").mean()]
            scores = np.maximum([*curve, comparison.scores(name, label).mean()], -0.08)
            axes.plot(sizes, scores, "o-", color=colour(comparison, name), markersize=3, gid=name)
        axes.set_title(comparison.label_title(label), fontsize=11)
        axes.xaxis.set_major_locator(LogLocator(subs=(1, 3)))
        axes.xaxis.set(major_formatter=EngFormatter(sep=""), minor_formatter=NullFormatter())
        axes.tick_params(labelsize=8)
    add_legend(figure)
    return figure
