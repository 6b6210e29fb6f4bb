"""What a world shows and accepts. Worlds, datasets, encoders and policies all carry a `Spec`."""

import math
from typing import Any, Literal

from pydantic import PositiveInt, field_validator

from suffice.errors import SufficeError
from suffice.settings import Settings

OPEN_ENDED = 2**15 + 1
"""The horizon of an outside world that declares no time limit."""


class Observations(Settings):
    """Images are uint8 [height, width, channels]; everything else is float32."""

    shape: tuple[PositiveInt, ...]
    dtype: Literal["uint8", "float32"] = "float32"
    image: tuple[PositiveInt, PositiveInt, PositiveInt] | None = None
    """For a float32 vector that joins an image with other numbers: its leading pixels, in [0, 1]."""

    @property
    def is_image(self) -> bool:
        return self.dtype == "uint8" and len(self.shape) == 3

    @property
    def has_pixels(self) -> bool:
        return self.is_image or self.image is not None

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        return self.size * (1 if self.dtype == "uint8" else 4)

    def require(self, given: Observations, reader: str) -> None:
        if given != self:
            raise SufficeError(
                f"The {reader} reads observations of {self}, but these are {given}. "
                "Use the kind of world or data that it was made for."
            )

    def __str__(self) -> str:
        return f"{self.dtype} {list(self.shape)}" + (
            f" led by an image {list(self.image)}" if self.image else ""
        )


class Discrete(Settings):
    """The actions 0 to `count` - 1."""

    count: PositiveInt

    @property
    def size(self) -> int:
        """Width of an action as a network reads it: one-hot."""
        return self.count

    @property
    def parameters(self) -> int:
        """Outputs that describe a distribution over actions: logits."""
        return self.count

    def __str__(self) -> str:
        return f"{self.count} discrete actions"


class Continuous(Settings):
    """Vectors of actions between two finite corners."""

    low: tuple[float, ...]
    high: tuple[float, ...]

    def model_post_init(self, _: object) -> None:
        if len(self.low) != len(self.high) or any(a >= b for a, b in zip(self.low, self.high, strict=True)):
            raise SufficeError(f"Action bounds need low < high in each dimension; got {self}.")

    @property
    def size(self) -> int:
        return len(self.low)

    @property
    def parameters(self) -> int:
        """The means, and then the spreads."""
        return 2 * self.size

    def __str__(self) -> str:
        return f"continuous actions from {list(self.low)} to {list(self.high)}"


Actions = Discrete | Continuous


class Label(Settings):
    """One true state variable: categorical (0 to `classes` - 1) if `classes` is given, else continuous."""

    name: str
    classes: PositiveInt | None = None
    unit: str = ""
    span: tuple[float, float] | None = None
    """The values that it can take while visible. Coverage is measured against this."""

    @property
    def size(self) -> int:
        return self.classes or 1


class Spec(Settings):
    observations: Observations
    actions: Actions
    labels: tuple[Label, ...] = ()
    horizon: PositiveInt
    """No episode has more steps than this."""

    @field_validator("actions", mode="before")
    @classmethod
    def _choose_space(cls, given: Any) -> Any:
        return (Discrete if "count" in given else Continuous)(**given) if isinstance(given, dict) else given

    def require_same_interface(self, given: Spec, reader: str) -> None:
        """For what reads actions as well as observations."""
        self.observations.require(given.observations, reader)
        if given.actions != self.actions:
            raise SufficeError(
                f"The {reader} is made for {self.actions}, but here there are {given.actions}. "
                "Use the kind of world or data that it was made for. Imported data takes its actions' space "
                "from action_count or action_bounds."
            )

    def require_labels(self, purpose: str) -> None:
        if not self.labels:
            raise SufficeError(f"{purpose} needs labels (true state variables), and there are none here.")
