"""The generative state-space model: p(z_0), p(z_t | z_{t-1}, a), p(x_t | z_t) and p(r_t, end_t | z_t, a).

Methods take one step of one episode, with the action that led to it as networks read it. Callers `vmap`.
"""

from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jax import Array

from suffice.actions import action_features, actions_before
from suffice.data.episodes import Episodes
from suffice.data.windows import Window
from suffice.encoders.emissions import Columns, Emission, Levels, find_levels, positive
from suffice.encoders.layers import Linear
from suffice.errors import SufficeError
from suffice.fitting import Params
from suffice.scaling import Scaling, scaled
from suffice.spaces import Actions, Spec

REACH = 100.0
"""Networks read latents only this far out, so that no long sequence can overflow."""
_OUTCOMES = 2


class Steps(NamedTuple):
    """Episodes as a model reads them, with leading axes [batch, time], [time] or none."""

    observation: Array  # flat, with pixels in [0, 1]
    action: Array  # the features of the action before; zero at first
    outcome: Array  # the reward, and whether the episode terminated; zero at first
    time: Array
    real: Array

    @classmethod
    def of(cls, window: Window) -> Steps:
        real = window.real
        outcome = jnp.pad(jnp.stack([window.rewards, window.terminated], -1), ((0, 0), (1, 0), (0, 0)))
        time = jnp.broadcast_to(jnp.arange(real.shape[1]), real.shape)
        observations = jax.vmap(jax.vmap(flat))(window.observations)
        return cls(observations, actions_before(window.action_space, window.actions), outcome, time, real)

    @classmethod
    def one(cls, actions: Actions, observation: Array, action: Array, reward: Array, time: Array) -> Steps:
        """From what an encoder is told."""
        outcome = jnp.array([reward, 0], jnp.float32)
        return cls(flat(observation), action_features(actions, action), outcome, time, jnp.array(True))


def flat(observation: Array) -> Array:
    return observation.ravel() / jnp.float32(255 if observation.dtype == jnp.uint8 else 1)


def levels_in(data: Episodes) -> Levels:
    """Of each observed column (none for pixels), then of the reward and the ending."""
    rows = data.observations.reshape(len(data.observations), -1)
    observed = () if rows.dtype == np.uint8 else find_levels(rows)
    return (*observed, *find_levels(data.rewards[:, None]), (0.0, 1.0) if data.terminated.any() else (0.0,))


def unlisted(levels: Levels, data: Episodes) -> str:
    """Why these levels would give some of the data no probability; empty if they hold it all."""
    found = levels_in(data)
    names = [*(f"observation {index}" for index in range(len(found) - _OUTCOMES)), "reward", "ending"]
    if len(levels) != len(found):
        return f"The model has levels for {len(levels)} columns, and this data has {len(found)}."
    for name, known, own in zip(names, levels, found, strict=True):
        if known and not (own and np.isin(np.array(own, "f"), np.array(known, "f")).all()):
            return f"The model's {name} takes only the values {list(known)}, and this data has others."
    return ""


def damped(gain: float) -> nn.initializers.Initializer:
    return nn.initializers.variance_scaling(gain**2, "fan_in", "truncated_normal")


class Mapping(nn.Module):
    """A perceptron plus a linear map of its input, so that it can be exactly linear."""

    hidden: tuple[int, ...]
    outputs: int
    gain: float = 1.0

    @nn.compact
    def __call__(self, x: Array) -> Array:
        h = x
        for width in self.hidden:
            h = nn.relu(Linear(width)(h))
        return Linear(self.outputs, kernel_init=damped(self.gain), name="out")(jnp.concatenate([x, h], -1))


