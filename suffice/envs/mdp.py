"""A finite MDP as float64 tables, and the data policy and state distribution that it is studied under."""

import hashlib
import os
from dataclasses import KW_ONLY, dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from suffice import storage
from suffice.errors import SufficeError, unknown

Convention = Literal["next-state", "state-action"]
"""What a reward may depend on."""
FORMULAS: dict[str, str] = {"next-state": "r(s')", "state-action": "r(s, a)"}
MOST_ENTRIES = 2**28
_ROUNDING, _RAREST = 1e-5, 1e-9


@dataclass(frozen=True, eq=False, repr=False)
class MDP:
    """Tables that go wherever a world does.

    `transitions` is [states, actions, states]. `rewards` is [states], paid on entering, or [states, actions].
    `start` is [states]; by default, the state distribution of `sampling`.
    """

    transitions: np.ndarray
    rewards: np.ndarray
    discount: float = 0.9
    _: KW_ONLY
    start: np.ndarray | None = None
    name: str = "mdp"
    factors: dict[str, int] = field(default_factory=dict)
    """Variables and their sizes, if a state's number spells several, the last changing fastest."""

    def __post_init__(self) -> None:
        shape = numbers("transitions", self.transitions).shape
        if len(shape) != 3 or shape[0] != shape[2] or 0 in shape:
            hint = " If actions come first, use .transpose(1, 0, 2)." * (len(shape) == 3)
            raise SufficeError(f"transitions must be [states, actions, states]; got {list(shape)}.{hint}")
        require_size(*shape[:2])
        rewards, discount = numbers("rewards", self.rewards), numbers("discount", self.discount)
        if shape[1] > 1 and rewards.shape == (shape[0], 1):
            rewards = rewards[:, 0]
        if rewards.shape not in (shape[:1], shape[:2]):
            raise SufficeError(
                f"rewards must be {list(shape[:1])}, paid on entering a state, or {list(shape[:2])}, for "
                f"each state and action; got {list(rewards.shape)}."
            )
        if discount.size != 1 or not 0 <= discount.item() < 1:
            raise SufficeError(f"discount must be one number, at least 0 and below 1; got {self.discount}.")
        checked = {
            "transitions": probabilities("transitions", self.transitions, shape),
            "rewards": rewards.copy(),
            "discount": discount.item(),
            "start": None if self.start is None else probabilities("start", self.start, shape[:1]),
            "factors": self.factors or {"state": shape[0]},
        }
        for name, value in checked.items():
            object.__setattr__(self, name, value)

    def __repr__(self) -> str:
        return (
            f"{self.name}: {self.states:,} states, {self.actions} actions, "
            f"rewards {FORMULAS[self.convention]}, discount {self.discount:g}"
        )

    @property
    def states(self) -> int:
        return len(self.transitions)

    @property
    def actions(self) -> int:
        return self.transitions.shape[1]

    @property
    def convention(self) -> Convention:
        return "next-state" if self.rewards.ndim == 1 else "state-action"

    def expected(self, rewards: np.ndarray) -> np.ndarray:
        """[states, actions], from rewards in either convention."""
        return self.transitions @ rewards if rewards.ndim == 1 else rewards

    @property
    def arrays(self) -> dict[str, Any]:
        """What its file holds."""
        tables = {"transitions": self.transitions, "rewards": self.rewards, "discount": self.discount}
        return tables if self.start is None else tables | {"start": self.start}

    @cached_property
    def fingerprint(self) -> str:
        digest = hashlib.sha256(str(self.rewards.shape).encode())
        for table in self.arrays.values():
            digest.update(np.ascontiguousarray(table).data)
        return digest.hexdigest()


def load_mdp(path: str | os.PathLike[str]) -> MDP:
    """From a `.npz` of `transitions` and `rewards`, and optionally `discount` and `start`."""
    known = ("transitions", "rewards", "discount", "start")
    with storage.opened_archive(path, "an MDP") as archive:
        for name in known[:2]:
            if name not in archive:
                raise SufficeError(f"{path} has no '{name}'. It holds: {', '.join(archive) or 'nothing'}.")
        for name in archive.keys() - known:
            raise unknown(f"array of {path},", name, known)
        assert archive.zip
        if max(member.file_size for member in archive.zip.infolist()) > 8 * MOST_ENTRIES + 1024:
            raise SufficeError(f"{path} is too large: the limit is {MOST_ENTRIES:,} numbers in a table.")
        tables: dict[str, Any] = dict(archive)
    return MDP(**tables, name=Path(path).name)


