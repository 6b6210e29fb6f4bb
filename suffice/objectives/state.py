"""The state-only transition information."""

from jax import Array
from pydantic import PositiveInt

from suffice.data.windows import Window
from suffice.fitting import Metrics
from suffice.objectives.base import Heads, Objective
from suffice.objectives.estimators import closeness, info_nce
from suffice.objectives.forward import Predictor
from suffice.spaces import Spec


class State(Objective):
    """Maximise J_state = I(Z_{t+k}; Z_t), by InfoNCE, with the forward objective's predictor and no action.

    It may merge states whose futures differ only through the action (Rakelly et al. 2021).
    """

    k: PositiveInt = 1
    hidden: tuple[PositiveInt, ...] = (128,)

    @property
    def window(self) -> int:
        return self.k

    def heads(self, spec: Spec, latent: int) -> Heads:
        return {"predict": Predictor(self.hidden)}

    def loss(
        self, heads: Heads, z: Array, target: Array, window: Window, key: Array, progress: Array
    ) -> tuple[Array, Metrics]:
        no_action = z[:, 0, :0]
        return info_nce(
            closeness(heads["predict"](z[:, 0], no_action), z[:, self.k]), window.mask[:, self.k - 1]
        )
