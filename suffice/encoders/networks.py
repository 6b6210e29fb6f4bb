"""The networks under encoders. Each maps stacks of observations [batch, frames, ...] to [batch, features]."""

import math
from abc import abstractmethod
from collections.abc import Callable
from typing import ClassVar

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array
from pydantic import PositiveInt

from suffice import registry
from suffice.encoders.layers import Linear, times, with_fast_convolutions
from suffice.errors import SufficeError
from suffice.settings import Settings
from suffice.spaces import Observations

_BESIDE = 64


class MLP(nn.Module):
    hidden: tuple[int, ...]
    outputs: int
    activation: Callable[[Array], Array] = nn.relu

    @nn.compact
    def __call__(self, x: Array) -> Array:
        for width in self.hidden:
            x = self.activation(Linear(width)(x))
        return Linear(self.outputs)(x)


class GRU(nn.Module):
    """A gated recurrent layer over inputs [..., time, features]. Their projection stays out of the loop."""

    width: int

    @nn.compact
    def __call__(self, state: Array, inputs: Array, real: Array | None = None) -> Array:
        """The state after each input. It stays as it was where `real`, [time], is False."""
        kernel = self.param("kernel", nn.initializers.lecun_normal(), (self.width, 3 * self.width))

        def step(state: Array, now: tuple[Array, Array | None]) -> tuple[Array, Array]:
            (gates, fresh), (own_gates, own) = (
                jnp.split(x, [2 * self.width], -1) for x in (now[0], state @ kernel)
            )
            reset, keep = jnp.split(nn.sigmoid(gates + own_gates), 2, -1)
            new = keep * state + (1 - keep) * jnp.tanh(fresh + reset * own)
            return (new if now[1] is None else jnp.where(now[1], new, state),) * 2

        driven = jnp.moveaxis(Linear(3 * self.width)(inputs), -2, 0)
        return jnp.moveaxis(jax.lax.scan(step, state, (driven, real))[1], 0, -2)


class Network(Settings):
    """Settings for a network, whose `layers` may create Flax modules inline, as under `nn.compact`."""

    needs_images: ClassVar[bool] = False

    @abstractmethod
    def layers(self, x: Array) -> Array:
        """From float32 [batch, ..., frames * last axis], with pixels in [0, 1], to [batch, features]."""

    def __call__(self, stacks: Array, space: Observations) -> Array:
        """Given an image among other numbers, a network for images reads it, and a dense layer the rest."""
        with nn.intercept_methods(with_fast_convolutions):
            if space.image and self.needs_images:
                pixels, rest = jnp.split(stacks, [math.prod(space.image)], -1)
                seen = self.layers(_folded(pixels.reshape(*stacks.shape[:2], *space.image)))
                return jnp.concatenate([seen, nn.relu(Linear(_BESIDE)(_folded(rest)))], -1)
            x = _folded(stacks)
            return self.layers(x / jnp.float32(255) if x.dtype == jnp.uint8 else x)


def _folded(stacks: Array) -> Array:
    return jnp.moveaxis(stacks, 1, -2).reshape(len(stacks), *stacks.shape[2:-1], -1)


class _ColourDense(nn.Module):
    """A dense layer on a patch whose colour differences are amplified, and its brightness damped.

    Channels rise and fall together, so without this gradient descent finds colour late, or never. The
    change of basis is folded into the weights, where it costs nothing.
    """

    features: int
    channels: int

    @nn.compact
    def __call__(self, patches: Array) -> Array:
        size = patches.shape[-1]
        brightness = jnp.kron(jnp.eye(size // self.channels), jnp.ones((self.channels,) * 2) / self.channels)
        basis = 4 * (jnp.eye(size) - brightness) + 0.5 * brightness
        kernel = self.param("kernel", nn.initializers.lecun_normal(), (size, self.features))
        return (
            times(patches, basis @ kernel) + self.param("bias", nn.initializers.zeros, (self.features,))[None]
        )


class Patches(Network):
    """Three layers on non-overlapping patches: matrix products only, so it is fast on a CPU.

    Beside the flattened map, the output holds the second layer's spatial mean. Without that, contrastive
    objectives settle on positions and go blind to colour.
    """

    needs_images = True
    channels: tuple[PositiveInt, PositiveInt, PositiveInt] = (16, 32, 32)
    width: PositiveInt = 128

    def layers(self, x: Array) -> Array:
        batch, height, width, channels = x.shape
        x = jnp.pad(x, ((0, 0), (0, -height % 16), (0, -width % 16), (0, 0)))
        # One transposition nests 4x4 patches in 2x2 blocks of 2x2 blocks; each layer is then a reshape.
        x = x.reshape(batch, x.shape[1] // 16, 2, 2, 4, x.shape[2] // 16, 2, 2, 4 * channels)
        x = x.transpose(0, 1, 5, 2, 6, 3, 7, 4, 8).reshape(-1, 16 * channels)
        first, second, third = self.channels
        x = nn.relu(_ColourDense(first, channels)(x))
        x = nn.relu(Linear(second)(x.reshape(-1, 4 * first)))
        what = nn.LayerNorm()(10 * x.reshape(batch, -1, second).mean(1))
        x = nn.relu(Linear(third)(x.reshape(-1, 4 * second)))
        where = nn.relu(nn.LayerNorm()(Linear(self.width)(x.reshape(batch, -1))))
        return jnp.concatenate([where, what], -1)


class Convolutional(Network):
    """The three-layer network that is usual for Atari, with padding so that any image size fits."""

    needs_images = True
    width: PositiveInt = 256

    def layers(self, x: Array) -> Array:
        for channels, side, stride in ((32, 8, 4), (64, 4, 2), (64, 3, 1)):
            x = nn.relu(nn.Conv(channels, (side, side), stride)(x))
        return nn.relu(nn.LayerNorm()(Linear(self.width)(x.reshape(len(x), -1))))


class Dense(Network):
    """A perceptron on the flattened observation."""

    hidden: tuple[PositiveInt, ...] = (128,)
    width: PositiveInt = 128

    def layers(self, x: Array) -> Array:
        return nn.relu(MLP(self.hidden, self.width)(x.reshape(len(x), -1)))


class Flat(Network):
    """The observation itself, flattened."""

    def layers(self, x: Array) -> Array:
        return x.reshape(len(x), -1)


def network_for(observations: Observations, chosen: Network | None, recurrent: bool = False) -> Network:
    """The chosen network if it fits. By default `Patches` for images, else `Dense`, or `Flat` under a GRU."""
    if chosen is None:
        return Patches() if observations.has_pixels else Flat() if recurrent else Dense()
    if chosen.needs_images and not observations.has_pixels:
        raise SufficeError(
            f"The network '{registry.name_of(chosen)}' reads uint8 [height, width, channels] images, but the "
            f"observations are {observations}. Use network=dense."
        )
    return chosen