def require_size(states: int, actions: int) -> None:
    if states * actions * states > MOST_ENTRIES:
        raise SufficeError(
            f"{states:,} states with {actions} actions are too many: the limit is {MOST_ENTRIES:,} entries "
            "in transitions, such as 8,192 states with 4 actions."
        )


def numbers(name: str, given: Any) -> np.ndarray:
    try:
        values = np.asarray(given, float)
    except ValueError, TypeError:
        raise SufficeError(f"{name} must be a rectangular array of numbers.") from None
    if not np.isfinite(values).all():
        where = np.argwhere(~np.isfinite(np.atleast_1d(values)))[0]
        raise SufficeError(f"{name}{where.tolist()} is NaN or infinite.")
    return values


def probabilities(name: str, given: ArrayLike, shape: tuple[int, ...]) -> np.ndarray:
    """Distributions along the last axis, with rounding removed. The first bad row is refused by its index."""
    values = numbers(name, given)
    if values.shape != shape:
        raise SufficeError(f"{name} must have the shape {list(shape)}; got {list(values.shape)}.")
    sums, negative = values.sum(-1, keepdims=True), values.min(-1, keepdims=True) < 0
    if len(bad := np.argwhere(negative | (abs(sums - 1) > _ROUNDING))):
        first = tuple(bad[0])
        fault = "has a negative entry" if negative[first] else f"sums to {sums[first]:.6g}, not 1"
        others = f" ({len(bad) - 1:,} more rows are wrong too)" * (len(bad) > 1)
        hint = " A terminal state should lead to itself." * bool(name == "transitions" and sums[first] == 0)
        raise SufficeError(f"{name}{bad[0, :-1].tolist() or ''} {fault}{others}.{hint}")
    return values / sums


class Sampling(NamedTuple):
    """How transitions are drawn: a state from `states`, then actions from `policy`, [states, actions]."""

    policy: np.ndarray
    states: np.ndarray
    description: str


def sampling(mdp: MDP, policy: ArrayLike | None = None, distribution: ArrayLike | None = None) -> Sampling:
    """By default uniform actions, and their stationary distribution if it covers every state.

    `policy` is [actions] or [states, actions]. `distribution` is [states], or "uniform".
    """
    shape, uniform = (mdp.states, mdp.actions), np.full(mdp.states, 1 / mdp.states)
    if policy is None:
        chances, actions = np.full(shape, 1 / mdp.actions), "uniform actions"
    else:
        given = probabilities("policy", policy, shape[-max(numbers("policy", policy).ndim, 1) :])
        chances, actions = np.broadcast_to(given, shape), "the given policy"
    if isinstance(distribution, str):
        if distribution != "uniform":
            raise unknown("distribution", distribution, ["uniform"])
        states, which = uniform, "the uniform state distribution"
    elif distribution is not None:
        states, which = probabilities("distribution", distribution, shape[:1]), "the given state distribution"
        which += ", which lacks the full support that the theory assumes" * bool(states.min() == 0)
    elif (settled := _stationary(chain(mdp.transitions, chances))) is None:
        states = uniform
        which = "the uniform state distribution, as there is no single stationary one with full support"
    else:
        states, which = settled, "the stationary state distribution"
    return Sampling(chances, states, f"{actions} and {which}")


def chain(transitions: np.ndarray, policy: np.ndarray) -> np.ndarray:
    """[..., states, states]: the Markov chain of a policy [..., states, actions]."""
    return (policy[..., None, :] @ transitions)[..., 0, :]


def is_connected(edges: np.ndarray) -> bool:
    """Whether every state can reach every other, given [states, states] of booleans."""
    for direction in (edges, edges.T):
        reached = fresh = np.arange(len(edges)) == 0
        while fresh.any():
            fresh = direction[fresh].any(0) & ~reached
            reached = reached | fresh
        if not reached.all():
            return False
    return True


def _stationary(steps: np.ndarray) -> np.ndarray | None:
    """None unless it is the only one, and no state is so rare in it that float64 would lose that state."""
    if not is_connected(steps > 0):
        return None
    states = np.linalg.solve(np.eye(len(steps)) - steps.T + 1, np.ones(len(steps)))
    return states if states.min() > _RAREST else None
