"""Fitting small networks on frozen features. Every probe does it this way."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jax import Array

from suffice import progress, seeds
from suffice.fitting import Metrics, Params, fit, jit_for_one_call
from suffice.scaling import Scaling, chunks_of, fit_scaling, scaled

_WHITENED_COLUMNS, _WHITENING_ROWS = (1024, 4096), 50_000
_FAR, _FEW = 10.0, 10
_STEPS_TOGETHER, _BYTES_TOGETHER = 100, 2**21
_CHECKPOINTS, _ROWS_AT_ONCE, _VALIDATION_ROWS = (10, 50), 1024, 8192


class Whitening(struct.PyTreeNode):
    """Makes a probe indifferent to the scale, the shift and the correlations of its features."""

    scaling: Scaling
    matrix: Any
    """None where the features are too wide for more than standardising."""
    low: Any
    high: Any

    @classmethod
    def of(cls, features: np.ndarray, train: np.ndarray) -> Whitening:
        scaling, matrix = fit_scaling(features, train), None

        def whitened(rows: np.ndarray) -> np.ndarray:
            standard = (features[rows] - scaling["centre"]) * scaling["gain"]
            return standard if matrix is None else standard @ matrix

        # With few rows for each column, the faint directions are mostly chance.
        if features.shape[1] <= np.clip(len(train) // 4, *_WHITENED_COLUMNS):
            some = whitened(train[:: -(-len(train) // _WHITENING_ROWS)]).astype(np.float64)
            variances, axes = np.linalg.eigh(some.T @ some / len(some))
            # The floor keeps rounding noise, in directions where nothing varies, from being blown up.
            matrix = (axes / np.sqrt(np.maximum(variances, 0) + 1e-6) @ axes.T).astype(np.float32)
        first = whitened(train[:1])[0]
        low, high, far = first, first, np.zeros(len(first), int)
        for x in map(whitened, chunks_of(features, train)):
            low, high = np.minimum(low, x.min(0)), np.maximum(high, x.max(0))
            far += (np.abs(x) > _FAR).sum(0)
        # A probe learns nothing about a range that only a few rows reach.
        reach = np.where(far < _FEW, _FAR, np.inf).astype(np.float32)
        return jax.device_put(cls(scaling, matrix, np.maximum(low, -reach), np.minimum(high, reach)))

    def __call__(self, features: Array) -> Array:
        """Rows are kept inside the training range, or one far outlier would decide a whole score."""
        x = scaled(self.scaling, features)
        # A GPU's default precision would lose the faint directions that the matrix raises.
        x = x if self.matrix is None else jnp.matmul(x, self.matrix, precision="highest")
        return jnp.clip(x, self.low[None], self.high[None])


class Fitted(struct.PyTreeNode):
    """Heads with their weights."""

    heads: nn.Module = struct.field(pytree_node=False)
    params: Params
    whitening: Whitening

    @jax.jit(static_argnames="method")
    @jax.default_matmul_precision("highest")
    def apply(self, method: str, *inputs: Any) -> Any:
        return self.heads.apply({"params": self.params}, self.whitening, *inputs, method=method)

    def read(self, features: np.ndarray, rows: np.ndarray | None = None) -> np.ndarray:
        """The heads' `read` of these rows, or of all."""
        rows = np.arange(len(features)) if rows is None else rows
        return in_chunks(lambda chunk: self.apply("read", features[chunk]), rows)


def in_chunks(function: Callable[[np.ndarray], Any], rows: np.ndarray, size: int = _ROWS_AT_ONCE) -> Any:
    """A compiled function's arrays, joined over all the rows."""
    parts = [function(chunk) for chunk in _whole_chunks(rows, size)]
    return jax.tree.map(lambda *own: np.concatenate(own)[: len(rows)], *parts)


def _whole_chunks(rows: np.ndarray, size: int = _ROWS_AT_ONCE) -> np.ndarray:
    """The last is filled with repeats, so that it needs no compilation of its own."""
    return np.resize(rows, (-(-len(rows) // size), size))


def fit_heads(
    heads: nn.Module,
    whitening: Whitening,
    batch_of: Callable[[np.ndarray], Any],
    train: np.ndarray,
    validation: np.ndarray,
    seed: int,
    *,
    title: str,
    steps: int = 2000,
    batch: int = 128,
    learning_rate: float = 1e-2,
) -> Fitted:
    """`heads(whitening, batch_of(rows))` gives a loss for each of its submodules, by name.

    They share no weight, and each keeps its best checkpoint on the validation rows, or else reads nothing.
    """
    held_out = _whole_chunks(seeds.generator(seed, "validation").permutation(validation)[:_VALIDATION_ROWS])
    example = batch_of(train[:1])
    params = _initial(heads, seeds.key(seed, "probe weights"), whitening, example)["params"]

    def losses_at(params: Params) -> dict[str, float]:
        parts = jax.device_get(
            [Fitted(heads, params, whitening).apply("__call__", batch_of(rows)) for rows in held_out]
        )
        return {name: sum(own[name] for own in parts) for name in params}

    best = jax.tree.map(np.zeros_like, dict(params))
    lowest = losses_at(best)
    # A small set is learned by heart within a few passes, and is quick to check.
    affordable = _CHECKPOINTS[0] * _VALIDATION_ROWS // held_out.size
    count = int(np.clip(min(steps * batch // len(train), affordable), *_CHECKPOINTS))
    fitting = _BYTES_TOGETHER // (batch * sum(own.nbytes for own in jax.tree.leaves(example)))
    together = int(np.clip(fitting, 1, _STEPS_TOGETHER))

    def sample(random: np.random.Generator) -> Any:
        drawn = batch_of(train[random.integers(len(train), size=together * batch)])
        return jax.tree.map(lambda own: own.reshape(together, batch, *own.shape[1:]), drawn)

    checkpoints = fit(
        _Loss(heads),
        params,
        whitening,
        sample,
        together=together,
        steps=steps,
        learning_rate=learning_rate * min(1, (64 / len(whitening.low)) ** 0.5),
        seed=seed,
        checkpoints=count,
    )
    with progress.track(f"probing {title}", steps) as report:
        for at in checkpoints:
            for name, loss in losses_at(at.params).items():
                if loss <= lowest[name]:
                    best[name], lowest[name] = at.params[name], loss
            report(at.step)
    return Fitted(heads, best, whitening)


@dataclass(frozen=True)
class _Loss:
    heads: nn.Module

    def __call__(
        self, params: Params, average: None, whitening: Whitening, batch: Any, key: Array, done: Array
    ) -> tuple[Array, Metrics]:
        losses: Any = self.heads.apply({"params": params}, whitening, batch)
        return jnp.stack(list(losses.values())).sum(), {}


_initial = jit_for_one_call(nn.Module.init, static_argnums=0)
