"""Each representation's forecasts side by side, read from the tidy table."""

from dataclasses import dataclass

import numpy as np

from suffice.analysis.reports.comparison import Comparison
from suffice.analysis.reports.statistics import with_interval
from suffice.analysis.reports.tables import Table
from suffice.results import number

LEVEL = 0.9
"""Of the interval whose coverage is followed against horizon."""


@dataclass(frozen=True)
class Foresight:
    comparison: Comparison

    @property
    def names(self) -> list[str]:
        return self.comparison.having("model_r2")

    @property
    def labels(self) -> dict[str, str]:
        """Each label's score: "rmse" or "accuracy"."""
        c = self.comparison
        return {label: kind for kind in ("rmse", "accuracy") for label in c.targets(f"forecast_{kind}")}

    def score_title(self, label: str) -> str:
        unit = self.comparison.unit("forecast_rmse", label)
        return "accuracy" if self.labels[label] == "accuracy" else f"error, {unit}".rstrip(", ")

    @property
    def tables(self) -> list[Table]:
        return [own for own in (self._errors, self._one_step, self._exploitation) if own.rows]

    def __str__(self) -> str:
        return "\n".join(f"{own.title}\n{own.text}" for own in self.tables)

    def _mean(self, name: str, metric: str, target: str = "", decimals: int = 2) -> str:
        return number(self.comparison.values(name, metric, target).mean(), decimals)

    @property
    def _errors(self) -> Table:
        c = self.comparison

        def line(name: str, label: str, kind: str) -> tuple[str, ...]:
            curve = c.curves(name, f"forecast_{kind}", label).to_numpy()
            return (
                label,
                self.score_title(label),
                *(number(curve[step].mean() if len(curve) else None) for step in (0, 1)),
                with_interval(c.values(name, f"forecast_{kind}", label)),
                *(self._mean(name, f"{own}_{kind}", label) for own in ("unchanged", "guess")),
                self._mean(name, "forecast_coverage", label),
            )

        horizons = sorted({row.value or 0 for row in c.finals("forecast_horizon")})
        ahead = " or ".join(f"{own:.0f}" for own in horizons)
        return Table(
            "Forecasts of the labels",
            (
                *("representation", "label", "score", "now", "next step", f"{ahead} ahead"),
                *("unchanged", "guess", f"inside {LEVEL:.0%}"),
            ),
            [
                (name * (not index), *line(name, *label))
                for name in self.names
                for index, label in enumerate(self.labels.items())
            ],
            "An ensemble runs on from a real z under the actions that were taken, and the MLP probe reads "
            "its particles. Now is the probe's own error. The last three are for the furthest forecast: "
            "holding the first reading, the best constant, and how often the real z reads inside the "
            f"particles' middle {LEVEL:.0%}.",
        )

    @property
    def _one_step(self) -> Table:
        columns = {f"{own} R²": ("model_r2", own, 2) for own in ("z", "reward", "ending")}
        columns |= {own: ("model_uncertainty", own, 4) for own in ("aleatoric", "epistemic")}
        columns |= {
            f"inside {own}": ("calibration", own, 2) for own in self.comparison.targets("calibration")
        }
        return Table(
            "One step ahead",
            ("representation", *columns),
            [(name, *(self._mean(name, *own) for own in columns.values())) for name in self.names],
            "On held-out episodes. Aleatoric (noise) and epistemic (the elites' disagreement) are shares of "
            "z's variance. A calibrated ensemble's intervals hold the real z as often as they claim. "
            "A z that holds little is easy to predict, so these do not rank representations.",
        )

    @property
    def _exploitation(self) -> Table:
        c = self.comparison

        def line(name: str) -> tuple[str, ...]:
            gaps, errors = (c.values(name, own, "offline") for own in ("exploitation", "exploitation_error"))
            return (
                *(self._mean(name, f"{own}_return", "offline") for own in ("promised", "paid")),
                with_interval(gaps),
                number(np.mean(errors)),
            )

        return Table(
            f"Return of plans, {c.unit('exploitation', 'offline')}",
            ("representation", "promised", "paid", "exploitation", "standard error in a seed"),
            [(name, *line(name)) for name in self.names if "offline" in c.targets("exploitation", name)],
            "Plans are made in the ensemble, and followed to their end in the real world. Exploitation is "
            "the promised return less the paid one.",
        )
