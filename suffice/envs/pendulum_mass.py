"""A pendulum of hidden mass, after Kayalibay et al. (2021). The constants are ours."""

from collections.abc import Set
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from pydantic import NonNegativeFloat, PositiveInt

from suffice.envs.base import HAND_WRITTEN, World
from suffice.envs.pendulum import GRAVITY, TOP_TORQUE, Pendulum, PendulumState, swing
from suffice.policy import HeldActions, Policy, Rule, TimeStep
from suffice.spaces import Label, Spec

MASSES, REPEAT = (0.5, 1.5), 2
_PLAIN = Pendulum()


class PendulumMassState(NamedTuple):
    rod: PendulumState
    mass: Array


class PendulumMass(World):
    """Pendulum with a mass drawn for each episode, seen through noise. An action lasts two of its steps.

    The mass shows only in how the rod answers the motor.
    """

    noise: NonNegativeFloat = 0.1
    """The standard deviation added to each number observed."""
    horizon: PositiveInt = 50

    @property
    def spec(self) -> Spec:
        plain = _PLAIN.spec
        return plain.changed(labels=(*plain.labels, Label(name="mass", span=MASSES)), horizon=self.horizon)

    @property
    def exploration(self) -> Policy:
        return HeldActions(_PLAIN.spec.actions, redraw=0.3)

    @property
    def yardsticks(self) -> dict[str, Policy]:
        return {HAND_WRITTEN: Rule(_PLAIN.spec.actions, _pump_and_balance)}

    def reset(self, key: Array) -> tuple[PendulumMassState, TimeStep]:
        rod_key, mass_key, noise_key = jax.random.split(key, 3)
        mass = jax.random.uniform(mass_key, (), minval=MASSES[0], maxval=MASSES[1])
        return self._show(PendulumMassState(_PLAIN.reset(rod_key)[0], mass), jnp.float32(0), noise_key)

    def step(self, state: PendulumMassState, action: Array, key: Array) -> tuple[PendulumMassState, TimeStep]:
        rod, total = state.rod, jnp.float32(0)
        for _ in range(REPEAT):
            rod, reward = swing(rod, action, state.mass)
            total += reward
        return self._show(state._replace(rod=rod), total, key)

    def picture(self, state: PendulumMassState) -> Array:
        return _PLAIN.picture(state.rod)

    def keyboard(self, keys: Set[str]) -> Array:
        return _PLAIN.keyboard(keys)

    def _show(
        self, state: PendulumMassState, reward: Array, key: Array
    ) -> tuple[PendulumMassState, TimeStep]:
        seen = state.rod.reading + self.noise * jax.random.normal(key, (3,))
        return state, self.timestep(seen, reward, (*state.rod.reading, state.mass))


def _pump_and_balance(memory: Array, observation: Array, key: Array) -> tuple[Array, Array]:
    cos, sin, velocity = observation
    angle = jnp.arctan2(sin, cos)
    energy = velocity**2 / 2 + 1.5 * GRAVITY * (jnp.cos(angle) - 1)
    torque = jnp.where(jnp.abs(angle) < 0.6, -8 * angle - 2 * velocity, -energy * jnp.sign(velocity))
    return memory, jnp.clip(torque, -TOP_TORQUE, TOP_TORQUE)[None]
