"""Tiny worlds and policies whose answers are known by hand."""

from dataclasses import dataclass

import jax
import jax.numpy as jnp

from suffice import TimeStep
from suffice.envs import World
from suffice.spaces import Continuous, Discrete, Label, Observations, Spec


class Clock(World):
    """Shows (episode id, t, previous action). Pays t on reaching t; ends after 1 to 6 steps, by id.

    Even ids terminate and odd ids are truncated.
    """

    @property
    def spec(self):
        labels = (Label(name="time"), Label(name="odd", classes=2))
        return Spec(
            observations=Observations(shape=(3,)), actions=Discrete(count=5), labels=labels, horizon=6
        )

    def reset(self, key):
        return self._at(jax.random.randint(key, (), 0, 10**6), jnp.int32(0), -1)

    def step(self, state, action, key):
        return self._at(state[0], state[1] + 1, action)

    def _at(self, identity, time, action):
        over, odd = time == identity // 2 % 6 + 1, identity % 2 == 1
        observation = jnp.array([identity, time, action], jnp.float32)
        labels = {"time": time, "odd": odd}
        return (identity, time), TimeStep(
            observation, 1.0 * time, over & ~odd, over & odd, labels, {"odd": time > 0}
        )


class Treadmill(World):
    """One state that pays 1 a step, for 3 steps: then a true end, or only a time limit."""

    terminates: bool

    @property
    def spec(self):
        return Spec(observations=Observations(shape=(1,)), actions=Discrete(count=1), horizon=3)

    def reset(self, key):
        return jnp.int32(0), TimeStep(
            jnp.zeros(1), jnp.float32(0), jnp.array(False), jnp.array(False), {}, {}
        )

    def step(self, time, action, key):
        ends = (time == 2) & self.terminates
        return time + 1, TimeStep(jnp.zeros(1), jnp.float32(1), ends, jnp.array(False), {}, {})


class Aim(World):
    """One step that pays most for the action three quarters of the way from low to high."""

    low: float
    high: float

    @property
    def spec(self):
        actions = Continuous(low=(self.low,), high=(self.high,))
        return Spec(observations=Observations(shape=(1,)), actions=actions, horizon=1)

    def reset(self, key):
        return (), TimeStep(jnp.zeros(1), jnp.float32(0), jnp.array(False), jnp.array(False), {}, {})

    def step(self, state, action, key):
        miss = (action[0] - self.low) / (self.high - self.low) - 0.75
        return (), TimeStep(jnp.zeros(1), -10 * miss**2, jnp.array(True), jnp.array(False), {}, {})


class Lamp(World):
    """One step: a small image is lit on one side, and choosing that side pays 1."""

    @property
    def spec(self):
        observations = Observations(shape=(6, 10, 1), dtype="uint8")
        labels = (Label(name="side", classes=2),)
        return Spec(observations=observations, actions=Discrete(count=2), labels=labels, horizon=1)

    def reset(self, key):
        side = jax.random.randint(key, (), 0, 2)
        return side, self._timestep(side, jnp.float32(0), False)

    def step(self, side, action, key):
        return side, self._timestep(side, jnp.float32(action == side), True)

    def _timestep(self, side, reward, over):
        image = jnp.zeros((6, 10, 1), jnp.uint8).at[:, 9 * side].set(255)
        return TimeStep(image, reward, jnp.array(over), jnp.array(False), {"side": side}, {})


class Trio(World):
    """Three numbers: `moved` follows the action, `drifting` ignores it, and `noise` is new each step."""

    continuous: bool = False

    @property
    def spec(self):
        actions = Continuous(low=(-1,), high=(1,)) if self.continuous else Discrete(count=3)
        labels = tuple(Label(name=name) for name in ("moved", "drifting", "noise"))
        return Spec(observations=Observations(shape=(3,)), actions=actions, labels=labels, horizon=10)

    def reset(self, key):
        return self._at(jax.random.normal(key, (3,)))

    def step(self, state, action, key):
        push, (drift, noise) = action[0] if self.continuous else action - 1, jax.random.normal(key, (2,))
        return self._at(jnp.stack([0.5 * state[0] + push, state[1] + 0.1 * drift, noise]))

    def _at(self, state):
        labels = dict(zip(("moved", "drifting", "noise"), state, strict=True))
        return state, TimeStep(state, -jnp.abs(state[0]), jnp.array(False), jnp.array(False), labels, {})


@jax.tree_util.register_static
@dataclass(frozen=True)
class Scripted:
    """Acts by a function of the labels."""

    rule: object

    def start(self):
        return ()

    def act(self, carry, timestep, key):
        return carry, jnp.int32(self.rule(timestep.labels))

    def check(self, spec):
        pass


def track(labels):
    distance = labels["fruit_x"] - labels["paddle_x"] - 4 * labels["paddle_velocity"]
    return jnp.where(distance > 2, 1, jnp.where(distance < -2, 0, 2))
