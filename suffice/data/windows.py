"""Windows of consecutive steps: all that an objective sees of a dataset."""

from typing import Any

import numpy as np
from flax import struct

from suffice.data.episodes import Episodes, Split
from suffice.errors import SufficeError
from suffice.spaces import Actions


class Window(struct.PyTreeNode):
    """A batch of windows. None crosses an episode, and none holds labels.

    Past the end of its episode a window repeats its last entries, and `mask` is False.
    """

    history: Any  # [batch, history, ...]: the observations before; an episode's first one repeats
    observations: Any  # [batch, steps + 1, ...]
    actions: Any  # [batch, steps, ...]: action t leads from observation t to t + 1
    rewards: Any  # [batch, steps]
    terminated: Any  # [batch, steps]
    mask: Any  # [batch, steps]: whether step t, and so observation t + 1, is real
    action_space: Actions = struct.field(pytree_node=False)


class WindowSampler:
    """Draws windows that start at a uniformly chosen step of one split."""

    def __init__(self, data: Episodes, split: Split, *, steps: int, batch: int, history: int = 0) -> None:
        self.data, self.steps, self.batch, self.history = data, steps, batch, history
        self.episodes = np.flatnonzero(data.episodes_in(split))
        lengths = data.lengths[self.episodes]
        if lengths.max() < steps:
            raise SufficeError(
                f"The objective looks {steps} steps ahead, but the longest {split} episode has "
                f"{lengths.max()}. Lower k, or collect longer episodes."
            )
        self.ends = np.cumsum(lengths)

    def __call__(self, random: np.random.Generator) -> Window:
        data = self.data
        drawn = random.integers(self.ends[-1], size=(self.batch, 1))
        position = np.searchsorted(self.ends, drawn, side="right")
        episode = self.episodes[position]
        length = data.lengths[episode]
        time = drawn - self.ends[position] + length + np.arange(-self.history, self.steps + 1)
        rows = data.first_row[episode] + np.clip(time, 0, length)
        step_time = time[:, self.history : -1]
        steps = data.first_step[episode] + np.minimum(step_time, length - 1)
        return Window(
            history=data.observations[rows[:, : self.history]],
            observations=data.observations[rows[:, self.history :]],
            actions=data.actions[steps],
            rewards=data.rewards[steps],
            terminated=(step_time == length - 1) & data.terminated[episode],
            mask=step_time < length,
            action_space=data.spec.actions,
        )
