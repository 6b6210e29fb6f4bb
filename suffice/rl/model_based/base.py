"""What PETS and MBPO share: an ensemble that is refitted on the replay as it grows."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from pydantic import PositiveInt

from suffice import registry
from suffice.envs.driver import Transition
from suffice.rl.agent import Agent
from suffice.rl.model_based.dynamics import Dynamics
from suffice.rl.model_based.ensemble import Ensemble
from suffice.rl.model_based.limits import require_modellable, require_true_reward
from suffice.rl.replay import Replay
from suffice.spaces import Observations, Spec

_GOLDEN, _HELD_OUT = 2654435769, 2**32 // 5


class Fit(NamedTuple):
    model: Dynamics
    loss: Array
    due: Array
    """The count of real steps at which to fit again."""


class ModelBased(Agent, Ensemble):
    refit: PositiveInt = 250
    """Real steps between fits of the model; or a twentieth of those so far, once that is more."""

    def check_observations(self, observations: Observations) -> None:
        require_modellable(observations, registry.name_of(self))

    def check_warm_up(self, warm_up: Transition) -> None:
        require_true_reward(self.reward, warm_up)

    def unfitted(self, spec: Spec, key: Array) -> Fit:
        return Fit(self.untrained(spec, key), jnp.float32(0), jnp.int32(0))

    def refitted(self, fit: Fit, replay: Replay, key: Array) -> Fit:
        """If it is due. A fifth of the rows are held out, the same ones for good, so none was trained on."""

        def again() -> Fit:
            rows = jnp.arange(replay.capacity, dtype=jnp.uint32)
            # The golden-ratio sequence cannot fall in step with the episodes.
            real, held = rows < replay.added, rows * jnp.uint32(_GOLDEN) < _HELD_OUT
            model, loss = self.fit(fit.model, replay.transitions, real & ~held, real & held, key)
            return Fit(model, loss, replay.added + jnp.maximum(self.refit, replay.added // 20))

        return jax.lax.cond(replay.added >= fit.due, again, lambda: fit)
