"""A probabilistic ensemble's predictions: of the next observation, the reward and the ending."""

from collections.abc import Callable
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
from flax import struct
from jax import Array

from suffice.actions import action_features
from suffice.encoders.networks import MLP
from suffice.fitting import Params
from suffice.rl.model_based.rollouts import Outcome
from suffice.scaling import Scaling, scaled
from suffice.spaces import Spec

Reward = Callable[[Array, Array, Array], Array]
"""Of one observation, action and next observation, in JAX."""


def bounded_variance(raw: Array, low: Array, high: Array) -> Array:
    """exp(low + softplus(high - softplus(high - raw) - low)), in a cheaper form.

    These are Chua et al.'s (2018) bounds on a log-variance, which leave it a gradient beyond them.
    """
    return jnp.exp(low) + jnp.exp(high) * nn.sigmoid(raw - high)


class Member(nn.Module):
    """From one standardised input: each target's mean and variance, and the logit of a termination."""

    hidden: tuple[int, ...]
    targets: int

    @nn.compact
    def __call__(self, x: Array) -> tuple[Array, Array, Array]:
        outputs = MLP(self.hidden, 2 * self.targets + 1, nn.swish, name="trunk")(x)
        # Beside a narrow Gaussian's gradients, a rare termination would never shape the trunk.
        logit = outputs[-1] + MLP(self.hidden[:1], 1, name="ending")(x)[0]
        low, high = (
            self.param(name, nn.initializers.constant(start), (self.targets,))
            for name, start in (("low", -10.0), ("high", 0.5))
        )
        return outputs[: self.targets], bounded_variance(outputs[self.targets : -1], low, high), logit


class Units(NamedTuple):
    """What the members' inputs and targets are measured in.

    The targets are the next observation less `persistence` times this one, the reward of a step that goes
    on, and the reward of one that terminates.
    """

    inputs: Scaling
    persistence: Any
    """For each dimension: near 1 for a physical state, and near 0 for one that is new noise at each step."""
    centre: Any
    spread: Any
    """Zero for a target that never varied. It is then predicted exactly."""
    endings: Any
    """The least and the greatest chance of a termination: 0 and 1, once both outcomes have been seen."""


class Prediction(NamedTuple):
    """One member's, in the world's units."""

    mean: Array
    """Of the flattened next observation."""
    variance: Array
    reward: Array
    reward_variance: Array
    ending: Array
    """The chance of a termination."""


class Uncertainty(NamedTuple):
    """[rows, observation size + 1], with the reward last. The two variances add up to the whole."""

    mean: Array
    aleatoric: Array
    """The mean of the elites' variances: noise, which more data would not remove."""
    epistemic: Array
    """The variance of their means: ignorance, which it would."""
    ending: Array
    """[rows]: the chance of a termination."""


class Dynamics(struct.PyTreeNode):
    params: Params
    """With a leading axis of members, the best first."""
    units: Units
    spec: Spec = struct.field(pytree_node=False)
    hidden: tuple[int, ...] = struct.field(pytree_node=False)
    elites: int = struct.field(pytree_node=False)
    reward: Reward | None = struct.field(pytree_node=False, default=None)

    @property
    def network(self) -> Member:
        return Member(self.hidden, self.spec.observations.size + 2)

    def inputs(self, observation: Array, action: Array) -> Array:
        return jnp.concatenate([observation.ravel(), action_features(self.spec.actions, action)])

    def predict(self, member: Array, observation: Array, action: Array) -> Prediction:
        units, own = self.units, jax.tree.map(lambda every: jnp.asarray(every)[member], self.params)
        outputs: Any = self.network.apply(
            {"params": own}, scaled(units.inputs, self.inputs(observation, action))
        )
        mean, variance = units.centre + units.spread * outputs[0], units.spread**2 * outputs[1]
        ending = jnp.clip(nn.sigmoid(outputs[2]), units.endings[0], units.endings[1])

        def expected(pair: Array) -> Array:
            return (1 - ending) * pair[-2] + ending * pair[-1]

        return Prediction(
            units.persistence * observation.ravel() + mean[:-2],
            variance[:-2],
            expected(mean),
            expected(variance) + ending * (1 - ending) * (mean[-1] - mean[-2]) ** 2,
            ending,
        )

    def luck(self, key: Array) -> Array:
        return jax.random.normal(key, (self.spec.observations.size,))

    def step(self, member: Array, observation: Array, action: Array, luck: Array) -> Outcome:
        own = self.predict(member, observation, action)
        after = (own.mean + jnp.sqrt(own.variance) * luck).reshape(observation.shape)
        return Outcome(
            after, self.reward(observation, action, after) if self.reward else own.reward, own.ending
        )

    @jax.jit
    def uncertainty(self, observations: Array, actions: Array) -> Uncertainty:
        """Of one step from each row, by the elites. The reward is the learned one."""
        each = jax.vmap(jax.vmap(self.predict, (None, 0, 0)), (0, None, None))
        own = each(jnp.arange(self.elites), observations, actions)
        means, variances = jnp.dstack([own.mean, own.reward]), jnp.dstack([own.variance, own.reward_variance])
        return Uncertainty(means.mean(0), variances.mean(0), means.var(0), own.ending.mean(0))
