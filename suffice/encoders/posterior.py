"""The approximate posterior q(z_t | z_{t-1}, what it may see), for one episode. Callers `vmap`.

Whatever it sees, it has the same weights. Its inputs are a causal encoder's readings, which a second
recurrent layer runs through: backward to see the whole future, or forward and read `future` steps late.
"""

from typing import Any, Literal, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jax import Array

from suffice.encoders.layers import Linear
from suffice.encoders.model import REACH, Mapping, Model, Steps, damped
from suffice.encoders.networks import GRU
from suffice.fitting import Params

Future = int | Literal["all"]
_WIDTH = 64
_LOG_SCALE_RANGE = (-6.0, 2.0)


class Inference(NamedTuple):
    """With a leading axis of time."""

    z: Array
    sd: Array  # of each dimension, given z_{t-1}
    divergence: Array  # KL(q || prior) in nats, in parts that belong to each dimension
    memory: Array  # the second recurrent layer


class _Context(nn.Module):
    """All that does not depend on z_{t-1}, so that little is left inside the loop over time."""

    future: Future
    outputs: int

    @nn.compact
    def __call__(self, memory: Array, inputs: Array, real: Array, clock: Array) -> tuple[Array, ...]:
        layer, inputs = GRU(len(memory)), jnp.where(real[:, None], inputs, 0)
        if self.future == "all":
            # Padding comes first when running backward, and must leave the state as it was.
            memories = layer(memory, inputs[::-1], real[::-1])[::-1]
        else:
            memories = layer(memory, jnp.pad(inputs, ((0, self.future), (0, 0))))[self.future :]
        context = jnp.concatenate([inputs, memories, clock[:, None]], -1)
        first = Mapping((_WIDTH,), self.outputs, gain=0.1)(context[0])
        return memories, first, Linear(_WIDTH)(context)


class _Correction(nn.Module):
    outputs: int

    @nn.compact
    def __call__(self, context: Array, previous: Array, mean: Array) -> Array:
        state = jnp.clip(jnp.concatenate([previous, mean]), -REACH, REACH)
        hidden = nn.relu(context + Linear(_WIDTH, use_bias=False)(state))
        return Linear(self.outputs, kernel_init=damped(0.1))(hidden)


class Posterior(struct.PyTreeNode):
    params: Params
    future: Future = struct.field(pytree_node=False)
    rewards: bool = struct.field(pytree_node=False)
    memory: int = struct.field(pytree_node=False)

    def fresh(self, key: Array, model: Model, readings: Array, steps: Steps) -> Params:
        (context, correction), (first, second) = self._modules(model), jax.random.split(key)
        state = jnp.zeros(model.size)
        return {
            "context": context.init(first, jnp.zeros(self.memory), *self._seen(model, readings, steps))[
                "params"
            ],
            "correction": correction.init(second, jnp.zeros(_WIDTH), state, state)["params"],
        }

    def infer(
        self, model: Model, readings: Array, steps: Steps, noise: Array, after: Inference | None = None
    ) -> Inference:
        """z_t = mean + sd * (shift + L noise_t), in the prior's mean and sd, where L is lower triangular.

        With zero `noise` this follows the means. `after` is the step before, to go on from.
        """
        size, (context, correction) = model.size, self._modules(model)
        z, memory = (after.z, after.memory) if after else (jnp.zeros(size), jnp.zeros(self.memory))
        seen: Any = context.apply(
            {"params": self.params["context"]}, memory, *self._seen(model, readings, steps)
        )
        memories, first, contexts = seen

        def step(z: Array, now: Any) -> tuple[Array, Any]:
            context, action, is_first, noise = now
            mean, sd = model.prior(z, action, is_first)
            later: Any = correction.apply({"params": self.params["correction"]}, context, z, mean)
            outputs = jnp.where(is_first, first, later)
            shift, log_scale, lower = _parts(outputs, size)
            z = mean + sd * (shift + jnp.exp(log_scale) * noise + (lower * noise[None]).sum(1))
            return z, (z, sd, outputs)

        _, (z, sd, outputs) = jax.lax.scan(step, z, (contexts, steps.action, steps.time == 0, noise))
        shift, log_scale, lower = jax.vmap(lambda own: _parts(own, size))(outputs)
        variance = jnp.exp(2 * log_scale) + (lower**2).sum(-1)
        return Inference(z, sd * jnp.sqrt(variance), (shift**2 + variance - 1) / 2 - log_scale, memories)

    def _modules(self, model: Model) -> tuple[_Context, _Correction]:
        outputs = model.size * (model.size + 2)
        future = self.future if self.future == "all" else min(self.future, model.spec.horizon)
        return _Context(future, outputs, parent=None), _Correction(outputs, parent=None)

    def _seen(self, model: Model, readings: Array, steps: Steps) -> tuple[Array, Array, Array]:
        reward = model.standardised("outcome", steps.outcome)[:, :1] * (steps.time > 0)[:, None]
        inputs = [readings, steps.action, reward if self.rewards else 0 * reward, jnp.ones_like(reward)]
        if not model.observed.pixels:
            inputs.append(model.standardised("observation", steps.observation))
        return jnp.concatenate(inputs, -1), steps.real, steps.time / model.spec.horizon


def _parts(outputs: Array, size: int) -> tuple[Array, Array, Array]:
    """The shift, the log of L's diagonal, and L below it."""
    shift, log_scale, lower = jnp.split(outputs, [size, 2 * size])
    return (
        shift,
        jnp.clip(log_scale, *_LOG_SCALE_RANGE),
        lower.reshape(size, size) * np.tri(size, k=-1, dtype="f"),
    )


def evidence_bound(model: Model, inference: Inference, steps: Steps) -> Array:
    """One episode's ELBO in nats: the sum over t of log p(x_t, r_t, end_t | z_t) - KL(q(z_t) || p(z_t))."""
    terms = jax.vmap(model.log_density)(inference.z, steps) - inference.divergence.sum(-1)
    return jnp.where(steps.real, terms, 0).sum()
