"""The Episodes contract: flat arrays, cut into episodes by their lengths."""

import hashlib
import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal, get_args

import numpy as np

from suffice.errors import SufficeError
from suffice.spaces import Discrete, Spec

Split = Literal["train", "validation", "test"]
SPLITS: tuple[Split, ...] = get_args(Split)
A_DATASET = "a dataset (from collect or load)"
ARRAYS = ("observations", "labels", "visible", "actions", "rewards", "lengths", "terminated")


@dataclass(frozen=True, eq=False, repr=False)
class Episodes:
    """An episode of T steps has T + 1 observations and labels, and T actions and rewards.

    Action t leads from observation t to observation t + 1. Arrays may be memory-mapped.
    """

    spec: Spec
    observations: np.ndarray  # [steps + episodes, ...]
    labels: np.ndarray  # float32 [steps + episodes, labels], in the order of the spec
    visible: np.ndarray  # bool, shaped as labels
    actions: np.ndarray  # int32 [steps], or float32 [steps, size]
    rewards: np.ndarray  # float32 [steps]
    lengths: np.ndarray  # int64 [episodes]: steps in each
    terminated: np.ndarray  # bool [episodes]: False means truncated
    origin: dict[str, Any] = field(default_factory=dict)
    """What produced the data."""

    def __post_init__(self) -> None:
        if not len(self.lengths) or self.lengths.min() < 1:
            raise SufficeError("A dataset needs at least one episode, and each episode at least one step.")
        rows, actions = self.steps + len(self), self.spec.actions
        expected = {
            "observations": ((rows, *self.spec.observations.shape), self.spec.observations.dtype),
            "labels": ((rows, len(self.spec.labels)), "float32"),
            "visible": ((rows, len(self.spec.labels)), "bool"),
            "actions": ((self.steps,), "int32")
            if isinstance(actions, Discrete)
            else ((self.steps, actions.size), "float32"),
            "rewards": ((self.steps,), "float32"),
            "terminated": ((len(self),), "bool"),
        }
        for name, (shape, dtype) in expected.items():
            array = getattr(self, name)
            if (array.shape, array.dtype) != (shape, dtype):
                raise SufficeError(
                    f"{len(self)} episodes of {self.steps} steps in all need {name} of {dtype} "
                    f"{list(shape)}, but they are {array.dtype} {list(array.shape)}."
                )

    def __len__(self) -> int:
        return len(self.lengths)

    def __repr__(self) -> str:
        return f"Episodes({len(self)} episodes, {self.steps} steps, observations {self.spec.observations})"

    @cached_property
    def steps(self) -> int:
        return int(self.lengths.sum())

    @cached_property
    def first_step(self) -> np.ndarray:
        """[episodes]: where each starts in `actions` and `rewards`."""
        return np.cumsum(self.lengths) - self.lengths

    @cached_property
    def first_row(self) -> np.ndarray:
        """[episodes]: where each starts in `observations`, `labels` and `visible`."""
        return self.first_step + np.arange(len(self))

    @cached_property
    def episode_of_row(self) -> np.ndarray:
        return np.repeat(np.arange(len(self)), self.lengths + 1)

    @cached_property
    def time_of_row(self) -> np.ndarray:
        return np.arange(len(self.observations)) - self.first_row[self.episode_of_row]

    @cached_property
    def row_of_step(self) -> np.ndarray:
        """The observation in which each action was taken."""
        return np.arange(self.steps) + np.repeat(np.arange(len(self)), self.lengths)

    @cached_property
    def split(self) -> np.ndarray:
        """[episodes]: an index into SPLITS, in shares of 80, 10 and 10%.

        It depends on an episode's position alone, so a longer collection never moves a test episode into
        training. The golden-ratio sequence gives three episodes one of each, and cannot fall in step with
        a cycle of tasks or policies.
        """
        tenth = (np.arange(len(self)) * (5**0.5 - 1) / 2 % 1 * 10).astype(int)
        return np.select([tenth == 2, tenth == 6], [1, 2])

    def episodes_in(self, split: Split) -> np.ndarray:
        """A mask over episodes."""
        if len(self) < len(SPLITS):
            raise SufficeError(
                f"Training, validation and test need an episode each, and this dataset has {len(self)}. "
                "Collect more steps."
            )
        return self.split == SPLITS.index(split)

    def require_endings(self, purpose: str) -> None:
        """An import drops a terminal step that has no next observation, and with it the step's reward."""
        if lost := self.origin.get("source", {}).get("dropped", {}).get("terminations"):
            raise SufficeError(
                f"{purpose} would miss how {lost:,} episodes ended and what that paid, since their final "
                "observations are not in the data. Save those too; or, if endings do not matter, import the "
                "terminations' key as truncated."
            )

    def rows_in(self, split: Split) -> np.ndarray:
        """The indices of a split's observations."""
        return np.flatnonzero(np.repeat(self.episodes_in(split), self.lengths + 1))

    def steps_in(self, split: Split) -> np.ndarray:
        """The indices of a split's actions and rewards."""
        return np.flatnonzero(np.repeat(self.episodes_in(split), self.lengths))

    @cached_property
    def fingerprint(self) -> str:
        """SHA-256 of the content, which encoders record."""
        digest = hashlib.sha256()
        for name in ARRAYS:
            digest.update(np.ascontiguousarray(getattr(self, name)).data)
        return digest.hexdigest()

    def save(self, path: str | os.PathLike[str], *, force: bool = False) -> None:
        from suffice.data.stored import write

        write([self], path, force=force)


def concatenate(parts: Sequence[Episodes], **joined: np.ndarray) -> Episodes:
    """`joined` gives arrays that are in one piece already."""
    arrays = {
        name: np.concatenate([getattr(part, name) for part in parts]) for name in ARRAYS if name not in joined
    }
    return Episodes(parts[-1].spec, **arrays | joined, origin=parts[0].origin)
