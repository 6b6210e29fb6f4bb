"""An ensemble's forecasts under the actions that were taken, read through the probes, against horizon."""

import math
from collections.abc import Iterator
from dataclasses import replace

import jax
import numpy as np
import scipy
from jax import Array

from suffice import progress, seeds
from suffice.analysis.audit.subject import Subject
from suffice.analysis.decoders import commonest_share
from suffice.analysis.foresight import LEVEL
from suffice.data.features import keys_of
from suffice.results import Row, measured
from suffice.rl.model_based.dynamics import Dynamics
from suffice.rl.model_based.planner import Planning
from suffice.rl.model_based.rollouts import Propagation, assigned, rollout
from suffice.spaces import Label

_PARTICLES, _LEVELS = 39, (0.5, 0.8, LEVEL, 0.95)
"""A real value is as likely to fall in any of the 40 gaps between true draws, so these levels are exact."""
_STARTS, _VALUES_AT_ONCE = 1024, 2**22


def open_loop_rows(subject: Subject, model: Dynamics, planning: Planning) -> list[Row]:
    """Every horizon is scored on the same stretches of the test episodes, none of which terminates."""
    data, random = subject.data, seeds.generator(subject.seed, "forecasts")
    (episode, time), usable = keys_of(data).values(), data.lengths - data.terminated
    horizon = int(np.clip(np.median(usable[data.episodes_in("test")]) // 2, 1, planning.horizon))
    starts = np.flatnonzero(data.episodes_in("test")[episode] & (time + horizon <= usable[episode]))
    if not len(starts := random.permutation(starts)[:_STARTS]):
        return []
    rows, features = starts[:, None] + np.arange(horizon + 1), subject.features
    actions = data.actions[rows[:, :-1] - episode[starts, None]]
    varies = np.ptp(features[np.unique(rows)], axis=0) > 0
    at_once = int(np.clip(_VALUES_AT_ONCE // (_PARTICLES * horizon * features.shape[1]), 1, 64))
    key, inside, read = seeds.key(subject.seed, "forecasts"), [], []
    with progress.track("forecasting", len(starts)) as report:
        for first in range(0, len(starts), at_once):
            own = np.arange(first, first + at_once) % len(starts)
            z = _particles(model, planning.propagation, features[starts[own]], actions[own], key, first)
            z, own = np.asarray(z)[: len(starts) - first], own[: len(starts) - first]
            inside.append(_inside(features[rows[own, 1:]][..., varies], z[..., varies], random))
            read += [_read(subject, z)] if data.spec.labels else []
            report(first)
    shares = np.concatenate(inside).mean(0)
    found = [measured("forecast_horizon", horizon, unit="steps")]
    found += _series("forecast_coverage", "z", shares[:, _LEVELS.index(LEVEL)], first=1)
    found += [
        measured("calibration", own, target=f"{level:.0%}")
        for level, own in zip(_LEVELS, shares[0], strict=True)
    ]
    if data.spec.labels:
        real, imagined = _read(subject, features[rows]), np.concatenate(read)
        for index, label in enumerate(data.spec.labels):
            # What was hidden at the start cannot be foreseen, and what is hidden later cannot be read.
            seen = data.visible[rows, index].all(1)
            parts = (own[seen][..., index] for own in (data.labels[rows], real, imagined))
            found += _label_rows(label, random, *parts) if seen.any() else []
    return found


@jax.jit(static_argnames="propagation")
def _particles(
    model: Dynamics, propagation: Propagation, starts: Array, actions: Array, key: Array, first: Array
) -> Array:
    """[starts, horizon, particles, features]."""
    members_key, key = jax.random.split(jax.random.fold_in(key, first))
    members = assigned(model, propagation, _PARTICLES, actions.shape[1], members_key)

    def path(start: Array, taken: Array, members: Array, key: Array) -> Array:
        return rollout(model, start, lambda time, _: taken[time], members, key)[0]

    every = jax.vmap(jax.vmap(path, (0, 0, None, 0)), (None, None, 0, 0), 2)
    return every(starts, actions, members, jax.random.split(key, (_PARTICLES, len(starts))))


def _read(subject: Subject, z: np.ndarray) -> np.ndarray:
    return subject.decoders.read(z.reshape(-1, z.shape[-1]))[-1].reshape(*z.shape[:-1], -1)


def _inside(real: np.ndarray, particles: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """[starts, horizon, levels]: the share of columns whose real value lies in the particles' middle."""
    if not real.size:
        return np.full((*real.shape[:2], len(_LEVELS)), math.nan)
    below, equal = ((compare(particles, real[:, :, None])).sum(2) for compare in (np.less, np.equal))
    off_centre = np.abs((below + random.integers(equal + 1) + 0.5) / (_PARTICLES + 1) - 0.5)
    return np.stack([(off_centre < level / 2).mean(-1) for level in _LEVELS], -1)


def _label_rows(
    label: Label, random: np.random.Generator, true: np.ndarray, real: np.ndarray, imagined: np.ndarray
) -> Iterator[Row]:
    """`true` and `real`, the reading of the real z, are [starts, horizon + 1]; `imagined` has particles."""
    pooled = scipy.stats.mode(imagined, -1).mode if label.classes else imagined.mean(-1)
    kind, unit = ("accuracy", "") if label.classes else ("rmse", label.unit)
    for name, read in (("forecast", np.column_stack([real[:, 0], pooled])), ("unchanged", real[:, :1])):
        scores = (read == true).mean(0) if label.classes else np.sqrt(((read - true) ** 2).mean(0))
        yield from (replace(row, unit=unit) for row in _series(f"{name}_{kind}", label.name, scores))
    guess = commonest_share(true[:, -1]) if label.classes else true[:, -1].std()
    yield measured(f"guess_{kind}", guess, target=label.name, unit=unit)
    if not label.classes:
        shares = _inside(real[:, 1:, None], imagined[..., None], random).mean(0)
        yield from _series("forecast_coverage", label.name, shares[:, _LEVELS.index(LEVEL)], first=1)


def _series(metric: str, target: str, values: np.ndarray, first: int = 0) -> list[Row]:
    """The final figure is the furthest."""
    rows = [measured(metric, value, target=target, step=step) for step, value in enumerate(values, first)]
    return [*rows, replace(rows[-1], step=None)]
