"""The pendulum swing-up, with the dynamics of Gymnasium's Pendulum-v1."""

from collections.abc import Set
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from suffice.envs import drawing
from suffice.envs.base import World
from suffice.policy import TimeStep
from suffice.spaces import Continuous, Label, Observations, Spec

GRAVITY, TIME_STEP, TOP_SPEED, TOP_TORQUE, HORIZON = 10.0, 0.05, 8.0, 2.0, 200


class PendulumState(NamedTuple):
    angle: Array  # radians anticlockwise from upright, in [-pi, pi)
    velocity: Array
    time: Array

    @property
    def reading(self) -> Array:
        return jnp.stack([jnp.cos(self.angle), jnp.sin(self.angle), self.velocity])


class Pendulum(World):
    """Swing a rod of unit mass and length upright with a weak motor. Episodes are cut at 200 steps."""

    @property
    def spec(self) -> Spec:
        # The angle itself jumps at the bottom of the swing, which a probe would report as a loss.
        return Spec(
            observations=Observations(shape=(3,)),
            actions=Continuous(low=(-TOP_TORQUE,), high=(TOP_TORQUE,)),
            labels=(
                Label(name="cos_angle", span=(-1, 1)),
                Label(name="sin_angle", span=(-1, 1)),
                Label(name="angular_velocity", unit="rad/s", span=(-TOP_SPEED, TOP_SPEED)),
            ),
            horizon=HORIZON,
        )

    def reset(self, key: Array) -> tuple[PendulumState, TimeStep]:
        angle, velocity = jax.random.uniform(key, (2,), minval=-1) * jnp.array([jnp.pi, 1])
        state = PendulumState(angle, velocity, jnp.int32(0))
        return state, self._timestep(state, jnp.float32(0))

    def step(self, state: PendulumState, action: Array, key: Array) -> tuple[PendulumState, TimeStep]:
        state, reward = swing(state, action, mass=1)
        return state, self._timestep(state, reward)

    def state_of(self, observation: Array) -> PendulumState:
        return PendulumState(jnp.arctan2(observation[1], observation[0]), observation[2], jnp.int32(0))

    def picture(self, state: PendulumState) -> Array:
        tip = jnp.stack([-jnp.sin(state.angle), jnp.cos(state.angle)])
        return drawing.painted((drawing.rod(drawing.plane(1.25), (0, 0), tip, 0.08), drawing.AMBER))

    def keyboard(self, keys: Set[str]) -> Array:
        return jnp.array([TOP_TORQUE * (("left" in keys) - ("right" in keys))])

    def _timestep(self, state: PendulumState, reward: Array) -> TimeStep:
        return self.timestep(state.reading, reward, state.reading)._replace(truncated=state.time >= HORIZON)


def reward(observation: Array, action: Array, next_observation: Array) -> Array:
    return swing(Pendulum().state_of(observation), action, mass=1)[1]


def swing(state: PendulumState, action: Array, mass: Array | float) -> tuple[PendulumState, Array]:
    """The next state, and the reward for the present one."""
    torque = jnp.clip(action[0], -TOP_TORQUE, TOP_TORQUE)
    cost = state.angle**2 + 0.1 * state.velocity**2 + 0.001 * torque**2
    acceleration = 1.5 * GRAVITY * jnp.sin(state.angle) + 3 * torque / mass
    velocity = jnp.clip(state.velocity + acceleration * TIME_STEP, -TOP_SPEED, TOP_SPEED)
    angle = (state.angle + velocity * TIME_STEP + jnp.pi) % (2 * jnp.pi) - jnp.pi
    return PendulumState(angle, velocity, state.time + 1), -cost
