"""Every partition of a small MDP, under each objective."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from suffice import progress
from suffice.analysis.exact.joint import Joint, Process, Unit
from suffice.analysis.exact.objectives import DEFAULTS, ExactObjective, Objectives, kept, named_objectives
from suffice.analysis.exact.partitions import (
    equal_rows,
    every_partition,
    merges_across,
    same_futures,
    slack,
    spelled,
)
from suffice.analysis.exact.plates import Gallery, Graph, Plate, distinct_points
from suffice.analysis.exact.sufficiency import KEPT, conditions, preamble, start_of
from suffice.analysis.exact.witnesses import Witness, best_actions, witness_for
from suffice.analysis.reports.reported import Reported
from suffice.envs.lookup import AnMDP, as_mdp
from suffice.envs.mdp import MDP, sampling
from suffice.errors import SufficeError
from suffice.results import Row, measured
from suffice.rl.dynamic_programming import q_star

MOST_STATES = 12
_TIE = 1e-13
_RESOLUTION = 1e-6
"""Information falls with the square of a difference between states, so a tie can hide one of this size."""
_VALUES_AT_ONCE = 2**18


@dataclass(frozen=True, eq=False)
class Landscape:
    """The partitions of one process, and which of them suffice."""

    process: Process

    @cached_property
    def partitions(self) -> np.ndarray:
        states = self.process.mdp.states
        return _few_partitions(states) if states < 9 else every_partition(states)

    def values(
        self, objectives: Mapping[str, ExactObjective], report: progress.Report | None = None
    ) -> dict[str, np.ndarray]:
        """Each objective on each partition, in batches of like size that fit the cache."""
        mdp, sizes, done = self.process.mdp, self.partitions.max(1) + 1, 0
        at_once = max(_VALUES_AT_ONCE // (mdp.states**2 * mdp.actions), 1)
        values, order = {name: np.empty(len(sizes)) for name in objectives}, np.argsort(sizes, stable=True)
        for rows in np.split(order, range(at_once, len(order), at_once)):
            joint = Joint(self.process, np.eye(sizes[rows[-1]])[self.partitions[rows]])
            for name, objective in objectives.items():
                values[name][rows] = objective(joint)
            if report:
                report(done := done + len(rows))
        return values

    @cached_property
    def _twins(self) -> np.ndarray:
        """The coarsest partition that suffices for every reward, as far as a tie can tell."""
        mdp = self.process.mdp
        return same_futures(mdp, _RESOLUTION) if mdp.convention == "next-state" else np.arange(mdp.states)

    @cached_property
    def _q(self) -> tuple[np.ndarray, float]:
        q = q_star(self.process.mdp)[np.unique(self._twins, return_index=True)[1][self._twins]]
        return q, slack(q, self.process.mdp.discount)

    @cached_property
    def insufficient(self) -> np.ndarray:
        """For each partition, whether it is not Q*-sufficient for the MDP's reward."""
        return merges_across(self.partitions, equal_rows(*self._q))

    @cached_property
    def insufficient_for_some(self) -> np.ndarray:
        """The same, for some reward of the MDP's convention."""
        return merges_across(self.partitions, self._twins)

    def plainest(self, chosen: np.ndarray) -> tuple[np.ndarray, bool]:
        """The chosen partition with the fewest merges, π*-insufficient ones first; and whether it is one."""
        partitions, best = self.partitions[chosen], best_actions(*self._q)
        disagrees = np.zeros(len(partitions), bool)
        for column in partitions.T:
            disagrees |= ((partitions == column[:, None]) @ ~best).all(1)
        first = np.lexsort((-partitions.max(1), ~disagrees))[0]
        return partitions[first], bool(disagrees[first])

    def witness(self, partition: np.ndarray) -> Witness | None:
        mdp, codes = self.process.mdp, np.eye(partition.max() + 1)[partition]
        return witness_for(mdp, codes, start_of(self.process), mdp.rewards)


def maximisers(values: np.ndarray) -> np.ndarray:
    return values >= values.max() - _TIE * max(np.abs(values).max(), 1)


