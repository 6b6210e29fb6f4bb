"""Entropies and informations of one transition, seen through representations."""

from dataclasses import dataclass, field
from typing import Literal

import numpy as np
import scipy

from suffice.envs.mdp import MDP, Sampling, chain
from suffice.errors import SufficeError, unknown

Unit = Literal["bits", "nats"]
NATS_IN = {"bits": np.log(2), "nats": 1.0}
_VARIABLES = ("s", "z", "a", "r", "s'", "z'")


@dataclass(frozen=True, eq=False)
class Process:
    """An MDP under a data policy. It keeps the tables that every representation shares."""

    mdp: MDP
    sampling: Sampling
    unit: Unit = "bits"
    _tables: dict[tuple[str, int], np.ndarray] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if self.unit not in NATS_IN:
            raise unknown("unit", self.unit, NATS_IN)

    def table(self, axes: str, k: int) -> np.ndarray:
        """[s, a and r, t]: the marginal over some of "sart", where t is the state k steps on.

        An axis that was summed out has length 1.
        """
        if (axes, k) not in self._tables:
            mdp, (policy, states, _) = self.mdp, self.sampling
            following = "t" if k == 1 else "u"
            operands = {f"sa{following}": (states[:, None] * policy)[..., None] * mdp.transitions}
            if k > 1:
                operands["ut"] = np.linalg.matrix_power(chain(mdp.transitions, policy), k - 1)
            if "r" in axes:
                one_hot = mdp.rewards[..., None] == np.unique(mdp.rewards)
                operands[f"{following}r" if mdp.convention == "next-state" else "sar"] = one_hot.astype(float)
            table = np.einsum(f"{','.join(operands)}->{axes}", *operands.values(), optimize=len(operands) > 1)
            first, last = (mdp.states if axis in axes else 1 for axis in "st")
            self._tables[axes, k] = table.reshape(first, -1, last)
        return self._tables[axes, k]


@dataclass(frozen=True, eq=False)
class Joint:
    """What an exact objective is given. Each method returns one figure for each representation.

    Variables are named in a string, such as "z a". They are the state s, its representation z, the action a
    taken there and its reward r; and s' and z', which come `k` steps later under the data policy.
    """

    process: Process
    representations: np.ndarray
    """[representations, states, codes]: p(z | s)."""
    _entropies: dict[tuple[frozenset[str], int], np.ndarray] = field(default_factory=dict)

    @property
    def mdp(self) -> MDP:
        return self.process.mdp

    def entropy(self, of: str, given: str = "", k: int = 1) -> np.ndarray:
        """H(of | given)."""
        return self._entropy(f"{of} {given}", k) - self._entropy(given, k)

    def information(self, between: str, and_: str, given: str = "", k: int = 1) -> np.ndarray:
        """I(between; and_ | given)."""
        return self.entropy(between, given, k) - self.entropy(between, f"{and_} {given}", k)

    def _entropy(self, text: str, k: int) -> np.ndarray:
        names = frozenset(text.replace(",", " ").split())
        for name in names.difference(_VARIABLES):
            raise unknown("variable", name, _VARIABLES)
        if not isinstance(k, int | np.integer) or k < 1:
            raise SufficeError(f"k is a whole number of steps, at least 1; got {k}.")
        key = names, k if names & {"s'", "z'"} else 1
        if key not in self._entropies:
            self._entropies[key] = self._nats(*key) / NATS_IN[self.process.unit]
        return self._entropies[key]

    def _nats(self, names: frozenset[str], k: int) -> np.ndarray:
        codes, total = self.representations, np.zeros(len(self.representations))
        needed = {"s": {"s", "z"}, "a": {"a"}, "r": {"r"}, "t": {"s'", "z'"}}
        table = self.process.table("".join(axis for axis in needed if names & needed[axis]), k)
        # Beside its own state, a code adds only the entropy of its noise.
        for axis in (axis for axis in "st" if names >= needed[axis]):
            total += scipy.special.entr(codes).sum(-1) @ self.process.table(axis, k).ravel()
        states, table = len(table), table.reshape(1, -1, table.shape[-1])
        if names & needed["t"] == {"z'"}:
            table = table @ codes
        if names & needed["s"] == {"z"}:
            table = codes.mT @ table.reshape(len(table), states, -1)
        return total + scipy.special.entr(table).sum((1, 2))
