"""A comparison's figures over seeds, as tables to read and as records to compute with."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import NamedTuple

import numpy as np

from suffice.analysis.reports.comparison import Comparison, heading
from suffice.analysis.reports.statistics import (
    SEEDS_FOR_QUARTILES,
    interquartile_mean,
    interval,
    with_interval,
)
from suffice.analysis.reports.tables import Table
from suffice.results import number

_MOST_PAIRED = 20
"""With more representations than this, each is set against the first alone."""
DECIMALS = {
    "return": 2,
    "cumulative_regret": 0,
    "log_likelihood": 2,
    "average_reward": 4,
    "discounted_return": 3,
}
"""The metrics that are compared, beside the probes' scores."""


def spelled(values: np.ndarray, metric: str) -> str:
    return with_interval(values, DECIMALS.get(metric, 2))


class Statistic(NamedTuple):
    representation: str
    minus: str
    """The representation that is subtracted, seed by seed; or empty."""
    metric: str
    target: str
    statistic: str
    n: int
    """The seeds that have the figure. Unless all do, there is no value."""
    value: float | None
    low: float | None
    high: float | None


@dataclass(frozen=True)
class Summary:
    comparison: Comparison

    @property
    def figures(self) -> dict[tuple[str, str], str]:
        """The metric and the target of each figure that is compared, and its title."""
        c = self.comparison
        return {
            **{(own, ""): own.replace("_", " ") for own in DECIMALS if c.has_figures(own)},
            **{(f"probe_{score}", label): c.label_title(label) for label, score in c.labels.items()},
        }

    @property
    def pairs(self) -> list[tuple[str, str]]:
        first, *others = names = self.comparison.representations
        return (
            list(combinations(names, 2)) if len(names) <= _MOST_PAIRED else [(first, own) for own in others]
        )

    def statistics(self) -> Iterator[Statistic]:
        c, figures = self.comparison, self.figures
        kinds = {"mean": interval} | ({"iqm": interquartile_mean} if self._has_quartiles else {})
        for name, other in [*((own, "") for own in c.representations), *self.pairs]:
            for figure in figures:
                values = c.values(name, *figure) - (c.values(other, *figure) if other else 0)
                for kind, summarise in kinds.items() if not other else [("mean", interval)]:
                    found = (None if math.isnan(own) else own for own in summarise(values))
                    yield Statistic(name, other, *figure, kind, int(np.isfinite(values).sum()), *found)

    @property
    def headline(self) -> Table:
        c = self.comparison
        rows = [
            (
                name,
                *(with_interval(c.scores(name, label)) for label in c.labels),
                *self._return_cells(name).values(),
            )
            for name in c.representations
        ]
        header = ("representation", *map(c.label_title, c.labels), *self._return_cells(c.representations[0]))
        return Table("Summary", header, rows, "Labels are scored by the MLP probe, on held-out episodes.")

    def differences(self, pairs: Sequence[tuple[str, str]]) -> Table:
        def cell(first: str, second: str, figure: tuple[str, str]) -> str:
            values = self.comparison.values
            return spelled(values(first, *figure) - values(second, *figure), figure[0])

        figures = self.figures
        return Table(
            "Differences",
            ("this", "minus this", *figures.values()),
            [(*pair, *(cell(*pair, figure) for figure in figures)) for pair in pairs if figures],
            "Paired by seed. Each interval stands alone: of twenty true differences of zero, about one will "
            "seem real.",
        )

    @property
    def tables(self) -> list[Table]:
        every = self.headline, self.differences(self.pairs), self._tuning, self._encoders, self._probes
        return [table for table in every if table.rows]

    def __str__(self) -> str:
        c = self.comparison
        against_first = self.differences(self.pairs[: len(c.representations) - 1])
        tables = [own.text for own in (self.headline, against_first, self._tuning) if own.rows]
        sentences = [f"{name}: {c.finding(name)}" for name in c.representations]
        remarks = filter(None, [c.ranking, c.unobservable, c.others])
        return "\n".join([heading(c.title, c.seeds), "", *tables, *sentences, *remarks, ""])

    @property
    def _has_quartiles(self) -> bool:
        return len(self.comparison.seeds) >= SEEDS_FOR_QUARTILES

    def _return_cells(self, name: str) -> dict[str, str]:
        if not self.comparison.has_returns:
            return {}
        returns = self.comparison.values(name, "return")
        quartiles = {"its interquartile mean": interquartile_mean(returns).spelled()}
        return {
            "return": with_interval(returns),
            **(quartiles if self._has_quartiles else {}),
            "by seed": " ".join(map(number, returns)),
        }

    @property
    def _tuning(self) -> Table:
        c = self.comparison
        return Table(
            "Tuning",
            ("representation", "agent's settings", "return on the tuning seeds", "chosen"),
            [
                (name, tried, number(c.unseeded(name, "tuning_return", tried)), "yes" * (tried in chosen))
                for name in c.representations
                for chosen in [c.targets("tuned_return", name)]
                for tried in c.targets("tuning_return", name)
            ],
            "The mean over seeds that no other figure here uses. A dash is a setting that diverged.",
        )

    @property
    def _encoders(self) -> Table:
        c = self.comparison
        return Table(
            "Encoders",
            ("representation", "information, held out", "I(Z; S) at most, in nats", "active dimensions"),
            [
                (
                    name,
                    "; ".join(c.information(name)) or "-",
                    *(number(c.values(name, own).mean()) for own in ("bottleneck_kl", "active_dimensions")),
                )
                for name in c.having("active_dimensions")
            ],
        )

    @property
    def _probes(self) -> Table:
        c = self.comparison

        def line(name: str, label: str) -> tuple[str, ...]:
            chance, error = (
                number(c.values(name, own, label).mean()) for own in ("chance_accuracy", "probe_rmse")
            )
            return (
                label,
                number(c.scores(name, label, "linear").mean()),
                with_interval(c.scores(name, label)),
                " ".join(map(number, c.scores(name, label))),
                number(c.scores(name, label, "mean").mean()),
                f"{error} {c.unit('probe_rmse', label)}" if c.labels[label] == "r2" else f"chance {chance}",
                c.verdict(name, label),
            )

        return Table(
            "Probes",
            (
                "representation",
                "label",
                "linear",
                "MLP",
                "by seed",
                "MLP on the mean",
                "error or chance",
                "verdict",
            ),
            [
                (name * (not index), *line(name, label))
                for name in c.probed
                for index, label in enumerate(c.labels)
            ],
            "Scores are R², or accuracy for a category; the error is a root mean square. "
            "A bottlenecked encoder's representation is its sample. Its mean leaks what the bottleneck "
            "removed, and is shown only for comparison.",
        )
