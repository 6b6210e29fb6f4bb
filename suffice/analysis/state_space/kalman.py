"""The exact likelihood and conditioning gap of a linear-Gaussian world, in float64 and in nats."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.stats import multivariate_normal

from suffice.envs.linear_gaussian import LinearGaussian, System


class ExactGap(NamedTuple):
    """Expectations for an episode drawn from the world."""

    log_likelihood: float
    """Also the ELBO of the best smoother."""
    by_step: np.ndarray

    @property
    def gap(self) -> float:
        return float(self.by_step.sum())

    @property
    def filter_elbo(self) -> float:
        """No posterior that sees only the past can do better."""
        return self.log_likelihood - self.gap


def exact_gap(world: LinearGaussian) -> ExactGap:
    """gap = ½ Σ_t trace(V_t (G_t + G_t P_t G_t)).

    P_t is the Kalman filter's covariance, G_t the precision that later observations lend z_t, and V_t the
    covariance of p(z_t | z_{t-1}, x_{t:T}). The best filter keeps V_t, and can only forecast the mean.
    """
    system = world.system
    transition, emission = system.transition, system.emission
    forward = list(_covariances(system, world.length))
    later, gaps = np.zeros_like(transition), np.zeros(world.length)
    for time in reversed(range(world.length)):
        precision = np.diag(1 / (system.process if time else system.initial))
        smoothed = np.linalg.inv(precision + emission.T / system.observation @ emission + later)
        gaps[time] = np.trace(smoothed @ (later + later @ forward[time].state @ later)) / 2
        later = transition.T @ (precision - precision @ smoothed @ precision) @ transition
    return ExactGap(-sum(multivariate_normal(cov=step.innovation).entropy() for step in forward), gaps)


def kalman_log_likelihood(world: LinearGaussian, observations: np.ndarray) -> np.ndarray:
    """log p(x_t | x_<t), [episodes, time], for observations [episodes, time, observed]."""
    system, terms = world.system, []
    mean = np.zeros((len(observations), len(system.transition)))
    for seen, step in zip(
        observations.swapaxes(0, 1), _covariances(system, observations.shape[1]), strict=True
    ):
        surprise = seen - mean @ system.emission.T
        terms.append(np.reshape(multivariate_normal(cov=step.innovation).logpdf(surprise), -1))
        mean = (mean + surprise @ step.gain.T) @ system.transition.T
    return np.stack(terms, 1)


class _Step(NamedTuple):
    innovation: np.ndarray
    gain: np.ndarray
    state: np.ndarray


def _covariances(system: System, length: int) -> Iterator[_Step]:
    emission, predicted = system.emission, np.diag(system.initial)
    for _ in range(length):
        innovation = emission @ predicted @ emission.T + np.diag(system.observation)
        gain = np.linalg.solve(innovation, emission @ predicted).T
        state = predicted - gain @ innovation @ gain.T
        yield _Step(innovation, gain, state)
        predicted = system.transition @ state @ system.transition.T + np.diag(system.process)
