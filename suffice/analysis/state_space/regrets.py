"""The runs of the loop in one world, over seeds and the points of a sweep, read from the tidy table."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from suffice.analysis.reports.comparison import Comparison, heading, titled
from suffice.analysis.reports.statistics import interval, with_interval
from suffice.analysis.reports.tables import Table
from suffice.analysis.state_space.models import STANDARD
from suffice.results import number


@dataclass(frozen=True)
class Regrets:
    points: Sequence[Comparison]

    @property
    def first(self) -> Comparison:
        return self.points[0]

    @property
    def title(self) -> str:
        return _held(self.first)

    @property
    def representations(self) -> list[str]:
        return self.first.representations

    def trouble(self, name: str) -> str:
        return "; ".join(dict.fromkeys(filter(None, (point.trouble(name) for point in self.points))))

    def curves(self, name: str) -> list[pd.DataFrame]:
        """For each point of the sweep: episodes down, seeds across."""
        return [point.curves(name, "cumulative_regret") for point in self.points]

    def totals(self, name: str) -> np.ndarray:
        """For each seed, the mean over the sweep. No point is picked, so none is picked by its luck."""
        return np.mean([point.values(name, "cumulative_regret") for point in self.points], 0)

    @property
    def reference(self) -> str:
        rows = [row for point in self.points for row in point.finals("reference_return")]
        mean = np.array([row.value for row in rows], float).mean() if rows else None
        return f"Reference: {rows[0].target}, with return {number(mean)}." if rows else ""

    @property
    def table(self) -> Table:
        rows = [
            (
                name,
                ", ".join(f"{key} = {value}" for key, value in point.point.items()) or "-",
                with_interval(totals := point.values(name, "cumulative_regret"), decimals=0),
                " ".join(number(total, 0) for total in totals),
                with_interval(_last_slope(point.curves(name, "cumulative_regret"))),
                with_interval(point.values(name, "return")),
            )
            for name in self.representations
            for point in self.points
        ]
        header = (
            "posterior",
            "settings",
            "cumulative regret",
            "by seed",
            "last round, an episode",
            "final return",
        )
        return Table("Regret", header, rows)

    def finding(self, name: str) -> str:
        if trouble := self.trouble(name):
            return trouble
        slope = np.mean([_last_slope(curves) for curves in self.curves(name)])
        own = f"cumulative regret {with_interval(self.totals(name), 0)}"
        own += f", and {number(slope)} an episode in the last round"
        if name == STANDARD or STANDARD not in self.representations or self.trouble(STANDARD):
            return own
        excess = self.totals(name) - self.totals(STANDARD)
        _, low, high = interval(excess)
        if np.isnan(low):
            return f"{own}; inconclusive against {STANDARD} (one seed)"
        verdict = (
            "more regret than" if low > 0 else "less regret than" if high < 0 else "no clear difference from"
        )
        return f"{own}; {verdict} {STANDARD} ({with_interval(excess, 0)})"

    def __str__(self) -> str:
        sentences = [f"{name}: {self.finding(name)}" for name in self.representations]
        return "\n".join(
            [
                heading(self.title, self.first.seeds),
                "",
                self.table.text,
                *sentences,
                self.reference,
                "",
            ]
        )


def regrets(comparisons: Sequence[Comparison]) -> list[Regrets]:
    """Points are pooled only where they share the world and the length of the loop."""
    return [
        Regrets([own for own in comparisons if _held(own) == held])
        for held in dict.fromkeys(map(_held, comparisons))
    ]


def _held(point: Comparison) -> str:
    return titled(
        point.env, {key: own for key, own in point.point.items() if key.startswith(("env.", "loop."))}
    )


def _last_slope(curves: pd.DataFrame) -> np.ndarray:
    if len(curves) < 2:
        return np.full(curves.shape[1], np.nan)
    return (curves.iloc[-1] - curves.iloc[-2]).to_numpy() / (curves.index[-1] - curves.index[-2])
