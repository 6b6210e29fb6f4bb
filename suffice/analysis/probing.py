"""What a representation keeps: each label's probe scores on held-out episodes, and its verdict."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import jax
import numpy as np

from suffice.analysis.decoders import KINDS, decode
from suffice.analysis.verdicts import Verdict, judge, skill
from suffice.data.episodes import A_DATASET, Episodes
from suffice.data.summary import inspect
from suffice.encoders.base import Encoder
from suffice.encoders.neural import NeuralEncoder
from suffice.encoders.offline import encode
from suffice.encoders.read_outs import ReadOut, Smoothed
from suffice.errors import SufficeError, expect
from suffice.objectives.representations import train
from suffice.objectives.trainer import Training
from suffice.results import Results, Row, measured, number, text_table
from suffice.spaces import Label


@dataclass(frozen=True, repr=False)
class Probes(Results):
    labels: tuple[Label, ...]
    decoded: dict[str, np.ndarray]
    """For each label, [2, visible test rows]: the true values, and the MLP probe's readings."""

    def skill(self, label: Label, prefix: str = "probe") -> float:
        chance = self._get("chance_accuracy", label) if label.classes else 0
        return skill(self._get(f"{prefix}_{score_name(label)}", label), chance)

    @property
    def verdicts(self) -> dict[str, Verdict]:
        return {
            label.name: judge(self.skill(label), self.skill(label, "supervised")) for label in self.labels
        }

    def to_json(self) -> dict[str, Any]:
        return {**super().to_json(), "verdicts": self.verdicts}

    def __repr__(self) -> str:
        header = (
            "label",
            "score",
            "linear",
            "MLP",
            "on the mean",
            "supervised",
            "MLP error",
            "covered",
            "verdict",
        )
        title = f"Probes of {self.rows[0].representation}, on held-out episodes\n"
        return title + text_table(header, map(self._line, self.labels))

    def _line(self, label: Label) -> tuple[str, ...]:
        scores = (
            self._get(f"{prefix}_{score_name(label)}", label) for prefix in (*KINDS, "mean", "supervised")
        )
        return (
            label.name,
            f"accuracy (chance {number(self._get('chance_accuracy', label))})" if label.classes else "R²",
            *map(number, scores),
            f"{number(self._get('probe_rmse', label))} {label.unit}",
            f"{self._get('coverage', label):.0%}",
            self.verdicts[label.name],
        )

    def _get(self, metric: str, label: Label) -> float:
        return (
            self.final(metric, label.name) if any(_is(row, metric, label) for row in self.rows) else math.nan
        )


def probe(
    encoder: Encoder | Smoothed | np.ndarray,
    data: Episodes,
    *,
    seed: int = 0,
    reference: Encoder | bool = True,
) -> Probes:
    """Decode each label from z, and score the decoders on the test episodes.

    `encoder` may be an array of features with one row for each observation. A label that reads poorly is
    judged against the supervised reference, which is trained here unless `reference` is that encoder
    already, or False.
    """
    expect(data, Episodes, A_DATASET)
    data.spec.require_labels("Probing")
    if isinstance(reference, Encoder) and reference.name != "supervised":
        raise SufficeError(f"The reference must be a supervised encoder, and this one is {reference.name}.")
    labels = data.spec.labels
    if isinstance(encoder, Encoder):
        name, features, mean = encoder.name, encode(encoder, data, seed=seed), encoder.mean()
    elif isinstance(encoder, Smoothed):
        name, features, mean = encoder.name, encode(encoder, data), None
    else:
        name, features, mean = "features", _checked(encoder, data), None
    linear, readings = (_pairs(data, kind) for kind in decode(features, data, seed))

    def rescored(prefix: str, other: Encoder) -> list[Row]:
        pairs = _pairs(data, decode(encode(other, data, seed=seed), data, seed)[-1])
        return [_score(prefix, label, pairs[label.name]) for label in labels]

    coverage = inspect(data).coverage
    rows = [row for label in labels for row in _rows(label, linear[label.name], readings[label.name])]
    rows += [measured("coverage", coverage[label.name].covered, target=label.name) for label in labels]
    rows += rescored("mean", mean) if mean else []
    if reference is True and Verdict.INCONCLUSIVE in Probes(tuple(rows), labels, readings).verdicts.values():
        reference = train("supervised", data, seed=seed, **_budget(encoder))
    rows += rescored("supervised", reference) if isinstance(reference, Encoder) else []
    env = data.origin.get("name", "")
    return Probes(
        tuple(replace(row, env=env, representation=name, seed=int(seed)) for row in rows), labels, readings
    )


def score_name(label: Label) -> str:
    return "accuracy" if label.classes else "r2"


def _is(row: Row, metric: str, label: Label) -> bool:
    return (row.metric, row.target) == (metric, label.name)


def _pairs(data: Episodes, readings: np.ndarray) -> dict[str, np.ndarray]:
    test = data.rows_in("test")
    return {
        label.name: np.stack([data.labels[test, index], readings[:, index]])[:, data.visible[test, index]]
        for index, label in enumerate(data.spec.labels)
    }


def _score(prefix: str, label: Label, pair: np.ndarray) -> Row:
    """Undefined where the test episodes hold fewer than two values of the label."""
    true, read = pair
    if len(np.unique(true)) < 2:
        value = math.nan
    else:
        value = (true == read).mean() if label.classes else 1 - ((read - true) ** 2).mean() / true.var()
    return measured(f"{prefix}_{score_name(label)}", value, target=label.name)


def _rows(label: Label, linear: np.ndarray, mlp: np.ndarray) -> Iterator[Row]:
    seen = mlp.shape[1]
    for kind, pair in zip(KINDS, (linear, mlp), strict=True):
        yield _score(kind, label, pair)
        if not label.classes:
            error = math.sqrt(((pair[1] - pair[0]) ** 2).mean()) if seen else math.nan
            yield measured(f"{kind}_rmse", error, target=label.name, unit=label.unit)
    if label.classes:
        commonest = np.bincount(mlp[0].astype(int)).max() / seen if seen else math.nan
        yield measured("chance_accuracy", commonest, target=label.name)


def _budget(encoder: Encoder | Smoothed | np.ndarray) -> dict[str, Any]:
    """The settings of the reference: the encoder's network and inputs, and its budget if that was larger."""
    if isinstance(encoder, ReadOut | Smoothed):
        encoder = encoder.source.reader
    if not isinstance(encoder, NeuralEncoder):
        return {}
    trained = encoder.record.origin.get("settings", {}).get("steps", 0) if encoder.record else 0
    inputs = encoder.architecture.shape | {"latent": Training().latent}
    return inputs | {"steps": max(trained, Training(**inputs).budget)}


def _checked(features: np.ndarray, data: Episodes) -> np.ndarray:
    expect(
        features,
        np.ndarray | jax.Array | list,
        "an encoder (from train or load_encoder), or an array of features",
    )
    features = np.asarray(features)
    if features.dtype.kind not in "biuf" or features.ndim == 0 or features.size == 0:
        raise SufficeError(
            f"Features must be an array of numbers; got {features.dtype} {list(features.shape)}."
        )
    if len(features) != len(data.observations):
        raise SufficeError(
            f"There are {len(features)} rows of features for {len(data.observations)} observations. Give "
            "one row for each observation in the dataset's order, each episode's final observation included."
        )
    return features.reshape(len(features), -1)
