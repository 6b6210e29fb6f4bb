"""A network on a stack of frames, with a Gaussian bottleneck."""

from dataclasses import dataclass
from typing import Annotated, Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jax import Array
from pydantic import PositiveInt

from suffice import registry, seeds
from suffice.data.episodes import Episodes
from suffice.encoders.base import Encoder
from suffice.encoders.networks import Network, network_for
from suffice.encoders.scaling import Scaling, fit_scaling, scaled
from suffice.fitting import Params
from suffice.results import Results
from suffice.settings import Settings
from suffice.spaces import Observations

NetworkSetting = Annotated[Network | None, registry.named("network"), registry.DESCRIBED]


class Architecture(Settings):
    network: NetworkSetting = None
    """By default `patches` for images and `dense` for the rest."""
    latent: PositiveInt = 32
    frames: PositiveInt = 1
    """How many of the latest observations the network sees."""


class Gaussian(nn.Module):
    """p(z | observations) = N(mean, diag(sd²)), with one learned sd for each dimension."""

    network: Network
    latent: int

    @nn.compact
    def __call__(self, stacks: Array) -> tuple[Array, Array]:
        mean = nn.Dense(self.latent, name="mean")(self.network(stacks))
        log_sd = self.param("log_sd", nn.initializers.constant(-2.0, jnp.float32), (self.latent,))
        return mean, jnp.broadcast_to(log_sd, mean.shape)


@dataclass(frozen=True, eq=False)
class Record:
    """How an encoder came to be."""

    name: str
    origin: dict[str, Any]
    """The objective, settings and seed, and the fingerprint of the data."""
    heads: Params
    log: Results
    """Held-out figures during and after training."""


class NeuralEncoder(Encoder):
    """With a bottleneck, z is a sample: the mean would leak what the bottleneck removed."""

    params: Params
    scaling: Scaling | None
    network: Network = struct.field(pytree_node=False)
    latent: int = struct.field(pytree_node=False)
    frames: int = struct.field(pytree_node=False)
    noisy: bool = struct.field(pytree_node=False)
    record: Record | None = struct.field(pytree_node=False, default=None)

    def __repr__(self) -> str:
        return f"NeuralEncoder({self.name}: {self.spec.observations} to {self.latent} dimensions)"

    @property
    def features(self) -> Observations:
        return Observations(shape=(self.latent,))

    @property
    def name(self) -> str:
        return self.record.name if self.record else "random"

    @property
    def log(self) -> Results:
        return self.record.log if self.record else super().log

    def mean(self) -> "NeuralEncoder | None":
        return self.replace(noisy=False) if self.noisy else None

    def bare(self) -> "NeuralEncoder":
        return self.replace(record=None)

    def start(self) -> tuple[Array, Array]:
        observations = self.spec.observations
        return jnp.zeros((self.frames - 1, *observations.shape), observations.dtype), jnp.array(True)

    def step(
        self, carry: tuple[Array, Array], observation: Array, action: Array, reward: Array, key: Array
    ) -> tuple[tuple[Array, Array], Array]:
        history, is_first = carry
        history = jnp.where(is_first, observation[None], history)
        z, _, _ = self.sequences(history[None], observation[None, None], key)
        return (jnp.concatenate([history, observation[None]])[1:], jnp.array(False)), z[0, 0]

    def sequences(self, history: Array, observations: Array, key: Array) -> tuple[Array, Array, Array]:
        """z, its mean and its log sd, each [batch, time, latent], for observations [batch, time, ...]."""
        batch, time = observations.shape[:2]
        x = scaled(self.scaling, jnp.concatenate([history, observations], 1))
        stacks = jnp.stack([x[:, lag : lag + time] for lag in range(self.frames)], 2)
        outputs: Any = self.module.apply(
            {"params": self.params}, stacks.reshape(batch * time, *stacks.shape[2:])
        )
        mean, log_sd = (jnp.reshape(output, (batch, time, self.latent)) for output in outputs)
        z = mean + jnp.exp(log_sd) * jax.random.normal(key, mean.shape) if self.noisy else mean
        return z, mean, log_sd

    @property
    def module(self) -> Gaussian:
        return Gaussian(self.network, self.latent)


def untrained(data: Episodes, architecture: Architecture, seed: int) -> NeuralEncoder:
    """Fresh weights and no noise. Observations other than images are standardised on the training split."""
    observations = data.spec.observations
    network = network_for(observations, architecture.network)
    scaling = None if observations.is_image else fit_scaling(data.observations, data.rows_in("train"))
    example = np.zeros((1, architecture.frames, *observations.shape), np.float32)
    params = _initial(Gaussian(network, architecture.latent), seeds.key(seed, "encoder weights"), example)
    return NeuralEncoder(data.spec, params, scaling, network, architecture.latent, architecture.frames, False)


def information_cost(mean: Array, log_sd: Array) -> Array:
    """KL(N(mean, sd²) || N(0, I)) in nats, over the last axis. Its average bounds I(Z; S) from above."""
    return 0.5 * (mean**2 + jnp.exp(2 * log_sd) - 1 - 2 * log_sd).sum(-1)


_initial = jax.jit(lambda module, key, example: module.init(key, example)["params"], static_argnums=0)
