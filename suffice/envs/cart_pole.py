"""The cart-pole swing-up of PETS (Chua et al. 2018), as equations of motion, so that it needs no MuJoCo."""

from collections.abc import Set

import jax
import jax.numpy as jnp
from jax import Array

from suffice.envs import drawing
from suffice.envs.base import World
from suffice.policy import TimeStep
from suffice.spaces import Continuous, Label, Observations, Spec

CART_MASS, POLE_MASS, POLE_LENGTH, POLE_INERTIA, GRAVITY = 10.47198, 5.01859, 0.6, 0.188749, 9.81
GEAR, TOP_PUSH, RAIL, TIME_STEP, SUBSTEPS, HORIZON = 100.0, 3.0, 2.5, 0.02, 2, 200
_LEVER = POLE_MASS * POLE_LENGTH / 2
_HINGE_INERTIA = POLE_INERTIA + _LEVER * POLE_LENGTH / 2


class CartPoleSwingUp(World):
    """Push a cart until its hanging pole stands over the middle of the rail. Episodes are cut at 200 steps.

    The state is (x, angle, velocity, angular velocity). The angle is clockwise from hanging down.
    """

    @property
    def spec(self) -> Spec:
        return Spec(
            observations=Observations(shape=(5,)),
            actions=Continuous(low=(-TOP_PUSH,), high=(TOP_PUSH,)),
            labels=(
                Label(name="cart_x", unit="m", span=(-RAIL, RAIL)),
                Label(name="cos_angle", span=(-1, 1)),
                Label(name="sin_angle", span=(-1, 1)),
                Label(name="cart_velocity", unit="m/s"),
                Label(name="angular_velocity", unit="rad/s"),
            ),
            horizon=HORIZON,
        )

    def reset(self, key: Array) -> tuple[Array, TimeStep]:
        state = 0.1 * jax.random.normal(key, (4,))
        return state, self.timestep(_reading(state), 0, _reading(state))

    def step(self, state: Array, action: Array, key: Array) -> tuple[Array, TimeStep]:
        before, force = _reading(state), GEAR * jnp.clip(action[0], -TOP_PUSH, TOP_PUSH)
        for _ in range(SUBSTEPS):
            state = _stopped(_integrated(state, force))
        after = _reading(state)
        return state, self.timestep(after, reward(before, action, after), after)

    def state_of(self, observation: Array) -> Array:
        x, cos, sin, velocity, spin = observation
        return jnp.stack([x, jnp.arctan2(sin, cos), velocity, spin])

    def picture(self, state: Array) -> Array:
        x, y = points = drawing.plane(RAIL + POLE_LENGTH)
        reach = -POLE_LENGTH * jnp.stack([jnp.sin(state[1]), jnp.cos(state[1])])
        return drawing.painted(
            ((jnp.abs(x) < RAIL) & (jnp.abs(y) < 0.03), drawing.WHITE),
            ((jnp.abs(x - state[0]) < 0.25) & (jnp.abs(y) < 0.12), drawing.GREEN),
            (drawing.rod(points, (state[0], 0), reach, 0.06), drawing.AMBER),
        )

    def keyboard(self, keys: Set[str]) -> Array:
        return jnp.array([float(("right" in keys) - ("left" in keys))])


def reward(observation: Array, action: Array, next_observation: Array) -> Array:
    """exp(-d² / length²) - 0.01 u², where d is the distance that the tip is left from its goal."""
    x, cos, sin = next_observation[:3]
    push = jnp.clip(action[0], -TOP_PUSH, TOP_PUSH)
    return jnp.exp(-((x / POLE_LENGTH - sin) ** 2) - (1 + cos) ** 2) - 0.01 * push**2


def _reading(state: Array) -> Array:
    x, angle, velocity, spin = state
    return jnp.stack([x, jnp.cos(angle), jnp.sin(angle), velocity, spin])


def _rates(state: Array, force: Array) -> Array:
    """Both joints have a damping of 1."""
    _, angle, velocity, spin = state
    mass, coupling = CART_MASS + POLE_MASS, -_LEVER * jnp.cos(angle)
    push = force - velocity - _LEVER * jnp.sin(angle) * spin**2
    torque = -_LEVER * GRAVITY * jnp.sin(angle) - spin
    determinant = mass * _HINGE_INERTIA - coupling**2
    accelerations = _HINGE_INERTIA * push - coupling * torque, mass * torque - coupling * push
    return jnp.stack([velocity, spin, *(own / determinant for own in accelerations)])


def _integrated(state: Array, force: Array) -> Array:
    """One step of fourth-order Runge-Kutta."""
    slopes = [_rates(state, force)]
    for share in (0.5, 0.5, 1):
        slopes.append(_rates(state + share * TIME_STEP * slopes[-1], force))
    return state + TIME_STEP / 6 * (slopes[0] + 2 * slopes[1] + 2 * slopes[2] + slopes[3])


def _stopped(state: Array) -> Array:
    """The rail's end stops the cart dead. The blow has no moment about the hinge, so the pole swings on."""
    x, angle, velocity, spin = state
    lost = jnp.where((jnp.abs(x) >= RAIL) & (x * velocity > 0), velocity, 0)
    spin -= _LEVER * jnp.cos(angle) * lost / _HINGE_INERTIA
    return jnp.stack([jnp.clip(x, -RAIL, RAIL), angle, velocity - lost, spin])
