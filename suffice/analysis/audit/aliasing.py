"""Aliasing witnesses: real observations that z puts together although they differ in what matters."""

import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy

from suffice import seeds
from suffice.analysis.probes.subject import Subject
from suffice.observations import shown
from suffice.results import Row, measured
from suffice.spaces import Label

BEST_ACTION, OBSERVATION = "best action", "observation"
_ANCHORS, _POOL, _WIDEST = 512, 4096, 256
_NEAR, _NOISE_WIDTHS, _NEIGHBOURS, _FURTHEST = 0.05, 1.0, 5, 0.6
_ALIKE, _APART = 0.25, 1.0
_EXAMPLES, _CLUTTER = 2, 0.005


@dataclass(frozen=True, eq=False)
class Aliased:
    """Two held-out observations. Each field but the first two holds a value for each."""

    target: str
    """What differs: a label, the best action or, with no labels, the observation."""
    distance: float
    """Between them in z, as a share of the usual distance between observations."""
    episodes: list[int]
    steps: list[int]
    values: dict[str, list[float | None]]
    """The labels, None where masked, and the best action if it is known."""
    observations: np.ndarray

    def to_json(self) -> dict[str, Any]:
        """All but the observations."""
        return {name: value for name, value in vars(self).items() if name != "observations"}


def aliasing(subject: Subject, q: np.ndarray | None) -> tuple[list[Row], list[Aliased]]:
    """For each target, the share of observations that z puts with one that differs in it; and examples.

    Two observations of different episodes are together when they are very near in z. In many dimensions none
    are, so the nearest few count too, where the probes read them alike.
    """
    data, random = subject.data, seeds.generator(subject.seed, "aliasing")
    held_out = np.concatenate([data.rows_in("validation"), data.rows_in("test")])
    pool = random.permutation(np.intersect1d(held_out, subject.data.row_of_step))[:_POOL]
    anchors, episode = slice(_ANCHORS), data.episode_of_row[pool]

    distances, near = _distances(subject, pool, random)
    usual = float(np.sqrt((distances**2).mean())) or 1.0
    distances[episode[anchors, None] == episode] = np.inf
    close = distances <= (near or _NEAR * usual)
    neighbours = (distances <= _FURTHEST * usual) & (
        distances <= np.sort(distances, 1)[:, :_NEIGHBOURS][:, -1:]
    )
    together = {BEST_ACTION: close, OBSERVATION: close}
    if data.spec.labels:
        readings = subject.decoders.read((subject.mean or subject).features, pool)[-1]
        alike = neighbours
        for index, label in enumerate(data.spec.labels):
            own = _apart(label, readings[:, index], subject.decoders.targets.spread[index]) <= _ALIKE
            together[label.name], alike = (close | neighbours) & own, alike & own
        together[BEST_ACTION] = close | alike

    # The plainest pairs are near in z, show every label, and differ in little but their target.
    clutter = distances / usual + (masked := ~data.visible[pool].all(1))[anchors, None] + masked
    for index, label in enumerate(data.spec.labels):
        clutter += _CLUTTER * _apart(label, data.labels[pool, index], subject.decoders.targets.spread[index])
    # Equal observations are no fault of a frame encoder's, so they come last.
    digests = np.array([zlib.crc32(data.observations[row].tobytes()) for row in pool])
    clutter += digests[anchors, None] == digests
    rows, pairs = [], []
    for target, differ, counts in _differences(subject, pool, q):
        candidates = np.where(together[target] & differ, clutter, np.inf)
        found = np.isfinite(candidates).any(1).sum()
        rows.append(
            measured(
                "aliased_share", found / counts[anchors].sum() if differ.any() else np.nan, target=target
            )
        )
        for _ in range(_EXAMPLES):
            both = list(np.unravel_index(candidates.argmin(), candidates.shape))
            if np.isfinite(candidates[*both]):
                pairs.append(_pair(subject, q, target, float(distances[*both]) / usual, pool[both]))
            used = np.isin(episode, episode[both])
            candidates[used[anchors]] = candidates[:, used] = np.inf
    return rows, pairs


def _distances(subject: Subject, pool: np.ndarray, random: np.random.Generator) -> tuple[np.ndarray, float]:
    """[anchors, pool]; and the distance that noise hides, or zero without a known noise."""
    z, hidden = subject.features[pool].astype(np.float64), 0.0
    if subject.mean:
        means = subject.mean.features[pool].astype(np.float64)
        z, hidden = means / (z - means).std(0).clip(1e-12), _NOISE_WIDTHS
    else:
        z *= np.asarray(subject.whitening.scaling["gain"])
    if z.shape[1] > _WIDEST:
        z = z @ random.normal(size=(z.shape[1], _WIDEST)) / _WIDEST**0.5
    return scipy.spatial.distance.cdist(z[:_ANCHORS], z), hidden


def _apart(label: Label, values: np.ndarray, spread: float) -> np.ndarray:
    """[anchors, pool], in standard deviations. Different classes are far apart."""
    gaps = np.nan_to_num(np.abs(values[:_ANCHORS, None] - values))
    return 2.0 * (gaps > 0) if label.classes else gaps / spread


def _differences(
    subject: Subject, pool: np.ndarray, q: np.ndarray | None
) -> Iterator[tuple[str, np.ndarray, np.ndarray]]:
    """Each target, which pairs differ in it, and which rows can."""
    data, everywhere = subject.data, np.ones(len(pool), bool)
    for index, label in enumerate(data.spec.labels):
        seen = data.visible[pool, index]
        apart = _apart(label, data.labels[pool, index], subject.decoders.targets.spread[index])
        yield label.name, (apart > _APART) & seen[:_ANCHORS, None] & seen, seen
    if q is not None:
        regrets = q[pool].max(1, keepdims=True) - q[pool]
        conflict = np.full((len(pool[:_ANCHORS]), len(pool)), np.inf, np.float32)
        for action in regrets.T:
            conflict = np.minimum(conflict, action[:_ANCHORS, None] + action)
        # No action suits both: the best compromise costs more than half of what a random action does.
        yield BEST_ACTION, conflict > regrets.mean() / 2, everywhere
    if not data.spec.labels:
        flat = data.observations[pool].reshape(len(pool), -1).astype(np.float32)
        flat -= flat.mean(0)
        squares = (flat**2).sum(1)
        apart = squares[:_ANCHORS, None] + squares - 2 * flat[:_ANCHORS] @ flat.T
        yield OBSERVATION, apart > apart.mean() / 4, everywhere


def _pair(
    subject: Subject,
    q: np.ndarray | None,
    target: str,
    distance: float,
    rows: np.ndarray,
) -> Aliased:
    data = subject.data
    values: dict[str, list[float | None]] = {
        label.name: [float(data.labels[row, index]) if data.visible[row, index] else None for row in rows]
        for index, label in enumerate(data.spec.labels)
    }
    if q is not None:
        values[BEST_ACTION] = q[rows].argmax(1).tolist()
    episodes, steps = data.episode_of_row[rows], data.time_of_row[rows]
    return Aliased(
        target,
        distance,
        episodes.tolist(),
        steps.tolist(),
        values,
        shown(data.spec.observations, data.observations[rows]),
    )
