"""How far ahead a model can predict, from a particle filter's belief and the actions that were taken."""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from suffice import seeds
from suffice.analysis.state_space.held_out import over_episodes, scored_episodes
from suffice.data.episodes import Episodes
from suffice.data.windows import Window
from suffice.encoders.model import Model, Steps
from suffice.encoders.particles import clouds

TARGETS = ("observation", "reward")
_FURTHEST, _PARTICLES, _GOALS = 10, 128, 2


def prediction_errors(model: Model, data: Episodes, seed: int = 0) -> np.ndarray:
    """[steps ahead, targets]: the root mean square error of the predicted mean, in the data's own units.

    Every distance predicts the same steps, two at random in each test episode that is long enough. Otherwise
    the curve would fall wherever late steps are easier than early ones. Pixels are in [0, 1].
    """
    ahead = min(_FURTHEST, int(np.median(data.lengths[scored_episodes(data)])))
    squares, counted = over_episodes(partial(_squares, model, ahead), data, seeds.key(seed, "prediction"))
    return np.sqrt(squares[counted > 0].mean(0))


def _at(series: Any, time: Array) -> Any:
    return jax.tree.map(lambda own: own[time], series)


@jax.jit(static_argnames="ahead")
def _squares(model: Model, ahead: int, window: Window, key: Array) -> tuple[Array, Array]:
    def square(latents: Array, weights: Array, now: Steps) -> Array:
        def predict(z: Array) -> tuple[Array, Array]:
            return model.observation(z).expected(), model.outcome(z, now.action).expected()[0]

        observation, reward = (weights @ own for own in jax.vmap(predict)(latents))
        return jnp.array([((observation - now.observation) ** 2).mean(), (reward - now.outcome[0]) ** 2])

    def episode(given: tuple[Steps, Array]) -> tuple[Array, Array]:
        steps, (filter_key, *goal_keys) = given[0], jax.random.split(given[1], 1 + _GOALS)
        every, last = clouds(model, steps, filter_key, _PARTICLES, outcomes=False), steps.real.sum() - 1

        def forecast(key: Array) -> Array:
            keys = jax.random.split(key, 1 + _PARTICLES)
            goal = jax.random.randint(keys[0], (), ahead, last + 1)

            def from_before(distance: Array) -> Array:
                cloud, later = (
                    _at(every, goal - distance),
                    _at(steps, goal - distance + 1 + jnp.arange(ahead)),
                )
                latents = jax.vmap(model.roll, (0, None, 0))(cloud.z, later, keys[1:])
                return square(latents[:, distance - 1], cloud.weights, _at(steps, goal))

            return jax.vmap(from_before)(1 + jnp.arange(ahead))

        return jax.lax.map(forecast, jnp.stack(goal_keys)).mean(0), last >= ahead

    return jax.lax.map(episode, (Steps.of(window), jax.random.split(key, len(window.mask))))
