"""The built-in finite MDPs. Each pays 1 on entering certain states, with a discount of 0.9."""

from collections.abc import Sequence

import numpy as np
from pydantic import Field, PositiveInt

from suffice import registry
from suffice.envs.mdp import MDP, require_size
from suffice.envs.tabular import Tabular


class City(Tabular):
    """The goal takes left then right, or right then left. J_state may merge the two middle states."""

    def tables(self) -> MDP:
        return _from_edges(self, [(1, 2), (0, 3), (3, 0), (0, 0)], goals=[3])


class Light(Tabular):
    """A light (state 0 or 1) says whether to stop or go, and no action affects it. J_inv may merge them."""

    def tables(self) -> MDP:
        return _from_edges(self, [[[2, 2], [3, 3]], [[4, 4], [5, 5]], *[[[0, 1], [0, 1]]] * 4], goals=[2, 5])


class Ring(Tabular):
    """Step either way round a ring. One step back tells the action from a position modulo 3."""

    states: int = Field(default=6, ge=2)

    def tables(self) -> MDP:
        require_size(self.states, 2)
        return _from_edges(self, (np.arange(self.states)[:, None] + [-1, 1]) % self.states, goals=[0])


class Periodic(Tabular):
    """Two loops of three steps, where no horizon rescues the multi-step inverse (Levine et al. 2024)."""

    def tables(self) -> MDP:
        return _from_edges(self, [(1, 3), (2, 2), (0, 0), (4, 4), (0, 0)], goals=[2])


class Gridworld(Tabular):
    """Go left, right, down or up to the far corner, beside a lamp that changes colour one step in four."""

    width: int = Field(default=2, ge=2)
    height: int = Field(default=2, ge=2)
    colours: PositiveInt = 2

    def tables(self) -> MDP:
        sizes = self.width, self.height, self.colours
        require_size(self.width * self.height * self.colours, 4)
        x, y, lamp = np.indices(sizes).reshape(3, -1, 1, 1)
        across, up = np.array([[-1, 1, 0, 0], [0, 0, -1, 1]])[..., None]
        after = np.broadcast_arrays(x + across, y + up, lamp + (np.arange(4) == 0))
        edges = np.ravel_multi_index(tuple(after), sizes, mode=("clip", "clip", "wrap"))
        goals = np.flatnonzero((x == self.width - 1) & (y == self.height - 1))
        return _from_edges(self, edges, goals, x=self.width, y=self.height, lamp=self.colours)


def from_successors(edges: Sequence | np.ndarray) -> np.ndarray:
    """Transitions, from the equally likely successors of each state and action: [states, actions, ...]."""
    successors = np.reshape(edges, (*np.shape(edges)[:2], -1))
    states, actions, count = successors.shape
    transitions = np.zeros((states, actions, states))
    np.add.at(transitions, (*np.indices((states, actions, 1), sparse=True)[:2], successors), 1 / count)
    return transitions


def _from_edges(
    world: Tabular, edges: Sequence | np.ndarray, goals: Sequence[int] | np.ndarray, **factors: int
) -> MDP:
    rewards = np.isin(np.arange(len(edges)), goals)
    return MDP(from_successors(edges), rewards, name=registry.spelled(world), factors=factors)
