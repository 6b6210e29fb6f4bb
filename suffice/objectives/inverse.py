"""The inverse information."""

from functools import partial

import jax
import jax.numpy as jnp
from jax import Array
from pydantic import PositiveInt

from suffice.data.windows import Window
from suffice.encoders.networks import MLP
from suffice.fitting import Metrics, masked_mean
from suffice.objectives.base import Heads, Objective
from suffice.objectives.estimators import action_surprise
from suffice.spaces import Discrete, Spec


class Inverse(Objective):
    """Maximise J_inv = I(A_t; Z_{t+k} | Z_t), by maximum likelihood of p(a_t | z_t, z_{t+k}).

    It may drop whatever the agent cannot control (Rakelly et al. 2021). The reported information is
    H(A | Z) - H(A | Z, Z'), each from a fitted head, so it is an estimate and not a bound. The head for
    H(A | Z) does not shape the encoder.
    """

    k: PositiveInt = 1
    hidden: tuple[PositiveInt, ...] = (128,)

    @property
    def window(self) -> int:
        return self.k

    def heads(self, spec: Spec, latent: int) -> Heads:
        return {name: MLP(self.hidden, spec.actions.parameters) for name in ("inverse", "policy")}

    def loss(
        self, heads: Heads, z: Array, target: Array, window: Window, key: Array, progress: Array
    ) -> tuple[Array, Metrics]:
        space, mask = window.action_space, window.mask[:, self.k - 1]
        surprise = partial(action_surprise, space)
        action = window.action_features[:, 0]
        now, change = z[:, 0], z[:, self.k] - z[:, 0]
        after = masked_mean(surprise(heads["inverse"](jnp.concatenate([now, change], -1)), action), mask)
        before = masked_mean(surprise(heads["policy"](jax.lax.stop_gradient(now)), action), mask)
        metrics = {"information_estimate": before - after}
        if isinstance(space, Discrete):
            metrics["information_ceiling"] = jnp.log(space.count)
        # Adds the policy head's gradient, and nothing to the value.
        return after + before - jax.lax.stop_gradient(before), metrics
