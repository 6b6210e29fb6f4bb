"""Labels as targets for a network, shared by the supervised reference and the probes."""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
import optax
from jax import Array

from suffice.data.episodes import Episodes
from suffice.fitting import masked_mean
from suffice.spaces import Label


class Targets(NamedTuple):
    values: np.ndarray  # [rows, labels]: (label - centre) / spread, and zero where not visible
    centre: np.ndarray  # [labels]
    spread: np.ndarray  # [labels]


def label_targets(data: Episodes) -> Targets:
    """Continuous labels standardised on the visible training rows. Categories are unchanged."""
    rows = data.rows_in("train")
    centre, spread = np.zeros(len(data.spec.labels)), np.ones(len(data.spec.labels))
    for index, label in enumerate(data.spec.labels):
        seen = data.labels[rows, index][data.visible[rows, index]].astype(np.float64)
        if not label.classes and len(seen):
            centre[index], spread[index] = seen.mean(), seen.std() or 1
    return Targets(
        np.where(data.visible, (data.labels - centre) / spread, 0).astype(np.float32), centre, spread
    )


def label_loss(label: Label, outputs: Array, values: Array, visible: Array) -> Array:
    """Mean squared error or cross-entropy over the visible rows, for outputs [rows, label.size]."""
    if label.classes:
        errors = optax.softmax_cross_entropy_with_integer_labels(outputs, values.astype(jnp.int32))
    else:
        errors = (outputs[:, 0] - values) ** 2
    return masked_mean(errors, visible)
