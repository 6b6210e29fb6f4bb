"""SAC's policy: a categorical or a squashed Gaussian on standardised features, or on a torso's."""

from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
from flax import struct
from jax import Array

from suffice.actions import from_unit
from suffice.encoders.networks import MLP, Network
from suffice.fitting import Params
from suffice.policy import TimeStep, check_interface
from suffice.scaling import Scaling, scaled
from suffice.spaces import Discrete, Observations, Spec

_LOG_SD_RANGE = (-5.0, 2.0)
_NEAR = 10.0


class Torso(nn.Module):
    """What the actor and the critics read: a network on pixels, or the observation as it is."""

    network: Network | None
    space: Observations
    latent: int = 32

    @nn.compact
    def __call__(self, observations: Array) -> Array:
        if self.network is None:
            return observations.reshape(len(observations), -1)
        return nn.LayerNorm()(nn.Dense(self.latent)(self.network(observations[:, None], self.space)))


class Actor(struct.PyTreeNode):
    params: Params
    torso: Params
    scaling: Scaling | None
    spec: Spec = struct.field(pytree_node=False)
    network: Network | None = struct.field(pytree_node=False)
    hidden: tuple[int, ...] = struct.field(pytree_node=False)
    greedy: bool = struct.field(pytree_node=False, default=False)
    critics: Params = None
    """SAC's two, which a final policy keeps for the value probe."""
    model: Any = None
    """MBPO's ensemble, which a final policy keeps."""

    @property
    def head(self) -> MLP:
        return MLP(self.hidden, self.spec.actions.parameters)

    @property
    def critic(self) -> MLP:
        return MLP(self.hidden, self.spec.actions.count if isinstance(self.spec.actions, Discrete) else 1)

    def values(self, critics: Params, features: Array, actions: Array | None) -> Array:
        """Both critics' values, [2, batch, choices]: of every discrete action, or of the one given."""
        inputs = features if actions is None else jnp.concatenate([features, actions], -1)
        return jnp.stack(
            [jnp.asarray(self.critic.apply({"params": own}, inputs)) for own in critics.values()]
        )

    def features(self, observations: Array) -> Any:
        x = scaled(self.scaling, observations)
        if self.scaling is not None:
            # The warm-up may barely move a feature that later moves a lot, so far values grow as a log.
            near = jnp.clip(x, -_NEAR, _NEAR)
            x = near + jnp.sign(x) * jnp.log1p(jnp.abs(x - near))
        return Torso(self.network, self.spec.observations).apply({"params": self.torso}, x)

    def outputs(self, features: Array) -> Any:
        """Logits, or the means and then the raw log sds."""
        return self.head.apply({"params": self.params}, features)

    def start(self) -> tuple[()]:
        return ()

    def act(self, carry: tuple[()], timestep: TimeStep, key: Array) -> tuple[tuple[()], Array]:
        actions, outputs = self.spec.actions, self.outputs(self.features(timestep.observation[None]))[0]
        if isinstance(actions, Discrete):
            return carry, outputs.argmax() if self.greedy else jax.random.categorical(key, outputs)
        unit = jnp.tanh(outputs[: actions.size]) if self.greedy else squashed_sample(outputs, key)[0]
        return carry, from_unit(actions, unit)

    def check(self, spec: Spec) -> None:
        check_interface(self.spec, spec)


def squashed_sample(outputs: Array, key: Array) -> tuple[Array, Array]:
    """An action in [-1, 1] and its log density there, so that the entropy is free of the world's units."""
    mean, raw = jnp.split(outputs, 2, -1)
    low, high = _LOG_SD_RANGE
    sd = jnp.exp(low + (high - low) * jax.nn.sigmoid(raw))
    unsquashed = mean + sd * jax.random.normal(key, mean.shape)
    return jnp.tanh(unsquashed), squashed_log_density(unsquashed, mean, sd)


def squashed_log_density(unsquashed: Array, mean: Array, sd: Array) -> Array:
    """log p(tanh u) for u ~ N(mean, sd²), over the last axis, in a form that stays exact for large u."""
    log_slope = 2 * (jnp.log(2) - unsquashed - jax.nn.softplus(-2 * unsquashed))
    return (jax.scipy.stats.norm.logpdf(unsquashed, mean, sd) - log_slope).sum(-1)
