"""A particle filter on a frozen model, and its belief as an encoder."""

import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
from flax import struct
from jax import Array

from suffice.encoders.base import Encoder
from suffice.encoders.model import Model, Steps
from suffice.spaces import Observations

_LINEARISATIONS = 3


class Cloud(NamedTuple):
    """Weighted particles. The mean weight estimates p(x_t | x_<t)."""

    z: Array  # [particles, size]
    log_weights: Array

    @classmethod
    def empty(cls, model: Model, count: int) -> Cloud:
        return cls(jnp.zeros((count, model.size)), jnp.zeros(count))

    @property
    def weights(self) -> Array:
        return jax.nn.softmax(self.log_weights)

    @property
    def log_evidence(self) -> Array:
        return jax.nn.logsumexp(self.log_weights) - math.log(len(self.z))

    @property
    def effective_size(self) -> Array:
        return 1 / (self.weights**2).sum()

    def resampled(self, key: Array) -> Array:
        """Equally weighted particles, by systematic resampling."""
        count = len(self.z)
        ends = jnp.ceil(count * jnp.cumsum(self.weights) - jax.random.uniform(key)).astype(jnp.int32)
        return self.z[jnp.cumsum(jnp.zeros(count, jnp.int32).at[ends[:-1]].add(1, mode="drop"))]


@jax.default_matmul_precision("highest")
def update(model: Model, cloud: Cloud, now: Steps, key: Array, *, outcomes: bool) -> Cloud:
    """Resample, move and weigh. With `outcomes`, the reward and the ending count as evidence."""
    resample_key, noise_key = jax.random.split(key)
    mean, sd = jax.vmap(lambda z: model.prior(z, now.action, now.time == 0))(cloud.resampled(resample_key))
    noise, log_ratio = jax.random.normal(noise_key, mean.shape), jnp.zeros(len(mean))
    if len(model.observed.continuous) + outcomes * len(model.outcomes.continuous):
        noise, log_ratio = _guided(noise, *_proposal(model, mean, sd, now, outcomes))
    z = mean + sd * noise
    return Cloud(z, log_ratio + jax.vmap(lambda z: model.log_density(z, now, outcomes=outcomes))(z))


def _proposal(model: Model, means: Array, sds: Array, now: Steps, outcomes: bool) -> tuple[Array, Array]:
    """Where each particle's standard noise should lie to explain this step, and a root of its precision.

    The Gaussian emissions are linearised once for the whole cloud, as in an iterated extended Kalman filter.
    For a linear-Gaussian model this is the optimal proposal, p(z_t | z_{t-1}, x_t).
    """

    def misfit(z: Array) -> Array:
        pairs = [(model.observation(z), now.observation, now.time >= 0)]
        pairs += [(model.outcome(z, now.action), now.outcome, now.time > 0)] if outcomes else []
        return jnp.concatenate(
            [
                counts * (own.mean - own.columns.of_continuous(seen)) / jax.lax.stop_gradient(own.sd)
                for own, seen, counts in pairs
            ]
        )

    centre, sd, identity = means.mean(0), jnp.sqrt((sds**2).mean(0)), jnp.eye(model.size)
    spread = jnp.atleast_2d(jnp.cov(means.T, bias=True)) + jnp.diag(sd**2)

    def linearise(z: Array, _: None) -> tuple[Array, tuple[Array, Array]]:
        slope = jax.jacfwd(misfit)(z)
        precision = slope.T @ slope
        pull = precision @ (z - centre) - slope.T @ misfit(z)
        return centre + jnp.linalg.solve(identity + spread @ precision, spread @ pull), (precision, pull)

    _, (precisions, pulls) = jax.lax.scan(linearise, centre, length=_LINEARISATIONS)
    root = jnp.linalg.cholesky(identity + sd[:, None] * precisions[-1] * sd[None])
    forces = sd[None] * (pulls[-1:] - (means - centre[None]) @ precisions[-1])
    shifts = forces @ jax.scipy.linalg.cho_solve((root, True), identity)
    usable = jnp.isfinite(shifts).all()
    return jnp.where(usable, shifts, 0), jnp.where(usable, root, identity)


def _guided(noise: Array, shifts: Array, root: Array) -> tuple[Array, Array]:
    """Every other particle follows the proposal; the rest keep the prior, in case the linearisation is poor.

    Returns the noise, and log(prior / mixture) there.
    """
    inverse = jax.scipy.linalg.solve_triangular(root, jnp.eye(len(root)), lower=True)
    noise = jnp.where(jnp.arange(len(noise))[:, None] % 2 == 0, shifts + noise @ inverse, noise)
    log_odds = (noise**2 - ((noise - shifts) @ root) ** 2).sum(-1) / 2 + jnp.log(jnp.diagonal(root)).sum()
    return noise, math.log(2) - jax.nn.softplus(log_odds)


def clouds(model: Model, steps: Steps, key: Array, count: int, *, outcomes: bool) -> Cloud:
    """The filter's cloud after each step of one episode."""

    def step(cloud: Cloud, now: tuple[Steps, Array]) -> tuple[Cloud, Cloud]:
        return (update(model, cloud, *now, outcomes=outcomes),) * 2

    return jax.lax.scan(step, Cloud.empty(model, count), (steps, jax.random.split(key, len(steps.time))))[1]


class ParticleBelief(Encoder):
    """The mean and standard deviation of each latent, given the observations and actions so far."""

    model: Model
    count: int = struct.field(pytree_node=False, default=64)

    @property
    def features(self) -> Observations:
        return Observations(shape=(2 * self.model.size,))

    def start(self) -> tuple[Cloud, Array]:
        return Cloud.empty(self.model, self.count), jnp.int32(0)

    @jax.default_matmul_precision("highest")
    def step(
        self, carry: tuple[Cloud, Array], observation: Array, action: Array, reward: Array, key: Array
    ) -> tuple[tuple[Cloud, Array], Array]:
        cloud, time = carry
        now = Steps.one(self.spec.actions, observation, action, reward, time)
        cloud = update(self.model, cloud, now, key, outcomes=False)
        mean = cloud.weights @ cloud.z
        return (cloud, time + 1), jnp.concatenate(
            [mean, jnp.sqrt(cloud.weights @ (cloud.z - mean[None]) ** 2)]
        )
