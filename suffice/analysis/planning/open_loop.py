"""An ensemble's forecasts under the actions that were taken, read through the probes, against horizon."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import jax
import numpy as np
from jax import Array

from suffice import progress, seeds
from suffice.analysis.planning.foresight import LEVEL
from suffice.analysis.probes.decoders import commonest_share
from suffice.analysis.probes.heads import in_chunks
from suffice.analysis.probes.subject import Subject
from suffice.results import Row, measured
from suffice.rl.model_based.dynamics import Dynamics
from suffice.rl.model_based.planner import Planning
from suffice.rl.model_based.rollouts import Propagation, assigned, rollout
from suffice.spaces import Label

_PARTICLES, _LEVELS = 39, (0.5, 0.8, LEVEL, 0.95)
"""A real value is as likely to fall in any of the 40 gaps between true draws, so these levels are exact."""
_GOALS, _DISTANCES, _VALUES_AT_ONCE, _NEVER = 1024, 8, 2**22, 1e-30


def open_loop_rows(subject: Subject, model: Dynamics, planning: Planning) -> list[Row]:
    """Every distance predicts the same steps, or the curve would bend wherever some steps are easier."""
    data, random = subject.data, seeds.generator(subject.seed, "forecasts")
    episode, time, usable = data.episode_of_row, data.time_of_row, data.lengths - data.terminated
    horizon = int(np.clip(np.median(usable[data.episodes_in("test")]) // 2, 1, planning.horizon))
    goals = np.flatnonzero(data.episodes_in("test")[episode] & (time >= horizon) & (time <= usable[episode]))
    if not len(goals := random.permutation(goals)[:_GOALS]):
        return []
    scorer = _Scorer(subject, model, planning.propagation, horizon, goals, episode[goals], random)
    distances, rows = (
        np.unique(np.geomspace(1, horizon, _DISTANCES).round().astype(int)).tolist(),
        list[Row](),
    )
    with progress.track("forecasting", horizon) as report:
        for distance in (0, *distances):
            rows += [replace(row, step=distance) for row in scorer.rows(distance)]
            report(distance)
    series = [row for row in rows if row.metric.startswith(("forecast", "unchanged"))]
    finals = [row for row in rows if row.step == (1 if row.metric == "calibration" else horizon)]
    return [
        measured("forecast_horizon", horizon, unit="steps"),
        *series,
        *(replace(row, step=None) for row in finals),
    ]


@dataclass(frozen=True)
class _Scorer:
    subject: Subject
    model: Dynamics
    propagation: Propagation
    horizon: int
    goals: np.ndarray
    """Rows of the dataset."""
    episodes: np.ndarray
    random: np.random.Generator

    def rows(self, distance: int) -> Iterator[Row]:
        data, real = self.subject.data, self.subject.features[self.goals]
        z, weights = self._particles(distance) if distance else (real[:, None], np.ones((len(real), 1)))
        if distance:
            varies = np.ptp(real, axis=0) > 0
            shares = self._coverage(real[:, varies], z[..., varies], weights)
            yield measured("forecast_coverage", shares[LEVEL], target="z")
            yield from (measured("calibration", own, target=f"{level:.0%}") for level, own in shares.items())
        if not data.spec.labels:
            return
        imagined, read, held = map(self._read, (z, real, self.subject.features[self.goals - distance]))
        # What was hidden at the start cannot be foreseen, and what is hidden later cannot be read.
        visible = data.visible[self.goals[:, None] - np.arange(self.horizon + 1)].all(1)
        for index, label in enumerate(data.spec.labels):
            if not (seen := visible[:, index]).any():
                continue
            true, own = data.labels[self.goals[seen], index], imagined[seen, :, index]
            yield _score("forecast", label, true, _pooled(label, own, weights[seen]))
            yield _score("unchanged", label, true, held[seen, index])
            yield _score("guess", label, true, None)
            if distance and not label.classes:
                shares = self._coverage(read[seen, index, None], own[..., None], weights[seen])
                yield measured("forecast_coverage", shares[LEVEL], target=label.name)

    def _particles(self, distance: int) -> tuple[np.ndarray, np.ndarray]:
        """[goals, particles, features], and weights with a mean of 1 for each goal.

        A goal is a step that the episode lasted to, so each particle is weighted by its chance of lasting.
        Otherwise an overconfident model could look calibrated.
        """
        features, starts = self.subject.features, self.goals - distance
        taken = (starts - self.episodes)[:, None] + np.minimum(np.arange(self.horizon), distance - 1)
        at_once = int(np.clip(_VALUES_AT_ONCE // (_PARTICLES * self.horizon * features.shape[1]), 1, 64))
        key = seeds.key(self.subject.seed, f"forecasts {distance}")

        def ends(own: np.ndarray) -> tuple[Array, Array]:
            given = features[starts[own]], self.subject.data.actions[taken[own]]
            return _ends(self.model, self.propagation, *given, distance, jax.random.fold_in(key, own[0]))

        z, lasting = in_chunks(ends, np.arange(len(starts)), at_once)
        return z, (lasting + _NEVER) / (lasting + _NEVER).mean(1, keepdims=True)

    def _read(self, z: np.ndarray) -> np.ndarray:
        return self.subject.decoders.read(z.reshape(-1, z.shape[-1]))[-1].reshape(*z.shape[:-1], -1)

    def _coverage(self, real: np.ndarray, particles: np.ndarray, weights: np.ndarray) -> dict[float, float]:
        """For each level, the share of real values, [goals, columns], in that middle of their particles."""
        below, equal = (
            np.einsum("gpc,gp->gc", own(particles, real[:, None]), weights) for own in (np.less, np.equal)
        )
        off_centre = np.abs((below + self.random.random(below.shape) * (equal + 1)) / (_PARTICLES + 1) - 0.5)
        return {level: (off_centre < level / 2).mean() if real.size else math.nan for level in _LEVELS}


@jax.jit(static_argnames="propagation")
def _ends(
    model: Dynamics, propagation: Propagation, starts: Array, actions: Array, distance: Array, key: Array
) -> tuple[Array, Array]:
    """Each particle after `distance` steps, and its chance of lasting them: [starts, particles, ...]."""
    members_key, key = jax.random.split(key)
    members = assigned(model, propagation, _PARTICLES, actions.shape[1], members_key)

    def end(start: Array, taken: Array, members: Array, key: Array) -> tuple[Array, Array]:
        path = rollout(model, start, lambda time, _: taken[time], members, key)
        return path.observations[distance - 1], path.survival[distance - 1]

    every = jax.vmap(jax.vmap(end, (0, 0, None, 0)), (None, None, 0, 0), 1)
    return every(starts, actions, members, jax.random.split(key, (_PARTICLES, len(starts))))


def _pooled(label: Label, readings: np.ndarray, weights: np.ndarray) -> np.ndarray:
    if label.classes:
        return np.argmax([((readings == own) * weights).sum(1) for own in range(label.classes)], 0)
    return (readings * weights).mean(1)


def _score(name: str, label: Label, true: np.ndarray, read: np.ndarray | None) -> Row:
    """Without readings, of the best constant."""
    if label.classes:
        share = commonest_share(true) if read is None else (read == true).mean()
        return measured(f"{name}_accuracy", share, target=label.name)
    error = true.std() if read is None else np.sqrt(((read - true) ** 2).mean())
    return measured(f"{name}_rmse", error, target=label.name, unit=label.unit)