class Model(struct.PyTreeNode):
    params: Params
    spec: Spec = struct.field(pytree_node=False)
    size: int = struct.field(pytree_node=False)
    hidden: tuple[int, ...] = struct.field(pytree_node=False)
    levels: Levels = struct.field(pytree_node=False)

    def __repr__(self) -> str:
        return f"Model({self.size} latent dimensions for {self.spec.observations})"

    @property
    def observed(self) -> Columns:
        own = self.spec.observations
        return Columns(pixels=own.size) if own.dtype == "uint8" else Columns(self.levels[:-_OUTCOMES])

    @property
    def outcomes(self) -> Columns:
        return Columns(self.levels[-_OUTCOMES:])

    def check(self, data: Episodes) -> None:
        """Refuse data that the model gives no probability: its likelihood would be minus infinity."""
        self.spec.require_same_interface(data.spec, "model")
        if fault := unlisted(self.levels, data):
            raise SufficeError(f"{fault} Train the model on data that holds them.")

    def fresh(self, key: Array, steps: Steps) -> Params:
        """New weights. A first batch sets the scalings, which training leaves alone."""
        keys, alone, paired = jax.random.split(key, 3), self.size, self.size + self.spec.actions.size
        inputs = {"transition": paired, "observation": alone, "outcome": paired}
        params = {
            name: self._mapping(name).init(key, jnp.zeros(width))["params"]
            for (name, width), key in zip(inputs.items(), keys, strict=True)
        }
        params["transition"]["out"]["bias"] = jnp.repeat(jnp.array([0, -2.3]), self.size)  # sd near 0.1
        rows = jax.tree.map(lambda x: x.reshape(-1, *x.shape[2:]), steps)
        return params | {
            "initial": jnp.repeat(jnp.array([0, 0.53]), self.size),  # N(0, 1)
            "scalings": {
                "observation": self.observed.fit_scaling(rows.observation, rows.real),
                "outcome": self.outcomes.fit_scaling(rows.outcome, rows.real & (rows.time > 0)),
            },
        }

    def prior(self, previous: Array, action: Array, is_first: Array | bool) -> tuple[Array, Array]:
        """The mean and the standard deviations of z_t."""
        change, raw = jnp.split(self._apply("transition", previous, action), 2)
        mean, first_raw = jnp.split(self.params["initial"], 2)
        return jnp.where(is_first, mean, previous + change), positive(jnp.where(is_first, first_raw, raw))

    def advance(self, previous: Array, action: Array, is_first: Array | bool, key: Array) -> Array:
        mean, sd = self.prior(previous, action, is_first)
        return mean + sd * jax.random.normal(key, mean.shape)

    def roll(self, z: Array, steps: Steps, key: Array) -> Array:
        """[time, size]: latents drawn onward from z under the steps' actions. Time 0 starts afresh."""

        def advance(z: Array, now: tuple[Array, Array, Array]) -> tuple[Array, Array]:
            return (self.advance(z, *now),) * 2

        return jax.lax.scan(
            advance, z, (steps.action, steps.time == 0, jax.random.split(key, len(steps.time)))
        )[1]

    def observation(self, z: Array) -> Emission:
        return self.observed.emission(self._apply("observation", z), self.scaling("observation"))

    def observe(self, z: Array, key: Array) -> Array:
        """A draw in the observation's shape, with pixels in [0, 1]."""
        observations, drawn = self.spec.observations, self.observation(z).sample(key)
        return (jnp.clip(drawn, 0, 1) if observations.dtype == "uint8" else drawn).reshape(observations.shape)

    def outcome(self, z: Array, action: Array) -> Emission:
        return self.outcomes.emission(self._apply("outcome", z, action), self.scaling("outcome"))

    def log_density(self, z: Array, now: Steps, *, outcomes: bool = True) -> Array:
        """log p(x_t | z_t), with the reward and the ending unless `outcomes` is False."""
        density = self.observation(z).log_density(now.observation)
        if outcomes:
            density += jnp.where(now.time > 0, self.outcome(z, now.action).log_density(now.outcome), 0)
        return density

    def standardised(self, name: str, values: Array) -> Array:
        return scaled(self.scaling(name), values)

    def scaling(self, name: str) -> Scaling:
        return jax.lax.stop_gradient(self.params["scalings"][name])

    def _mapping(self, name: str) -> Mapping:
        if name == "transition":
            return Mapping(self.hidden, 2 * self.size, gain=0.1, parent=None)
        return Mapping(
            self.hidden, (self.observed if name == "observation" else self.outcomes).outputs, parent=None
        )

    def _apply(self, name: str, z: Array, *others: Array) -> Any:
        inputs = jnp.concatenate([jnp.clip(z, -REACH, REACH), *others])
        return self._mapping(name).apply({"params": self.params[name]}, inputs)
