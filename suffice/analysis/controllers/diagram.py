"""A controller as the graph that it really walks: each edge with its share of all steps."""

from collections import defaultdict
from dataclasses import dataclass
from typing import NamedTuple

import jax
import numpy as np

from suffice import seeds
from suffice.analysis.reports.tables import Table
from suffice.encoders.controllers import Controller, Tables
from suffice.rl.controllers.chains import occupancy
from suffice.rl.controllers.joint import Joint
from suffice.rl.controllers.sampled import IState
from suffice.rl.controllers.task import Task
from suffice.spaces import Discrete

_RAREST, _MOST_PRINTED, _MOST_LINES = 1e-3, 40, 4
_FIRST = "(start)"


class Edge(NamedTuple):
    node: int
    observation: str
    """Empty where observations have no names. So is a continuous action."""
    following: int
    action: str
    chance: float
    """Of this successor and action, given the node and the observation."""
    share: float


class Arrow(NamedTuple):
    """All the edges from one node to another."""

    node: int
    following: int
    share: float
    label: str


@dataclass(frozen=True)
class Diagram:
    """Edges with under 0.1% of the steps are left out. Under a discount, early steps weigh more."""

    edges: tuple[Edge, ...]

    @classmethod
    def of(cls, task: Task, controller: Controller, seed: int) -> Diagram:
        if task.has_tables and isinstance(controller, Tables) and not controller.expected:
            chain = Joint(task.situations, controller)
            flows = chain.flows(occupancy(chain, task.discount))
        else:
            flows = _simulated_flows(task, controller, seed)
        space = controller.spec.actions
        actions = list(map(str, range(space.count))) if isinstance(space, Discrete) else [""]
        observations = [""]
        if task.has_tables:
            actions, observations = list(task.model.names.actions), [*task.model.names.observations, _FIRST]
        totals = flows.sum((2, 3))
        return cls(
            tuple(
                Edge(g, observations[y], h, actions[u], flows[y, g, u, h] / totals[y, g], flows[y, g, u, h])
                for g, y, u, h in np.argwhere(flows.swapaxes(0, 1) >= _RAREST).tolist()
            )
        )

    @property
    def nodes(self) -> list[int]:
        return sorted({node for edge in self.edges for node in (edge.node, edge.following)})

    @property
    def arrows(self) -> list[Arrow]:
        """The busiest first. A label has a line for each action: `observations / action`."""
        grouped: dict[tuple[int, int], list[Edge]] = defaultdict(list)
        for edge in self.edges:
            grouped[edge.node, edge.following].append(edge)
        arrows = [Arrow(*ends, sum(edge.share for edge in own), _label(own)) for ends, own in grouped.items()]
        return sorted(arrows, key=lambda arrow: -arrow.share)

    def table(self, most: int | None = None) -> Table:
        busiest = set(sorted(self.edges, key=lambda edge: -edge.share)[:most])
        rows = [
            (str(node), seen or "any", str(following), action or "-", f"{chance:.2f}", f"{share:.1%}")
            for node, seen, following, action, chance, share in self.edges
            if (node, seen, following, action, chance, share) in busiest
        ]
        return Table("Edges", ("node", "observation", "next node", "action", "chance", "of all steps"), rows)

    def to_dot(self) -> str:
        """For Graphviz."""
        escapes = str.maketrans({"\\": "\\\\", '"': '\\"', "\n": "\\n"})
        lines = (
            f'  {node} -> {to} [label="{label.translate(escapes)}"];\n' for node, to, _, label in self.arrows
        )
        return "digraph controller {\n  node [shape=circle];\n" + "".join(lines) + "}\n"

    def __str__(self) -> str:
        rest = len(self.edges) - _MOST_PRINTED
        return self.table(_MOST_PRINTED).text + f"and {rest:,} rarer edges\n" * (rest > 0)


def _simulated_flows(task: Task, controller: Controller, seed: int) -> np.ndarray:
    """[y, g, u, h]. A distribution over nodes counts as its likeliest one."""
    with IState().simulator(task, seeds.key(seed, "diagram")) as simulate:
        steps = jax.device_get(simulate(controller))
    (before, after, choice), space = steps.decision, controller.spec.actions
    seen, observations = np.zeros(steps.time.shape, int), 1
    if task.has_tables:
        observations = task.model.observations + 1
        seen = np.where(steps.time == 0, observations - 1, steps.observation.argmax(-1))
    action, actions = (choice, space.count) if isinstance(space, Discrete) else (0 * seen, 1)
    flows = np.zeros((observations, controller.nodes, actions, controller.nodes))
    np.add.at(
        flows, (seen, before.argmax(-1), action, after.argmax(-1)), steps.real * task.discount**steps.time
    )
    return flows / flows.sum()


def _label(edges: list[Edge]) -> str:
    by_action: dict[str, list[str]] = defaultdict(list)
    for edge in sorted(edges, key=lambda edge: -edge.share):
        by_action[edge.action].append(edge.observation + f" ({edge.chance:.0%})" * int(edge.chance < 0.995))
    lines = [
        " / ".join(filter(None, (", ".join(_cut(seen)).strip(), action)))
        for action, seen in by_action.items()
    ]
    return "\n".join(_cut(lines))


def _cut(parts: list[str]) -> list[str]:
    return parts if len(parts) <= _MOST_LINES else [*parts[: _MOST_LINES - 1], "…"]
