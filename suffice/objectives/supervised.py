"""The supervised reference: the only way by which labels reach a loss."""

from dataclasses import replace

import flax.linen as nn
import jax.numpy as jnp
import numpy as np
from jax import Array

from suffice.data.episodes import Episodes
from suffice.data.windows import Window
from suffice.encoders.targets import label_losses, label_targets
from suffice.fitting import Metrics
from suffice.objectives.base import Heads, Objective
from suffice.spaces import Continuous, Label, Spec


def labels_as_actions(data: Episodes) -> Episodes:
    """Windows hold no labels, so they travel in the actions' place: standardised, then their visibility."""
    data.spec.require_labels("The supervised reference")
    columns = np.concatenate([label_targets(data).values, data.visible], 1, dtype=np.float32)
    space = Continuous(low=(-1,) * columns.shape[1], high=(1,) * columns.shape[1])
    actions = np.delete(columns, data.first_row + data.lengths, 0)
    return replace(data, spec=data.spec.model_copy(update={"actions": space}), actions=actions)


class Supervised(Objective):
    """Read each visible label linearly from z, in a dataset from `labels_as_actions`."""

    labels: tuple[Label, ...]

    @property
    def name(self) -> str:
        return "supervised"

    def heads(self, spec: Spec, latent: int) -> Heads:
        return {"read": nn.DenseGeneral((len(self.labels), max(label.size for label in self.labels)))}

    def loss(
        self, heads: Heads, z: Array, target: Array, window: Window, key: Array, progress: Array
    ) -> tuple[Array, Metrics]:
        values, visible = jnp.split(window.actions[:, 0], 2, -1)
        return label_losses(self.labels, heads["read"](z[:, 0]), values, visible > 0).sum(), {}
