"""A network on a stack of frames, with an optional recurrent layer and a Gaussian bottleneck."""

from dataclasses import dataclass
from typing import Annotated, Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from flax.errors import FlaxError
from jax import Array
from pydantic import BeforeValidator, NonNegativeInt, PositiveInt

from suffice import registry, seeds
from suffice.actions import action_features, actions_before
from suffice.data.episodes import Episodes
from suffice.data.windows import Window
from suffice.encoders.base import Encoder
from suffice.encoders.layers import Linear
from suffice.encoders.networks import GRU, Network, network_for
from suffice.encoders.own_module import as_network
from suffice.errors import SufficeError
from suffice.fitting import Params, jit_for_one_call
from suffice.results import Results
from suffice.scaling import Scaling, scaled, scaling_for
from suffice.settings import Settings
from suffice.spaces import Observations, Spec

NetworkSetting = Annotated[Network | None, BeforeValidator(as_network), registry.DESCRIBED]


class Architecture(Settings):
    network: NetworkSetting = None
    """By default `patches` for images and for the rest `dense`, or `flat` with memory."""
    latent: PositiveInt = 32
    frames: PositiveInt = 1
    """How many of the latest observations the network sees."""
    memory: NonNegativeInt = 0
    """The width of a recurrent layer on the network's output and the previous action. At 0 there is none."""
    clock: bool = False
    """Whether the recurrent layer also reads the step's number."""

    @property
    def shape(self) -> dict[str, Any]:
        """These settings, without those that a subclass adds."""
        return {name: getattr(self, name) for name in Architecture.model_fields}


class Gaussian(nn.Module):
    """p(z | observations) = N(mean, diag(sd²)), with one learned sd for each dimension."""

    network: Network
    latent: int
    memory: int
    observations: Observations

    @nn.compact
    def __call__(self, stacks: Array, actions: Array | None, state: Array) -> tuple[Array, Array, Array]:
        """The mean, the log sd and the last state, for stacks [batch, time, frames, ...]."""
        batch, time = stacks.shape[:2]
        x = self.network(stacks.reshape(batch * time, *stacks.shape[2:]), self.observations)
        if self.memory:
            assert actions is not None
            states = GRU(self.memory)(state, jnp.concatenate([x.reshape(batch, time, -1), actions], -1))
            x, state = states.reshape(batch * time, -1), states[:, -1]
        mean = Linear(self.latent, name="mean")(x).reshape(batch, time, self.latent)
        log_sd = self.param("log_sd", nn.initializers.constant(-2.0, jnp.float32), (self.latent,))
        return mean, jnp.broadcast_to(log_sd, mean.shape), state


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
    memory: int = struct.field(pytree_node=False)
    clock: bool = struct.field(pytree_node=False)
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

    def mean(self) -> NeuralEncoder | None:
        return self.replace(noisy=False) if self.noisy else None

    def bare(self) -> NeuralEncoder:
        return self.replace(record=None)

    @property
    def architecture(self) -> Architecture:
        return Architecture(**{name: getattr(self, name) for name in Architecture.model_fields})

    def check(self, spec: Spec) -> None:
        if self.memory:
            self.spec.require_same_interface(spec, "encoder")
        super().check(spec)

    def start(self) -> tuple[Array, Array, Array]:
        observations = self.spec.observations
        history = jnp.zeros((self.frames - 1, *observations.shape), observations.dtype)
        return history, jnp.zeros(self.memory), jnp.int32(0)

    def step(
        self, carry: tuple[Array, Array, Array], observation: Array, action: Array, reward: Array, key: Array
    ) -> tuple[tuple[Array, Array, Array], Array]:
        history, state, time = carry
        frames = jnp.concatenate([jnp.where(time == 0, observation[None], history), observation[None]])
        actions = action_features(self.spec.actions, action)[None, None] if self.memory else None
        z, _, _, state = self._run(frames[None], actions, state[None], time, key)
        return (frames[1:].astype(history.dtype), state[0], time + 1), z[0, 0]

    def sequences(self, window: Window, key: Array) -> tuple[Array, Array, Array]:
        """z, its mean and its log sd, each [batch, steps + 1, latent]. Memory is empty as a window starts."""
        frames = jnp.concatenate([window.history, window.observations], 1)
        actions = actions_before(window.action_space, window.actions) if self.memory else None
        return self._run(frames, actions, jnp.zeros((len(frames), self.memory)), 0, key)[:3]

    def _run(
        self, frames: Array, actions: Array | None, state: Array, first: Array | int, key: Array
    ) -> tuple[Array, Array, Array, Array]:
        x, time = scaled(self.scaling, frames), frames.shape[1] - self.frames + 1
        stacks = jnp.stack([x[:, lag : lag + time] for lag in range(self.frames)], 2)
        if self.clock and actions is not None:
            clock = 4 * (first + jnp.arange(time)) / self.spec.horizon - 2
            actions = jnp.concatenate([actions, jnp.broadcast_to(clock[:, None], (len(x), time, 1))], -1)
        outputs: Any = self.module.apply({"params": self.params}, stacks, actions, state)
        mean, log_sd, state = outputs
        z = mean + jnp.exp(log_sd) * jax.random.normal(key, mean.shape) if self.noisy else mean
        return z, mean, log_sd, state

    @property
    def module(self) -> Gaussian:
        return Gaussian(self.network, self.latent, self.memory, self.spec.observations)


def untrained(spec: Spec, scaling: Scaling | None, architecture: Architecture, seed: int) -> NeuralEncoder:
    """Fresh weights and no noise."""
    network = network_for(spec.observations, architecture.network, recurrent=architecture.memory > 0)
    shell = NeuralEncoder(spec, None, scaling, **architecture.changed(network=network).shape, noisy=False)
    shapes = (
        (1, 1, shell.frames, *spec.observations.shape),
        (1, 1, spec.actions.size + shell.clock),
        (1, shell.memory),
    )
    example = (np.zeros(shape, np.float32) for shape in shapes)
    try:
        variables = _initial(shell.module, seeds.key(seed, "encoder weights"), *example)
    except (TypeError, FlaxError) as error:
        raise SufficeError(f"The network fails on a batch of {spec.observations} alone: {error}") from error
    if others := set(variables) - {"params"}:
        raise SufficeError(
            f"The network keeps {', '.join(others)}, which is never updated. Use LayerNorm, not BatchNorm."
        )
    return shell.replace(params=variables["params"])


def observation_scaling(data: Episodes) -> Scaling | None:
    return scaling_for(data.spec.observations, data.observations, data.rows_in("train"))


def information_cost(mean: Array, log_sd: Array) -> Array:
    """KL(N(mean, sd²) || N(0, I)) in nats, over the last axis. Its average bounds I(Z; S) from above."""
    return 0.5 * (mean**2 + jnp.exp(2 * log_sd) - 1 - 2 * log_sd).sum(-1)


_initial = jit_for_one_call(lambda module, key, *arguments: module.init(key, *arguments), static_argnums=0)
