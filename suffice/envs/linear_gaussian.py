"""A linear-Gaussian system, whose likelihood and conditioning gap are known exactly."""

from collections.abc import Set
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from pydantic import Field, PositiveFloat

from suffice.envs import drawing
from suffice.envs.base import World
from suffice.errors import SufficeError
from suffice.policy import TimeStep
from suffice.spaces import Discrete, Label, Observations, Spec

Matrix = float | tuple[tuple[float, ...], ...]
Variances = PositiveFloat | tuple[PositiveFloat, ...]


class System(NamedTuple):
    """Float64. The three noises are vectors of variances."""

    transition: np.ndarray
    emission: np.ndarray
    initial: np.ndarray
    process: np.ndarray
    observation: np.ndarray


class LinearGaussian(World):
    """z_1 ~ N(0, P0); z_t = A z_{t-1} + N(0, Q); x_t = C z_t + N(0, R). It has one action, and no reward.

    A and C are numbers or matrices. P0, Q and R are diagonal: one variance, or one for each dimension.
    """

    A: Matrix = 0.9
    C: Matrix = 1.0
    P0: Variances = 1.0
    Q: Variances = 0.1
    R: Variances = 1.0
    length: int = Field(default=10, ge=2)
    """Observations in an episode."""

    def model_post_init(self, _: object) -> None:
        try:
            system = self.system
            fits = system.transition.shape == (system.emission.shape[1],) * 2 and system.emission.size > 0
        except ValueError:
            fits = False
        if not fits:
            raise SufficeError(
                "The linear-Gaussian settings do not fit together. With n states and m observed numbers, "
                "A is n by n and C is m by n; P0 and Q have 1 or n variances, and R has 1 or m."
            )

    @property
    def system(self) -> System:
        transition, emission = np.atleast_2d(np.array(self.A, float), np.array(self.C, float))
        observed, states = emission.shape
        noises = (self.P0, states), (self.Q, states), (self.R, observed)
        return System(transition, emission, *(np.broadcast_to(own, size) for own, size in noises))

    @property
    def spec(self) -> Spec:
        observed, states = self.system.emission.shape
        return Spec(
            observations=Observations(shape=(observed,)),
            actions=Discrete(count=1),
            labels=tuple(Label(name=f"state_{index}") for index in range(states)),
            horizon=self.length - 1,
        )

    def reset(self, key: Array) -> tuple[Array, TimeStep]:
        return self._draw(jnp.zeros(len(self.system.initial)), self.system.initial, key)

    def step(self, state: Array, action: Array, key: Array) -> tuple[Array, TimeStep]:
        return self._draw(
            jnp.dot(self.system.transition, state, precision="highest"), self.system.process, key
        )

    def picture(self, state: Array) -> Array:
        """The first two dimensions of the state."""
        points = drawing.plane(4)
        axes, dot = jnp.abs(points).min(0) < 0.04, drawing.disc(points, jnp.append(state, 0)[:2], 0.2)
        return drawing.painted((axes, drawing.GREEN), (dot, drawing.WHITE))

    def keyboard(self, keys: Set[str]) -> Array:
        return jnp.int32(0)

    def _draw(self, mean: Array, variances: np.ndarray, key: Array) -> tuple[Array, TimeStep]:
        system, (state_key, noise_key) = self.system, jax.random.split(key)
        state = mean + jnp.sqrt(variances) * jax.random.normal(state_key, mean.shape)
        noise = jnp.sqrt(system.observation) * jax.random.normal(noise_key, system.observation.shape)
        return state, self.timestep(jnp.dot(system.emission, state, precision="highest") + noise, 0, state)
