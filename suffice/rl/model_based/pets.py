"""PETS (Chua et al. 2018): plan at every step, through a probabilistic ensemble."""

from typing import Any

from jax import Array
from pydantic import NonNegativeFloat, PositiveInt

from suffice.fitting import Metrics
from suffice.rl.model_based.base import Fit, ModelBased
from suffice.rl.model_based.planner import Planner, Planning
from suffice.rl.replay import Replay
from suffice.scaling import Scaling
from suffice.spaces import Spec


class PETS(ModelBased, Planning):
    warm_up: PositiveInt = 400
    refit: PositiveInt = 100
    exploration: NonNegativeFloat = 0.3
    """Noise on each action in training, scaled to [-1, 1]. A learned reward knows only what was tried."""

    traced = ("exploration", "model_learning_rate")

    @property
    def planning(self) -> Planning:
        return self.only(Planning)

    def defaults(self, spec: Spec) -> dict[str, Any]:
        return super().defaults(spec) | {"steps": 3000, "worlds": 1}

    def init(self, spec: Spec, scaling: Scaling | None, key: Array) -> Fit:
        return self.unfitted(spec, key)

    def policy(self, state: Fit, *, greedy: bool) -> Planner:
        return Planner(state.model, self.planning, 0.0 if greedy else self.exploration)

    def update(self, state: Fit, replay: Replay, key: Array, progress: Array) -> tuple[Fit, Metrics]:
        state = self.refitted(state, replay, key)
        return state, {"model loss": state.loss}


def as_in_the_paper(**settings: Any) -> PETS:
    """The sizes and the plain search of the paper's cart-pole experiment."""
    model = {"members": 5, "model_hidden": (500,) * 3, "model_learning_rate": 1e-3, "refit": 200}
    sizes = {"horizon": 25, "population": 400, "iterations": 5, "particles": 20}
    return PETS(**model | sizes | {"first_searches": 1, "finest": 1, "correlation": 0} | settings)
