"""A model's belief along one episode, in the labels' own units."""

import jax
import numpy as np
from jax import Array
from scipy.stats import linregress

from suffice import seeds
from suffice.analysis.probes.decoders import fit_decoders
from suffice.data.episodes import Episodes
from suffice.data.windows import Window, in_order
from suffice.encoders.inferred import Inferrer, infer_features
from suffice.encoders.model import Model, Steps
from suffice.encoders.particles import clouds

_PARTICLES, _LONGEST, _CANDIDATES = 256, 300, 8


def beliefs(inferrer: Inferrer, data: Episodes, seed: int = 0) -> np.ndarray:
    """[4, time, labels]: the true path, and the belief's 5th percentile, mean and 95th percentile.

    The belief is a particle filter's, from observations and actions alone. An MLP probe, fitted to draws from
    the model's own posterior and calibrated on its means, reads each particle. The episode is the longest
    of the first test episodes. Where a label is masked the probe never learned it, so all four are NaN.
    """
    key, validation = seeds.key(seed, "beliefs"), data.rows_in("validation")
    candidates = np.flatnonzero(data.episodes_in("test"))[:_CANDIDATES]
    episode = candidates[data.lengths[candidates].argmax()]
    length = min(data.lengths[episode] + 1, _LONGEST)
    [(window, _)] = in_order(data, np.array([episode]))
    particles = np.asarray(_particles(inferrer.model, window, key))[:length].reshape(-1, inferrer.model.size)

    draws, means = (
        infer_features(inferrer, data, False, own)[:, : inferrer.model.size] for own in (key, None)
    )
    means = means[validation]
    readings = fit_decoders(draws, data, seed).read(np.concatenate([means, particles]))[-1]
    of_means, read = np.split(readings, [len(means)])
    for index, label in enumerate(data.spec.labels):
        seen = data.visible[validation, index]
        if not label.classes and len(np.unique(of_means[seen, index])) > 1:
            # A probe of noisy draws shrinks what it reads, and would make a true belief look overconfident.
            line = linregress(of_means[seen, index], data.labels[validation, index][seen])
            read[:, index] = line.intercept + line.slope * read[:, index]
    read = read.reshape(length, _PARTICLES, -1)
    low, high = np.percentile(read, [5, 95], axis=1)
    rows = data.first_row[episode] + np.arange(length)
    return np.where(data.visible[rows], [data.labels[rows], low, read.mean(1), high], np.nan).astype("f")


@jax.jit
def _particles(model: Model, window: Window, key: Array) -> Array:
    steps, (filter_key, resample_key) = jax.tree.map(lambda x: x[0], Steps.of(window)), jax.random.split(key)
    every = clouds(model, steps, filter_key, _PARTICLES, outcomes=False)
    return jax.vmap(lambda cloud: cloud.resampled(resample_key))(every)
