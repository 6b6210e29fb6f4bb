"""A finite POMDP as sparse float64 tables."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import csr_array

from suffice.envs.mdp import MDP, numbers, probabilities, require_size
from suffice.errors import SufficeError

MOST_ENTRIES = 2**25


class Names(NamedTuple):
    states: Sequence[str]
    actions: Sequence[str]
    observations: Sequence[str]


class Moves(NamedTuple):
    """Every transition that can happen, in the order of `row`."""

    row: np.ndarray
    """state * actions + action."""
    following: np.ndarray
    chance: np.ndarray
    reward: np.ndarray
    """[moves, 1], or [moves, observations] where it depends on what is observed."""


@dataclass(frozen=True, eq=False, repr=False)
class POMDP:
    """An action leads to a state, which gives an observation. There is none before the first action.

    A file's probabilities stay as written, so a distribution may miss 1 by 1e-5. `normalised` removes that.
    """

    moves: Moves
    emissions: csr_array
    """[following state * actions + action, observations]."""
    start: np.ndarray
    discount: float
    names: Names
    name: str = "pomdp"
    from_costs: bool = False
    """Whether the rewards are a file's costs, negated."""

    @classmethod
    def hiding(cls, mdp: MDP, emissions: ArrayLike, names: Names | None = None) -> POMDP:
        """An MDP seen through `emissions`: [states, observations], or [states, actions, observations].

        It starts from the MDP's `start`, or else uniformly.
        """
        shape = numbers("emissions", emissions).shape
        leading = (mdp.states, mdp.actions)[: 2 if len(shape) > 2 else 1]
        given = probabilities("emissions", emissions, (*leading, *shape[-1:]))
        sizes = mdp.states, mdp.actions, shape[-1]
        names = names or Names(*map(numbered, sizes))
        if tuple(map(len, names)) != sizes:
            raise SufficeError(f"The names must be of {sizes} states, actions and observations.")
        state, action, following = np.nonzero(mdp.transitions)
        reward = mdp.rewards[following] if mdp.rewards.ndim == 1 else mdp.rewards[state, action]
        chance = mdp.transitions[state, action, following]
        return cls(
            Moves(state * mdp.actions + action, following, chance, reward[:, None]),
            csr_array(np.broadcast_to(given.reshape(mdp.states, -1, sizes[2]), sizes).reshape(-1, sizes[2])),
            np.full(mdp.states, 1 / mdp.states) if mdp.start is None else mdp.start,
            mdp.discount,
            names,
            mdp.name,
        )

    def __repr__(self) -> str:
        return (
            f"{self.name}: {self.states:,} states, {self.actions:,} actions, "
            f"{self.observations:,} observations, discount {self.discount:g}"
        ) + "; its costs count as negative rewards" * self.from_costs

    def __eq__(self, other: object) -> bool:
        return isinstance(other, POMDP) and self._identity == other._identity

    def __hash__(self) -> int:
        return hash(self.fingerprint)

    @property
    def _identity(self) -> tuple[str, str, Names]:
        return self.fingerprint, self.name, self.names

    @cached_property
    def fingerprint(self) -> str:
        seen = self.emissions
        digest = hashlib.sha256(f"{seen.shape} {self.moves.reward.shape} {self.discount}".encode())
        for table in (*self.moves, seen.indptr, seen.indices, seen.data, self.start):
            digest.update(np.ascontiguousarray(table, float).data)
        return digest.hexdigest()

    @property
    def states(self) -> int:
        return len(self.names.states)

    @property
    def actions(self) -> int:
        return len(self.names.actions)

    @property
    def observations(self) -> int:
        return len(self.names.observations)

    @cached_property
    def transitions(self) -> csr_array:
        """[state * actions + action, following state]."""
        row, following, chance, _ = self.moves
        return csr_array((chance, (row, following)), shape=(self.states * self.actions, self.states))

    @property
    def arrivals(self) -> np.ndarray:
        """For each move, the row of `emissions` that its observation comes from."""
        return self.moves.following * self.actions + self.moves.row % self.actions

    @cached_property
    def rewards(self) -> np.ndarray:
        """[states, actions], expected over what follows."""
        return np.bincount(self.moves.row, self.moves.chance * self._paid).reshape(self.states, self.actions)

    @property
    def _paid(self) -> np.ndarray:
        """Each move's reward, expected over the observation."""
        if (reward := self.moves.reward).shape[1] == 1:
            return self.emissions.sum(1)[self.arrivals] * reward[:, 0]
        return (self.emissions[self.arrivals] * reward).sum(1)

    @cached_property
    def normalised(self) -> POMDP:
        row, _, chance, _ = self.moves
        return replace(
            self,
            moves=self.moves._replace(chance=chance / np.bincount(row, chance)[row]),
            emissions=csr_array(self.emissions / self.emissions.sum(1)[:, None]),
            start=self.start / self.start.sum(),
        )

    @cached_property
    def _left(self) -> np.ndarray:
        source = self.moves.row // self.actions
        return np.bincount(source[source != self.moves.following], minlength=self.states) > 0

    @cached_property
    def absorbing(self) -> np.ndarray:
        """Whether each state can be entered from another, and never left."""
        source, following = self.moves.row // self.actions, self.moves.following
        return (np.bincount(following[source != following], minlength=self.states) > 0) & ~self._left

    @property
    def ends(self) -> np.ndarray:
        """The absorbing states in which the best action pays nothing. An episode is over there."""
        return self.absorbing & (self.rewards.max(1) == 0)

    def continuing(self) -> POMDP:
        """With a restart at the goal: a move into one of the `ends` keeps its reward, and leads to the start.

        Any other absorbing state pays once, and then leads there. States keep their numbers.
        """
        if not self.absorbing.any():
            return self
        # A wall's cell may lie under a uniform start. A restart into it would end the run for good.
        start = self.start * (self._left | (self.absorbing & ~self.ends))
        if not start.any():
            raise SufficeError(f"{self.name} starts where it ends, so it cannot be made continuing.")
        start, (row, following, chance, reward) = start / start.sum(), self.moves
        restarts, firsts = self.ends[following] | self.absorbing[row // self.actions], np.flatnonzero(start)
        copies = np.where(restarts, len(firsts), 1)
        require_entries(int(copies.sum()) * reward.shape[1], f"The continuing form of {self.name}")
        reward = np.where(restarts[:, None], self._paid[:, None], reward)
        row, following, chance, reward, restarts = (
            np.repeat(own, copies, axis=0) for own in (row, following, chance, reward, restarts)
        )
        following[restarts] = np.resize(firsts, restarts.sum())
        chance[restarts] *= start[following[restarts]]
        return replace(self, moves=Moves(row, following, chance, reward), start=start)

    def without_penalties(self) -> POMDP:
        return replace(self, moves=self.moves._replace(reward=np.maximum(self.moves.reward, 0)))

    def observed(self) -> MDP:
        """The same world with its state in plain sight, as dense tables."""
        require_size(self.states, self.actions)
        own = self.normalised
        transitions = own.transitions.toarray().reshape(own.states, own.actions, own.states)
        return MDP(
            transitions, own.rewards, own.discount, start=own.start, name=f"{own.name}, fully observed"
        )


def numbered(count: int) -> tuple[str, ...]:
    return tuple(map(str, range(count)))


def require_entries(count: int, subject: str) -> None:
    if count > MOST_ENTRIES:
        raise SufficeError(
            f"{subject} needs a table of {count:,} numbers, and the limit is {MOST_ENTRIES:,}."
        )
