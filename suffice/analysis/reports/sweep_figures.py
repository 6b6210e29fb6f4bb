"""The picture of a sweep."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from suffice.analysis.reports.drawing import WIDTH, add_legend, draw_curves
from suffice.analysis.reports.sweeps import Sweep

_COLUMNS, _MOST_TICKS, _WIDE_RATIO = 3, 8, 4


def against_setting(sweep: Sweep) -> Figure:
    """A panel for the return, and one for what is kept of each label."""
    columns = len(sweep.figures) if len(sweep.figures) <= _COLUMNS + 1 else _COLUMNS
    rows = -(-len(sweep.figures) // columns)
    figure = Figure(figsize=(WIDTH, 0.7 + 2.7 * rows))
    figure.set_layout_engine("constrained", h_pad=0.1)
    for index, (key, title) in enumerate(sweep.figures.items(), 1):
        axes = figure.add_subplot(rows, columns, index)
        places = _lay_out(axes, sweep.settings)
        tables = {name: sweep.values(name, key) for name in sweep.first.representations}
        curves = {
            name: pd.DataFrame(own, places).sort_index()
            for name, own in tables.items()
            if np.isfinite(own).any()
        }
        if key[0].startswith("probe"):
            axes.update_datalim([(places[0], 0), (places[0], 1)])
        draw_curves(axes, sweep.first, curves, marker="o")
        axes.set_title(title, fontweight="bold", loc="left")
        axes.set_xlabel(sweep.setting)
        axes.tick_params(labelsize=9)
    add_legend(figure)
    return figure


def _lay_out(axes: Axes, settings: list[Any]) -> list[float]:
    """Where each setting lies. Numbers that grow by factors get a log scale, with room for a zero."""
    numeric = all(type(own) in (int, float) for own in settings)
    places = settings if numeric else list(range(len(settings)))
    gaps = np.diff(sorted(places))
    if min(places) >= 0 and gaps[-1] >= _WIDE_RATIO * gaps[0]:
        axes.set_xscale("symlog", linthresh=min(filter(None, places)), linscale=0.6)
    if len(settings) <= _MOST_TICKS or not numeric:
        names = [f"{own:g}" if numeric else str(own) for own in settings]
        slant: dict[str, Any] = {"rotation": 30, "ha": "right"} if len("".join(names)) > 30 else {}
        axes.set_xticks(places, names, **slant)
        axes.minorticks_off()
    return places
