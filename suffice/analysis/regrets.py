"""The runs of the loop in one world, over seeds and the points of a grid, read from the tidy table."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from suffice.analysis.comparison import Comparison
from suffice.analysis.models import STANDARD
from suffice.analysis.statistics import interval, with_interval
from suffice.results import COLUMNS, number, text_table


@dataclass(frozen=True)
class Regrets:
    whole: Comparison
    header = (
        "posterior",
        "settings",
        "cumulative regret",
        "by seed",
        "last round, an episode",
        "final return",
    )

    @property
    def env(self) -> str:
        return self.whole.env

    @property
    def representations(self) -> list[str]:
        return self.whole.representations

    @cached_property
    def points(self) -> dict[str, Comparison]:
        """Each point of the grid, by its settings."""
        frame = self.whole.frame
        swept = [column for column in frame if column not in COLUMNS]
        titles = [", ".join(f"{key} = {own[key]}" for key in swept) for own in frame.to_dict("records")]
        return {
            str(title): Comparison(self.env, own)
            for title, own in frame.groupby(np.array(titles), sort=False)
        }

    def curves(self, name: str) -> list[pd.DataFrame]:
        """For each point of the grid: episodes down, seeds across."""
        return [point.curves(name, "cumulative_regret") for point in self.points.values()]

    def totals(self, name: str) -> np.ndarray:
        """For each seed, the mean over the grid. No point is picked, so none is picked by its luck."""
        return np.mean([point.values(name, "cumulative_regret") for point in self.points.values()], 0)

    @property
    def reference(self) -> str:
        rows = self.whole.frame[self.whole.frame.metric == "reference_return"]
        return (
            f"Reference: {rows.target.iloc[0]}, with return {number(rows.value.mean())}." if len(rows) else ""
        )

    @property
    def table(self) -> list[tuple[str, ...]]:
        return [
            (
                name,
                title or "-",
                with_interval(totals := point.values(name, "cumulative_regret"), decimals=0),
                " ".join(number(total, 0) for total in totals),
                with_interval(_last_slope(point.curves(name, "cumulative_regret"))),
                with_interval(point.values(name, "return")),
            )
            for name in self.representations
            for title, point in self.points.items()
        ]

    def finding(self, name: str) -> str:
        if trouble := self.whole.trouble(name):
            return trouble
        slope = np.mean([_last_slope(curves) for curves in self.curves(name)])
        own = f"cumulative regret {with_interval(self.totals(name), 0)}"
        own += f", and {number(slope)} an episode in the last round"
        if name == STANDARD or STANDARD not in self.representations or self.whole.trouble(STANDARD):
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
            [self.whole.heading, "", text_table(self.header, self.table), *sentences, self.reference, ""]
        )


def _last_slope(curves: pd.DataFrame) -> np.ndarray:
    if len(curves) < 2:
        return np.full(curves.shape[1], np.nan)
    return (curves.iloc[-1] - curves.iloc[-2]).to_numpy() / (curves.index[-1] - curves.index[-2])
