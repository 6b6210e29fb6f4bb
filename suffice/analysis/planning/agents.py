"""The agents of one world side by side, against real steps, read from the tidy table."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from suffice.analysis.planning.foresight import Foresight
from suffice.analysis.reports.comparison import SHORTFALL, Comparison, heading, titled
from suffice.analysis.reports.statistics import interval, with_interval
from suffice.analysis.reports.tables import Table
from suffice.results import number


class Entrant(NamedTuple):
    title: str
    comparison: Comparison
    metric: str

    def returns(self, name: str) -> np.ndarray:
        return self.comparison.values(name, self.metric)

    def curves(self, name: str) -> pd.DataFrame:
        return self.comparison.curves(name, self.metric)

    def exploitation(self, name: str) -> str:
        c = self.comparison
        if self.metric != "return" or "" not in c.targets("exploitation", name):
            return "-"
        return f"{with_interval(c.values(name, 'exploitation'))} {c.unit('exploitation', '')}"


@dataclass(frozen=True)
class Agents:
    comparisons: Sequence[Comparison]
    """That differ in their agent alone."""

    @property
    def first(self) -> Comparison:
        return self.comparisons[0]

    @property
    def title(self) -> str:
        return f"{_held(self.first)}: agents and planning"

    @cached_property
    def foresight(self) -> Foresight:
        found = [Foresight(own) for own in self.comparisons]
        return max(found, key=lambda own: len(own.names))

    @cached_property
    def entrants(self) -> list[Entrant]:
        """Each agent, followed by what it is measured against."""
        kinds = {
            "return": "{}",
            "control_return": "{}'s control",
            "true_dynamics_return": "{} on the true dynamics",
        }
        return [
            Entrant(title.format(own.agent), own, metric)
            for own in self.comparisons
            for metric, title in kinds.items()
            if metric == "return" or own.has_figures(metric)
        ]

    @property
    def representations(self) -> list[str]:
        """Those on which an agent has a curve."""
        names = self.first.representations
        return [name for name in names if any(len(own.curves(name)) for own in self.entrants)]

    @property
    def uniform(self) -> float:
        """The return of uniform actions, by the agent that played the most episodes."""
        return min(
            self.comparisons, key=lambda own: np.nan_to_num(own.pooled("uniform_return_error"), nan=np.inf)
        ).pooled("uniform_return")

    @cached_property
    def goal(self) -> float:
        """Most of the way from uniform actions to the best mean return here. NaN if a run is missing."""
        means = [own.returns(name).mean() for own in self.entrants for name in self.representations]
        uniform = self.uniform
        best = max(filter(np.isfinite, means), default=uniform)
        missing = any(own.trouble(name) for own in self.comparisons for name in own.representations)
        return best - SHORTFALL * (best - uniform) if best > uniform and not missing else np.nan

    @property
    def table(self) -> Table:
        rows = [
            (
                name * (not index),
                own.title,
                f"{curves.index[-1]:,}" if len(curves := own.curves(name)) else "-",
                with_interval(own.returns(name)),
                own.comparison.trouble(name) or " ".join(map(number, own.returns(name))),
                " ".join(self._steps_to_goal(curves[seed]) for seed in curves if len(curves)) or "-",
                own.exploitation(name),
            )
            for name in self.representations
            for index, own in enumerate(self.entrants)
        ]
        goal = f"steps to {number(self.goal)}, by seed" if rows else ""
        return Table(
            "Agents",
            ("representation", "agent", "real steps", "return", "by seed", goal, "exploitation"),
            rows,
            f"The goal is {1 - SHORTFALL:.0%} of the way from uniform actions to the best mean return here. "
            "A curve reaches it at the first of its ten points that is above it, with the rest above it on "
            "average. MBPO's control is plain SAC with the same settings and updates, also where those were "
            "tuned for MBPO. Exploitation is the return that an agent's own model promises, less what the "
            "world pays.",
        )

    @property
    def findings(self) -> Iterator[str]:
        """Whether each model helped, by its control."""
        for control in (own for own in self.entrants if own.metric == "control_return"):
            own = control._replace(metric="return")
            for name in (each for each in self.representations if len(control.curves(each))):
                gains = (
                    own.returns(name) - control.returns(name),
                    (own.curves(name) - control.curves(name)).to_numpy().mean(0),
                )
                end, throughout = map(_judged, gains)
                yield (
                    f"{own.comparison.agent} on {name}, against its control: {end} at the end; "
                    f"{throughout} over the whole curve."
                )

    def __str__(self) -> str:
        table = self.table.text * bool(self.table.rows)
        parts = ["\n".join([table, *self.findings, ""]).strip(), str(self.foresight).strip()]
        return "\n\n".join([heading(self.title, self.first.seeds), *filter(None, parts)]) + "\n"

    def _steps_to_goal(self, curve: pd.Series) -> str:
        values = curve.to_numpy()
        rest = np.cumsum(values[::-1])[::-1] / np.arange(len(values), 0, -1)
        reached = curve.index[np.minimum(values, rest) >= self.goal]
        if len(reached):
            return "≤" * bool(reached[0] == curve.index[0]) + f"{reached[0]:,}"
        return "-" if np.isnan([*values, self.goal]).any() else "never"


def agents(comparisons: Sequence[Comparison]) -> list[Agents]:
    """Where there are several agents, or a model."""
    groups: dict[str, list[Comparison]] = {}
    for own in comparisons:
        groups.setdefault(_held(own), []).append(own)
    return [
        Agents(group)
        for group in groups.values()
        if len(group) > 1 or group[0].finals("exploitation", "model_r2")
    ]


def _held(comparison: Comparison) -> str:
    return titled(comparison.env, {key: own for key, own in comparison.point.items() if key != "agent"})


def _judged(gains: np.ndarray) -> str:
    _, low, high = interval(gains)
    doubt = "inconclusive" if np.isnan(low) else "no clear difference"
    verdict = "better" if low > 0 else "worse" if high < 0 else doubt
    return f"{verdict} ({with_interval(gains)})"
