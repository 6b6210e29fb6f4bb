"""What a study's cells share at one point of its sweep, so that a comparison changes one thing."""

from typing import Annotated, Any, Literal

from pydantic import Field, PositiveInt

from suffice.analysis.planning.forecasting import Forecasting
from suffice.objectives.training import Training
from suffice.rl.backpropagation import Backpropagation
from suffice.rl.regretting import Loop
from suffice.settings import Listed, Settings
from suffice.studies.exact_cells import Exact

Mode = Literal["offline", "loop", "exact", "controller"]
USED: dict[Mode, tuple[str, ...]] = {
    "offline": (
        "env",
        "objective",
        "agent",
        "data",
        "training",
        "backpropagation",
        "episodes",
        "gap",
        "audit",
        "forecast",
    ),
    "loop": ("env", "objective", "loop", "training", "backpropagation", "episodes"),
    "exact": ("env", "objective", "exact"),
    "controller": ("env", "controller"),
}
"""The settings that each kind of study reads."""


class Collection(Settings):
    steps: PositiveInt = 50_000


class Procedure(Settings):
    env: dict[str, Any] = Field(default_factory=dict)
    """For each world that has these settings. So too `objective` and `agent`."""
    objective: dict[str, Any] = Field(default_factory=dict)
    agent: dict[str, Any] = Field(default_factory=dict)
    data: Collection = Collection()
    training: Training = Training()
    episodes: PositiveInt | None = None
    """Fresh episodes behind each final return. By default as many as `control` plays."""
    gap: bool = True
    """Whether to refit both posteriors on each state-space model."""
    audit: bool | Annotated[tuple[str, ...], Listed] = True
    """Whether to audit each encoder, or which parts to run."""
    forecast: Forecasting = Forecasting()
    """If given, or if an agent learns a model, each representation is also judged as a space to plan in."""
    backpropagation: Backpropagation = Backpropagation()
    loop: Loop = Loop()
    """If given, cells learn online and count their regret, with no dataset, probes or agent."""
    exact: Exact = Exact()
    """If given, the worlds are finite MDPs and the representations exact objectives. Nothing is trained."""
    controller: dict[str, Any] = Field(default_factory=dict)
    """If given, the representations are methods that learn a controller, and this holds their settings."""