@dataclass(frozen=True, eq=False)
class Maxima:
    """One objective over every partition."""

    values: np.ndarray
    maximum: float
    maximisers: int
    insufficient: int
    """Maximisers that are not Q*-sufficient for the MDP's reward."""
    insufficient_for_some: int
    """For some reward of the same convention."""
    witness: Witness | None

    @classmethod
    def of(cls, landscape: Landscape, values: np.ndarray) -> Maxima:
        top = maximisers(values)
        failing = top & landscape.insufficient
        witness = landscape.witness(landscape.plainest(failing)[0]) if failing.any() else None
        count, failures, for_some = (
            int(own.sum()) for own in (top, failing, top & landscape.insufficient_for_some)
        )
        return cls(values, float(values.max()), count, failures, for_some, witness)

    @property
    def figures(self) -> dict[str, float]:
        return {
            name: getattr(self, name)
            for name in ("maximum", "maximisers", "insufficient", "insufficient_for_some")
        }

    @property
    def finding(self) -> str:
        if self.witness:
            return f"insufficient, as at the maximiser {spelled(self.witness.codes.argmax(1))}."
        if self.insufficient_for_some:
            return "sufficient for this reward, but not for every reward."
        return "sufficient for every reward of this convention."


@dataclass(frozen=True, repr=False)
class Survey(Reported):
    landscape: Landscape
    kept: np.ndarray
    """I(Z; S) of each partition."""
    objectives: dict[str, Maxima]

    @property
    def partitions(self) -> np.ndarray:
        return self.landscape.partitions

    @property
    def mdp(self) -> MDP:
        return self.landscape.process.mdp

    @cached_property
    def gallery(self) -> Gallery:
        process = self.landscape.process
        plates = [
            Plate(
                name=name,
                setting=f"{preamble(process)} It has {len(self.partitions):,} partitions.",
                finding=own.finding,
                unit=process.unit,
                figures=tuple(own.figures.values()),
                points=distinct_points(
                    self.kept, own.values, self.landscape.insufficient, maximisers(own.values)
                ),
                graph=own.witness and Graph.of(own.witness),
            )
            for name, own in self.objectives.items()
        ]
        return Gallery(self.mdp.name, plates)

    def page(self) -> dict[str, Any]:
        return {"template": "exact", "title": "Every partition, under each objective", "c": self.gallery}

    def to_json(self) -> dict[str, Any]:
        objectives = {
            name: own.figures
            | {
                "witness": own.witness
                and {"partition": own.witness.codes.argmax(1).tolist(), **own.witness.to_json()}
            }
            for name, own in self.objectives.items()
        }
        setting = {**conditions(self.landscape.process), "partitions": len(self.partitions)}
        return {**setting, "objectives": objectives, **super().to_json()}

    def __repr__(self) -> str:
        return str(self.gallery)


def exact(
    mdp: AnMDP,
    objectives: Objectives | None = None,
    *,
    policy: ArrayLike | None = None,
    distribution: ArrayLike | None = None,
    unit: Unit = "bits",
) -> Survey:
    """Value every partition of the states. An objective is sufficient only if all of its maximisers are.

    `policy` and `distribution` say where the data comes from, as in `envs.sampling`.
    """
    mdp = as_mdp(mdp)
    require_enumerable(mdp.states)
    named = named_objectives(DEFAULTS if objectives is None else objectives)
    landscape = Landscape(Process(mdp, sampling(mdp, policy, distribution), unit))
    with progress.track("partitions", len(landscape.partitions)) as report:
        values = landscape.values({KEPT: kept} | named, report)
    maxima = {name: Maxima.of(landscape, values[name]) for name in named}
    rows: list[Row] = []
    for name, own in maxima.items():
        figures = own.figures | ({"value_loss": own.witness.loss.at_most} if own.witness else {})
        rows += [
            measured(metric, value, env=mdp.name, representation=name, unit=unit * (metric == "maximum"))
            for metric, value in figures.items()
        ]
    return Survey(tuple(rows), landscape, values[KEPT], maxima)


def require_enumerable(states: int) -> None:
    if states > MOST_STATES:
        raise SufficeError(
            f"{states:,} states have too many partitions to list; the limit is {MOST_STATES}. Check a given "
            "partition instead, with `suffice sufficiency`: yours, q or bisimulation."
        )


_few_partitions = cache(every_partition)
