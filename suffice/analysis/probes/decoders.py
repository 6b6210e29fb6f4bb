"""A linear and an MLP decoder for each label, and their scores."""

import math
from dataclasses import dataclass

import flax.linen as nn
import jax.numpy as jnp
import numpy as np
from jax import Array

from suffice.analysis.probes.heads import Fitted, Whitening, fit_heads
from suffice.data.episodes import Episodes
from suffice.encoders.networks import MLP
from suffice.encoders.targets import Targets, label_loss, label_targets
from suffice.fitting import Metrics
from suffice.results import Row, measured
from suffice.spaces import Label

KINDS = ("linear", "probe")
HIDDEN, STEPS = (64, 64), 2000


class _Heads(nn.Module):
    labels: tuple[Label, ...]

    def setup(self) -> None:
        self.linear = [nn.Dense(label.size, kernel_init=nn.initializers.zeros) for label in self.labels]
        self.probe = [MLP(HIDDEN, label.size) for label in self.labels]

    def __call__(self, whitening: Whitening, batch: tuple[Array, Array, Array]) -> Metrics:
        features, values, visible = batch
        x = whitening(features)
        return {
            str(head.name): label_loss(label, head(x), values[:, index], visible[:, index])
            for index, label in enumerate(self.labels)
            for head in (self.linear[index], self.probe[index])
        }

    def read(self, whitening: Whitening, features: Array) -> Array:
        x = whitening(features)
        readings = [
            [
                head(x).argmax(-1) if label.classes else head(x)[:, 0]
                for label, head in zip(self.labels, kind, strict=True)
            ]
            for kind in (self.linear, self.probe)
        ]
        return jnp.moveaxis(jnp.array(readings, jnp.float32), -1, 0)


@dataclass(frozen=True, eq=False)
class Decoders:
    fitted: Fitted
    targets: Targets

    def read(self, features: np.ndarray, rows: np.ndarray | None = None) -> np.ndarray:
        """[kinds, rows, labels], in the labels' units."""
        return self.fitted.read(features, rows).swapaxes(0, 1) * self.targets.spread + self.targets.centre

    def pairs(self, features: np.ndarray, data: Episodes, rows: np.ndarray) -> list[dict[str, np.ndarray]]:
        """For each kind and label, [2, visible rows]: the true values and the readings."""
        return [
            {
                label.name: np.stack([data.labels[rows, index], readings[:, index]])[
                    :, data.visible[rows, index]
                ]
                for index, label in enumerate(data.spec.labels)
            }
            for readings in self.read(features, rows)
        ]

    def scores(self, prefix: str, features: np.ndarray, data: Episodes, rows: np.ndarray) -> list[Row]:
        """Of the MLPs."""
        pairs = self.pairs(features, data, rows)[-1]
        return [score(prefix, label, pairs[label.name]) for label in data.spec.labels]


def fit_decoders(
    features: np.ndarray,
    data: Episodes,
    seed: int,
    whitening: Whitening | None = None,
    train: np.ndarray | None = None,
) -> Decoders:
    """On the training episodes, or on `train`, some of their rows."""
    targets, steps = label_targets(data), STEPS if train is None else min(STEPS, len(train))
    train = data.rows_in("train") if train is None else train
    fitted = fit_heads(
        _Heads(data.spec.labels),
        whitening or Whitening.of(features, train),
        lambda rows: (features[rows], targets.values[rows], data.visible[rows]),
        train,
        data.rows_in("validation"),
        seed,
        title="labels",
        steps=steps,
    )
    return Decoders(fitted, targets)


def score_name(label: Label) -> str:
    return "accuracy" if label.classes else "r2"


def score(prefix: str, label: Label, pair: np.ndarray) -> Row:
    """Undefined where the rows hold fewer than two values of the label."""
    true, read = pair
    value = r_squared(true, read)
    if label.classes and not math.isnan(value):
        value = (true == read).mean()
    return measured(f"{prefix}_{score_name(label)}", value, target=label.name)


def r_squared(true: np.ndarray, read: np.ndarray) -> float:
    """Pooled over any columns. NaN if nothing varies."""
    if len(true) < 2 or (true == true[0]).all():
        return math.nan
    return float(1 - ((read - true) ** 2).mean() / true.var(0, dtype=float).mean())


def commonest_share(classes: np.ndarray) -> float:
    return np.bincount(classes.astype(int)).max() / len(classes) if len(classes) else math.nan
