"""Refusing what an ensemble would model too slowly, or wrongly."""

import jax
import numpy as np

from suffice.envs.driver import Transition
from suffice.errors import SufficeError
from suffice.rl.model_based.dynamics import Reward
from suffice.spaces import Observations

WIDEST = 4096
_UNEXPLAINED = 0.1


def require_modellable(observations: Observations, subject: str) -> None:
    if observations.has_pixels or observations.size > WIDEST:
        raise SufficeError(
            f"{subject} models vectors of up to {WIDEST:,} numbers, and not images; these observations are "
            f"{observations}. Give it a trained encoder, or truth."
        )


def require_true_reward(reward: Reward | None, data: Transition) -> None:
    """A reward that was written for other observations would still give a plausible return."""
    if reward is None:
        return
    remedy = (
        "It must read the observations that the agent sees, z under an encoder. Leave it out to learn it."
    )
    try:
        known = np.asarray(jax.vmap(reward)(data.observation, data.action, data.next_observation))
    except (TypeError, ValueError, IndexError) as error:
        cause = str(error).partition("\n")[0]
        raise SufficeError(f"The known reward fails on this world, in JAX ({cause}). {remedy}") from error
    if known.shape != data.reward.shape:
        raise SufficeError(f"The known reward must be one number, and it has shape {list(known.shape[1:])}.")
    real = np.asarray(data.reward, float)
    miss = np.mean((known - real) ** 2)
    if not miss <= _UNEXPLAINED * real.var() + 1e-8 * np.mean(real**2):
        raise SufficeError(
            f"The known reward is off by {miss**0.5:.3g} on real steps, whose rewards vary by "
            f"{real.std():.3g}. {remedy}"
        )
