"""How well a model explains held-out episodes: its likelihood by particle filter, and its ELBO."""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from suffice import seeds
from suffice.analysis.state_space.held_out import over_episodes, scored_episodes
from suffice.data.episodes import Episodes
from suffice.data.windows import Window
from suffice.encoders.inferred import Inferrer
from suffice.encoders.model import Model, Steps
from suffice.encoders.particles import clouds
from suffice.encoders.posterior import evidence_bound

PARTICLES = (256, 1024, 4096)
SETTLED = 0.5
"""Nats an episode: the most that four times the particles may add to an estimate that is to be trusted."""
_FEWEST_EFFECTIVE, _DRAWS, _MOST_WORK = 3, 8, 2**31


class Likelihood(NamedTuple):
    """An estimate of log p(observations, rewards, endings | actions). In expectation it is too low."""

    episodes: np.ndarray  # nats, for each
    particles: int
    rise: float
    """The mean gain over a quarter of the particles. What is still missing is usually less."""
    effective_size: float
    """The effective sample size, averaged over steps."""
    lowest_size: float
    """The same at an episode's worst step: the median over episodes."""

    @property
    def trusted(self) -> bool:
        return abs(self.rise) <= SETTLED and self.lowest_size >= _FEWEST_EFFECTIVE


def log_likelihood(model: Model, data: Episodes, seed: int = 0) -> Likelihood:
    """On the test episodes, with more particles until the estimate settles or they would cost too much."""
    model.check(data)
    values = (data.lengths[scored_episodes(data)] + 1).sum() * data.spec.observations.size

    def run(count: int) -> tuple[np.ndarray, ...]:
        return over_episodes(partial(_filtered, model, count), data, seeds.key(seed, f"likelihood {count}"))

    fewer = run(PARTICLES[0])[0]
    for count in PARTICLES[1:]:
        estimates, sizes, lowest = run(count)
        found = Likelihood(
            estimates, count, (estimates - fewer).mean(), sizes.mean(), float(np.median(lowest))
        )
        if found.trusted or 4 * count * values > _MOST_WORK:
            break
        fewer = estimates
    return found


def elbo(inferrer: Inferrer, data: Episodes, seed: int = 0) -> np.ndarray:
    """The plain ELBO of each test episode, in nats, averaged over a few draws from the posterior."""
    return over_episodes(
        partial(_bounds, inferrer), data, seeds.key(seed, "elbo"), inferrer.reader.frames - 1
    )


@jax.jit(static_argnames="count")
def _filtered(model: Model, count: int, window: Window, key: Array) -> tuple[Array, Array, Array]:
    def episode(given: tuple[Steps, Array]) -> tuple[Array, Array, Array]:
        real, every = given[0].real, clouds(model, *given, count, outcomes=True)
        evidence, sizes = jax.vmap(lambda cloud: (cloud.log_evidence, cloud.effective_size))(every)
        return evidence.sum(where=real), sizes.mean(where=real), sizes.min(where=real, initial=jnp.inf)

    return jax.lax.map(episode, (Steps.of(window), jax.random.split(key, len(window.mask))))


@jax.jit
@jax.default_matmul_precision("highest")
def _bounds(inferrer: Inferrer, window: Window, key: Array) -> Array:
    def draw(key: Array) -> Array:
        return jax.vmap(partial(evidence_bound, inferrer.model))(
            inferrer.infer(window, key)[1], Steps.of(window)
        )

    return jax.lax.map(draw, jax.random.split(key, _DRAWS)).mean(0)
