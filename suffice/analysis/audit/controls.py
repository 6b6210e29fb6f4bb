"""Checks on the label probes: with less data, on shuffled labels, and on the states that an agent visits."""

from dataclasses import replace

import numpy as np

from suffice import seeds
from suffice.analysis.probes.decoders import fit_decoders
from suffice.analysis.probes.subject import Subject
from suffice.data.collection import collect
from suffice.data.episodes import SPLITS
from suffice.encoders.offline import encode
from suffice.envs.host import AnyEnv
from suffice.policy import Policy
from suffice.results import Row, measured

_SIZES = (250, 1000, 4000, 16_000, 64_000, 256_000)
_VISITED_STEPS = 4000


def curve_rows(subject: Subject) -> list[Row]:
    """Scores against the number of training observations, taken as whole episodes in a random order."""
    data, train, test = subject.data, subject.data.rows_in("train"), subject.data.rows_in("test")
    turns = seeds.generator(subject.seed, "probe data").permutation(len(data))[data.episode_of_row]
    train, rows = train[np.argsort(turns[train], stable=True)], [measured("probe_observations", len(train))]
    for size in (size for size in _SIZES if 2 * size <= len(train)):
        decoders = fit_decoders(subject.features, data, subject.seed, subject.whitening, train[:size])
        rows += [replace(row, step=size) for row in decoders.scores("curve", subject.features, data, test)]
    return rows


def shuffled_rows(subject: Subject) -> list[Row]:
    """What the same probes score when the labels have nothing to do with the features."""
    data, random = subject.data, seeds.generator(subject.seed, "shuffled labels")
    order = np.arange(len(data.labels))
    for rows in map(data.rows_in, SPLITS):
        order[rows] = random.permutation(rows)
    shuffled = replace(data, labels=data.labels[order], visible=data.visible[order])
    decoders = fit_decoders(subject.features, shuffled, subject.seed, subject.whitening)
    return decoders.scores("shuffled", subject.features, shuffled, data.rows_in("test"))


def visited_rows(subject: Subject, env: AnyEnv, policy: Policy) -> list[Row]:
    """The dataset's probes, scored on fresh episodes of a policy.

    They are not fitted again: a good agent puts the paddle under the fruit, and a new probe would read that.
    """
    assert subject.encoder
    seed = seeds.derived(subject.seed, "visited states")
    visited = collect(
        env, max(_VISITED_STEPS, min(10 * env.spec.horizon, 10 * _VISITED_STEPS)), seed=seed, policy=policy
    )
    features = encode(subject.encoder, visited, seed=seed)
    return subject.decoders.scores("visited", features, visited, np.arange(len(features)))
