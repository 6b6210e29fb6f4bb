"""The audits of one world's representations side by side, read from the tidy table."""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from suffice.analysis.audit.aliasing import Aliased
from suffice.analysis.reports.comparison import NEAR_CEILING, Comparison
from suffice.analysis.reports.statistics import with_interval
from suffice.analysis.reports.tables import Table
from suffice.results import number, text_table

_NOTABLE, _TARGETS_SHOWN = 0.02, 3


@dataclass(frozen=True)
class Audit:
    comparison: Comparison
    aliased: Mapping[str, Sequence[Aliased]]
    unobservable: Collection[str]

    @cached_property
    def tables(self) -> list[Table]:
        every = self._values, self._transitions, self._informations, self._labels, self._aliasing
        return [table for table in every if table.rows]

    @property
    def has_curves(self) -> bool:
        return bool(self.comparison.having("curve_r2", "curve_accuracy"))

    def witnesses(self, name: str) -> list[Aliased]:
        """For the targets that it confuses most, beyond what the supervised reference does."""

        def excess(target: str) -> float:
            own, unavoidable = (self._mean(each, "aliased_share", target) for each in (name, "supervised"))
            return own - np.nan_to_num(unavoidable)

        pairs = [pair for pair in self.aliased.get(name, ()) if pair.target not in self.unobservable]
        targets = [own for own in dict.fromkeys(pair.target for pair in pairs) if excess(own) >= _NOTABLE]
        shown = sorted(targets, key=excess, reverse=True)[:_TARGETS_SHOWN]
        return [pair for target in shown for pair in pairs if pair.target == target]

    def __str__(self) -> str:
        parts = [f"{own.title}\n{own.text}" for own in self.tables]
        for name in self.comparison.representations:
            if pairs := self.witnesses(name):
                rows = [
                    (
                        pair.target,
                        " | ".join(
                            f"{episode}:{step}"
                            for episode, step in zip(pair.episodes, pair.steps, strict=True)
                        ),
                        f"{pair.distance:.1%}",
                        *(" | ".join(map(shown_value, both)) for both in pair.values.values()),
                    )
                    for pair in pairs
                ]
                header = ("differ in", "episode:step", "distance", *pairs[0].values)
                parts.append(f"Pairs that {name} puts together\n{text_table(header, rows)}")
        return "\n".join(parts)

    def _mean(self, name: str, metric: str, target: str = "") -> float:
        return float(self.comparison.values(name, metric, target).mean())

    def _cells(self, name: str, *figures: tuple[str, str]) -> list[str]:
        return [number(self._mean(name, *figure)) for figure in figures]

    @property
    def _values(self) -> Table:
        def loss(name: str) -> str:
            rows = self.comparison.finals("value_loss")
            if any((row.representation, row.status) == (name, "unreliable") for row in rows):
                return "inconclusive: the critic is no better than uniform actions"
            return with_interval(self.comparison.values(name, "value_loss"))

        returns = [("value_return", target) for target in ("probe", "critic", "uniform")]
        return Table(
            "Acting greedily on Q* as fitted from z",
            (
                "representation",
                "return lost",
                "its return",
                "on Q* itself",
                "uniform",
                "R² of Q*",
                "Q* lost a step",
            ),
            [
                [
                    name,
                    loss(name),
                    *self._cells(name, *returns, ("value_r2", "")),
                    number(self._mean(name, "value_gap"), 4),
                ]
                for name in self.comparison.having("value_r2")
            ],
            "Q* is exact in a tabular world, and otherwise the critic of an agent on the true state. "
            "Returns are on fresh episodes. A greedy policy never acts to find something out, so hidden "
            "state costs it more than it costs an agent.",
        )

    @property
    def _transitions(self) -> Table:
        metric, targets = "action_accuracy", ["z", "z, z'", "chance"]
        if not self.comparison.having(metric):
            metric, targets = "action_r2", targets[:2]
        score = "R²" if metric == "action_r2" else "accuracy"
        return Table(
            "Reward and action probes",
            ("representation", "reward R²", f"action {score} from z", "from z and z'", "chance")[
                : 2 + len(targets)
            ],
            [
                [name, *self._cells(name, ("reward_r2", ""), *((metric, target) for target in targets))]
                for name in self.comparison.having("reward_r2")
            ],
            "The reward is read from z, the action and the next z. The action is the one in the data.",
        )

    @property
    def _informations(self) -> Table:
        def cell(name: str, kind: str, target: str) -> str:
            value, ceiling, error = (
                self._mean(name, f"frozen_{own}", target) for own in (kind, "ceiling", "error")
            )
            limit = "" if math.isnan(ceiling) else f" of {number(ceiling)}"
            return f"{number(value)} ({number(error)}){limit}" + ", near the ceiling" * (
                value > (1 - NEAR_CEILING) * ceiling
            )

        columns = ("bound", "forward"), ("bound", "state"), ("estimate", "inverse")
        return Table(
            "Information with the encoder frozen, in nats",
            ("representation", "forward, lower bound", "state, lower bound", "inverse, estimate"),
            [
                [name, *(cell(name, *column) for column in columns)]
                for name in self.comparison.having("frozen_bound")
            ],
            "On test episodes: the figure, its standard error within a seed, and the most that it could be.",
        )

    @property
    def _labels(self) -> Table:
        comparison = self.comparison
        return Table(
            "Controls on the MLP probes",
            ("representation", "label", "test episodes", "where an agent goes", "shuffled labels"),
            [
                [
                    name * (not index),
                    label,
                    *(
                        number(comparison.scores(name, label, kind).mean())
                        for kind in ("probe", "visited", "shuffled")
                    ),
                ]
                for name in self.comparison.having(
                    "shuffled_r2", "shuffled_accuracy", "visited_r2", "visited_accuracy"
                )
                for index, label in enumerate(comparison.labels)
            ],
            "The same probes are scored on fresh episodes of the trained agent. On shuffled labels "
            "they should score chance.",
        )

    @property
    def _aliasing(self) -> Table:
        targets = self.comparison.targets("aliased_share")
        return Table(
            "Share of observations that z puts with one that differs in",
            ("representation", *targets),
            [
                [name, *self._cells(name, *(("aliased_share", target) for target in targets))]
                for name in self.comparison.having("aliased_share")
            ],
            "A label that the observation does not show is aliased by every encoder.",
        )


def shown_value(value: float | None) -> str:
    return "masked" if value is None else f"{value:z.3g}"
