"""Windows of consecutive steps: all that an objective sees of a dataset."""

from collections.abc import Callable, Iterator
from functools import cached_property, partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct

from suffice.actions import action_features
from suffice.data.episodes import Episodes, Split
from suffice.errors import SufficeError
from suffice.scaling import scaled
from suffice.spaces import Actions

_BYTES_AT_ONCE, _ROWS_AT_ONCE, _SHORTEST_PADDING = 2**22, 2**12, 16
_DEVICE_SHARE = 1 / 16


class Answers(NamedTuple):
    """What a supervised loss should read from each observation, [..., labels]."""

    values: Any
    visible: Any


class Window(struct.PyTreeNode):
    """A batch of windows. None crosses an episode.

    Past the end of its episode a window repeats its last entries, and `mask` is False.
    """

    history: Any  # [batch, history, ...]: the observations before; an episode's first one repeats
    observations: Any  # [batch, steps + 1, ...]
    actions: Any  # [batch, steps, ...]: action t leads from observation t to t + 1
    rewards: Any  # [batch, steps]
    terminated: Any  # [batch, steps]
    mask: Any  # [batch, steps]: whether step t, and so observation t + 1, is real
    action_space: Actions = struct.field(pytree_node=False)
    answers: Any = None  # always None for a user's objective
    scaling: Any = None  # of the training split's "observations" (None for images) and "rewards"

    @property
    def standard_observations(self) -> Any:
        """Pixels in [0, 1]; anything else with zero mean and unit variance."""
        scaling = self.scaling["observations"]
        return scaled(scaling, self.observations) if scaling else self.observations / jnp.float32(255)

    @property
    def standard_rewards(self) -> Any:
        return scaled(self.scaling["rewards"], self.rewards)

    @property
    def action_features(self) -> Any:
        """[batch, steps, size]: one-hot, or scaled to [-1, 1]."""
        return action_features(self.action_space, self.actions)

    @property
    def real(self) -> Any:
        """[batch, steps + 1]: whether each observation is real."""
        return jnp.pad(self.mask, ((0, 0), (1, 0)), constant_values=True)


class WindowSampler:
    """Draws windows that start at a uniformly chosen step of one split, or else whole episodes."""

    def __init__(
        self,
        data: Episodes,
        split: Split,
        *,
        steps: int,
        batch: int,
        history: int = 0,
        whole: bool = False,
        answers: Answers | None = None,
        scaling: Any = None,
    ) -> None:
        self.scaling = scaling
        self.data, self.steps, self.batch, self.history = data, steps, batch, history
        self.whole, self.answers, self.longest = whole, answers, int(data.lengths.max())
        self.episodes = np.flatnonzero(data.episodes_in(split))
        lengths = data.lengths[self.episodes]
        if lengths.max() < steps:
            raise SufficeError(
                f"The objective looks {steps} steps ahead, but the longest {split} episode has "
                f"{lengths.max()}. Lower k, or collect longer episodes."
            )
        self.ends = np.cumsum(lengths)

    def __call__(self, random: np.random.Generator) -> Window:
        if self.whole:
            episodes = random.choice(self.episodes, self.batch)
            steps = _padded(max(self.data.lengths[episodes].max(), self.steps), self.longest)
            return self._cut(episodes, 0 * episodes, steps)
        drawn = random.integers(self.ends[-1], size=self.batch)
        position = np.searchsorted(self.ends, drawn, side="right")
        episodes = self.episodes[position]
        starts = drawn - self.ends[position] + self.data.lengths[episodes]
        return self._cut(episodes, starts, self.steps)

    def _cut(self, episodes: np.ndarray, starts: np.ndarray, steps: int) -> Window:
        window = _cut(self.data, self._read, episodes, starts, steps, self.history, self.answers)
        return window.replace(scaling=self.scaling)

    @cached_property
    def _read(self) -> Callable[[np.ndarray], Any]:
        """Observations go to an accelerator once if they fit, or it would wait for each batch."""
        if self.data.observations.nbytes > _DEVICE_SHARE * device_bytes():
            return self.data.observations.__getitem__
        return partial(_rows_of, jax.device_put(self.data.observations))


def device_bytes() -> int:
    """The memory of the accelerator, or 0 without one."""
    return (jax.local_devices()[0].memory_stats() or {}).get("bytes_limit", 0)


_rows_of = jax.jit(lambda every, rows: every[rows])


def in_order(data: Episodes, episodes: np.ndarray, history: int = 0) -> Iterator[tuple[Window, np.ndarray]]:
    """These whole episodes in batches, each with a mask [batch, steps + 1] of the observations that count.

    The last batch is filled with repeats, which do not count, so that it needs no compilation of its own.
    """
    longest = int(data.lengths.max())
    rows = min(_ROWS_AT_ONCE, _BYTES_AT_ONCE // data.spec.observations.nbytes)
    batch = int(np.clip(rows // (longest + 1), 1, len(episodes)))
    for first in range(0, len(episodes), batch):
        own = episodes[first : first + batch]
        chosen = np.resize(own, batch)
        steps = _padded(data.lengths[own].max(), longest)
        real = (np.arange(steps + 1) <= data.lengths[chosen, None]) & (np.arange(batch) < len(own))[:, None]
        yield _cut(data, data.observations.__getitem__, chosen, 0 * chosen, steps, history, None), real


def _padded(needed: int, longest: int) -> int:
    """Each length costs a compilation, so there are few: the dataset's longest, a quarter of it, etc."""
    while longest // 4 >= max(needed, _SHORTEST_PADDING):
        longest //= 4
    return longest


def _cut(
    data: Episodes,
    read: Callable[[np.ndarray], Any],
    episodes: np.ndarray,
    starts: np.ndarray,
    steps: int,
    history: int,
    answers: Answers | None,
) -> Window:
    episode = episodes[:, None]
    length, time = data.lengths[episode], starts[:, None] + np.arange(-history, steps + 1)
    before, rows = np.split(data.first_row[episode] + np.clip(time, 0, length), [history], 1)
    step_time = time[:, history:-1]
    taken = data.first_step[episode] + np.minimum(step_time, length - 1)
    return Window(
        history=read(before),
        observations=read(rows),
        actions=data.actions[taken],
        rewards=data.rewards[taken],
        terminated=(step_time == length - 1) & data.terminated[episode],
        mask=step_time < length,
        action_space=data.spec.actions,
        answers=answers and Answers(answers.values[rows], answers.visible[rows]),
    )
