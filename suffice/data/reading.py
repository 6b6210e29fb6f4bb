"""The options that settle what an outside dataset does not say about itself."""

from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, PositiveInt

from suffice.errors import SufficeError
from suffice.observations import Channels
from suffice.settings import Settings


def _listed(given: Any) -> Any:
    if not isinstance(given, str):
        return given
    return () if given == "none" else tuple(key.strip() for key in given.split(","))


Selector = Annotated[tuple[str, ...] | None, BeforeValidator(_listed)]
"""Keys, groups or patterns with `*`. Unset, the table of spellings decides; "none" selects nothing."""
Rows = Literal["steps", "final", "arrivals"]


class Reading(Settings):
    observations: Selector = None
    next_observations: Selector = None
    actions: Selector = None
    rewards: Selector = None
    labels: Selector = None
    terminated: Selector = None
    truncated: Selector = None
    done: Selector = None
    continues: Selector = None
    episode: Selector = None
    world: Selector = None
    step: Selector = None
    step_type: Selector = None
    starts: Selector = None
    lengths: Selector = None
    offsets: Selector = None
    mask: Selector = None

    step_limit: PositiveInt | Literal["none"] | None = None
    """Episodes end after this many steps, flagged or not."""
    rows: Rows | None = None
    """Each row is a step; or the last is only the final observation; or each has the action before it."""
    autoreset: Literal["same_step", "next_step"] | None = None
    """With "next_step", the row after an ending holds the final observation and an ignored action."""
    first_axis: Literal["episodes", "worlds", "time"] | None = None
    """Of arrays that are [episodes, time], [worlds, time] or [time, worlds]."""
    inner_flags: Literal["cut", "ignore"] | None = None
    """What an end flag does in the middle of a stored episode."""
    label_rows: Literal["before", "after"] | None = None
    """Whether a label that has one row a step describes the world before that step or after it."""
    categorical: Selector = None
    continuous: Selector = None
    channels: Channels | None = None
    pixel_range: tuple[float, float] | Literal["none"] | None = None
    """The values of black and white; "none" reads an array shaped like an image as plain numbers."""
    action_count: PositiveInt | None = None
    action_bounds: tuple[float, float] | None = None
    non_finite: Literal["refuse", "drop"] = "refuse"
    decimal: Literal["point", "comma"] | None = None
    name: str | None = None
    """What results call the world."""

    def model_post_init(self, _: object) -> None:
        if isinstance(self.pixel_range, tuple) and self.pixel_range[0] >= self.pixel_range[1]:
            raise SufficeError(f"pixel_range needs black < white; got {self.pixel_range}.")
        if self.action_count and self.action_bounds:
            raise SufficeError("Give action_count for discrete actions or action_bounds, not both.")


def option(*assignments: str) -> str:
    """Options as a message names them, for Python and for the command line."""
    return f"{', '.join(assignments)} ({' '.join(f'--read {each}' for each in assignments)})"
