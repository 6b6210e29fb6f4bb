"""The supervised reference: the only way by which a dataset's labels reach a loss."""

import flax.linen as nn
import jax
from jax import Array

from suffice.data.windows import Window
from suffice.encoders.targets import label_loss
from suffice.fitting import Metrics
from suffice.objectives.base import Heads, Objective
from suffice.spaces import Label, Spec


class Supervised(Objective):
    """Read each visible label linearly from z, in windows that hold their answers."""

    reads_episodes = True
    labels: tuple[Label, ...]

    @property
    def name(self) -> str:
        return "supervised"

    def heads(self, spec: Spec, latent: int) -> Heads:
        return {"read": nn.DenseGeneral((len(self.labels), max(label.size for label in self.labels)))}

    def loss(
        self, heads: Heads, z: Array, target: Array, window: Window, key: Array, progress: Array
    ) -> tuple[Array, Metrics]:
        z, (values, visible) = jax.tree.map(lambda x: x[:, :-1].reshape(-1, x.shape[-1]), (z, window.answers))
        outputs, visible = heads["read"](z), visible & window.mask.reshape(-1, 1)
        losses = [
            label_loss(label, outputs[:, index, : label.size], values[:, index], visible[:, index])
            for index, label in enumerate(self.labels)
        ]
        return jax.numpy.stack(losses).sum(), {}
