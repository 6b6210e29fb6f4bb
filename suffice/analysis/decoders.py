"""Fitting a linear and an MLP decoder to each label."""

from dataclasses import dataclass
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from suffice import progress, seeds
from suffice.data.episodes import Episodes
from suffice.encoders.networks import MLP
from suffice.encoders.scaling import Scaling, fit_scaling, scaled
from suffice.encoders.targets import label_losses, label_targets
from suffice.fitting import Metrics, Params, fit
from suffice.spaces import Label

KINDS = ("linear", "probe")
_HIDDEN, _STEPS, _BATCH, _LEARNING_RATE, _CHECKPOINTS = (64, 64), 2000, 128, 1e-2, 10
_WIDEST_WHITENED, _WHITENING_ROWS = 1024, 50_000
_ROWS_AT_ONCE = 1024


class _Decoders(nn.Module):
    """[kinds, rows, labels, widest]. Decoders share no weight, so no label's score affects another's."""

    labels: tuple[Label, ...]

    @nn.compact
    def __call__(self, x: Array) -> Array:
        widest = max(label.size for label in self.labels)
        linear = nn.DenseGeneral((len(self.labels), widest), kernel_init=nn.initializers.zeros)(x)
        return jnp.stack([linear, jnp.stack([MLP(_HIDDEN, widest)(x) for _ in self.labels], 1)])


@dataclass(frozen=True)
class _Loss:
    labels: tuple[Label, ...]

    def outputs(self, params: Params, scaling: Scaling | None, features: Array) -> Any:
        return _Decoders(self.labels).apply(params, scaled(scaling, features))

    def each(self, outputs: Array, values: Array, visible: Array) -> Array:
        return jnp.stack([label_losses(self.labels, kind, values, visible) for kind in outputs])

    def __call__(
        self, params: Params, average: None, batch: Any, key: Array, done: Array
    ) -> tuple[Array, Metrics]:
        scaling, features, values, visible = batch
        return self.each(self.outputs(params, scaling, features), values, visible).sum(), {}


def decode(features: np.ndarray, data: Episodes, seed: int, queries: np.ndarray | None = None) -> np.ndarray:
    """Each decoder's reading of the test rows, or of `queries`: [kinds, rows, labels], in the labels' units.

    Decoders train on the training episodes, and each keeps its best checkpoint on the validation episodes.
    """
    train, validation, test = (data.rows_in(split) for split in ("train", "validation", "test"))
    labels, targets, loss = data.spec.labels, label_targets(data), _Loss(data.spec.labels)
    if queries is not None:
        features, test = np.concatenate([features, queries]), len(features) + np.arange(len(queries))
    features, scaling = _conditioned(features, train)
    # Held-out rows are kept inside the training range, or one far outlier would decide a whole score.
    in_train = np.isin(np.arange(len(features)), train)[:, None]
    low = features.min(0, where=in_train, initial=features.max())
    high = features.max(0, where=in_train, initial=features.min())

    def sample(random: np.random.Generator) -> tuple[Any, ...]:
        rows = train[random.integers(len(train), size=_BATCH)]
        return scaling, features[rows], targets.values[rows], data.visible[rows]

    def outputs(params: Params, rows: np.ndarray) -> np.ndarray:
        chunks = np.resize(rows, (-(-len(rows) // _ROWS_AT_ONCE), _ROWS_AT_ONCE))
        parts = [
            np.asarray(_outputs(loss, params, scaling, features[chunk].clip(low, high))) for chunk in chunks
        ]
        return np.concatenate(parts, 1)[:, : len(rows)]

    params = _initial(
        _Decoders(labels), seeds.key(seed, "probe weights"), np.zeros((1, features.shape[1]), "f")
    )
    rate = _LEARNING_RATE * min(1, (64 / features.shape[1]) ** 0.5)
    lowest, best = np.full((len(KINDS), len(labels)), np.inf), np.zeros(())
    with progress.track("probing", _STEPS) as report:
        for at in fit(
            loss, params, sample, steps=_STEPS, learning_rate=rate, seed=seed, checkpoints=_CHECKPOINTS
        ):
            held_out = outputs(at.params, validation), targets.values[validation], data.visible[validation]
            losses = np.asarray(_each(loss, *held_out))
            best = np.where((losses <= lowest)[:, None, :, None], outputs(at.params, test), best)
            lowest = np.minimum(lowest, losses)
            report(at.step)
    readings = [
        best[:, :, index, : label.size].argmax(-1) if label.classes else best[:, :, index, 0]
        for index, label in enumerate(labels)
    ]
    return np.stack(readings, -1) * targets.spread + targets.centre


def _conditioned(features: np.ndarray, train: np.ndarray) -> tuple[np.ndarray, Scaling | None]:
    """Whitened features; or, when they are too wide for that, the scaling to apply to each batch."""
    scaling = fit_scaling(features, train)
    if features.shape[1] > _WIDEST_WHITENED:
        return features, jax.device_put(scaling)
    standard = (features - scaling["centre"]) * scaling["gain"]
    some = standard[train[:: -(-len(train) // _WHITENING_ROWS)]].astype(np.float64)
    variances, axes = np.linalg.eigh(some.T @ some / len(some))
    # The floor keeps rounding noise, in directions where nothing varies, from being blown up.
    whitening = axes / np.sqrt(np.maximum(variances, 0) + 1e-6) @ axes.T
    return standard @ whitening.astype(np.float32), None


_initial = jax.jit(_Decoders.init, static_argnums=0)
_outputs = jax.jit(_Loss.outputs, static_argnums=0)
_each = jax.jit(_Loss.each, static_argnums=0)
