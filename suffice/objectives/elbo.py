"""The evidence lower bound of a state-space model, under a filter or a smoother posterior."""

from collections.abc import Callable
from typing import Annotated, Any, Literal

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array
from pydantic import BeforeValidator, Field, NonNegativeInt, PositiveInt

from suffice import registry
from suffice.data.windows import Window
from suffice.encoders.emissions import Levels
from suffice.encoders.model import Model, Steps
from suffice.encoders.posterior import Posterior, evidence_bound
from suffice.fitting import Metrics, Params
from suffice.objectives.base import Heads, Objective
from suffice.spaces import Spec

Future = Annotated[
    NonNegativeInt | Literal["all"], BeforeValidator(lambda given: 0 if given in (None, "none") else given)
]
_ACTIVE = 0.05


class _Holder(nn.Module):
    """Gives a pytree its weights. A bound module could not be called inside a loop over time."""

    shell: Callable[[Params], Any]

    @nn.compact
    def __call__(self, *example: Any) -> Any:
        weights = self.variable(
            "params", "weights", lambda: self.shell(None).fresh(self.make_rng(), *example)
        )
        return self.shell(weights.value)


class Elbo(Objective):
    """Maximise E_q[log p(x, r | z, a)] - KL(q || p(z | a)), in nats an episode.

    A posterior that cannot see all that the true one depends on leaves a gap which no capacity closes, and
    the model bends to shrink it (Bayer et al. 2021). So ELBOs under different posteriors do not compare:
    use the likelihood.
    """

    reads_episodes = True
    future: Future
    """How many later steps the posterior sees: none, k, or all."""
    rewards: bool
    """Whether the posterior sees the rewards. The model always predicts them."""
    size: PositiveInt = 8
    """Dimensions of the model's latent state."""
    hidden: tuple[PositiveInt, ...] = (64,)
    """Of the transition and the emissions."""
    warm_up: float = Field(default=0, ge=0, le=1, exclude=True)
    """The share of training over which the KL's weight rises from 0.1 to 1. A collapse is retried with it."""
    levels: Levels | None = None
    """The values of each discrete column, which by default are found in the data."""

    @property
    def name(self) -> str:
        return registry.spelled(self.changed(levels=None))

    def model(self, spec: Spec, params: Params) -> Model:
        assert self.levels
        return Model(params, spec, self.size, self.hidden, self.levels)

    def posterior(self, latent: int, params: Params) -> Posterior:
        return Posterior(params, self.future, self.rewards, memory=latent)

    def heads(self, spec: Spec, latent: int) -> Heads:
        return {
            "model": _Holder(lambda params: self.model(spec, params)),
            "posterior": _Holder(lambda params: self.posterior(latent, params)),
        }

    def loss(
        self, heads: Heads, z: Array, target: Array, window: Window, key: Array, progress: Array
    ) -> tuple[Array, Metrics]:
        steps = Steps.of(window)
        model = heads["model"](steps)
        posterior = heads["posterior"](model, *jax.tree.map(lambda x: x[0], (z, steps)))

        def episode(readings: Array, steps: Steps, noise: Array) -> tuple[Array, Array]:
            inference = posterior.infer(model, readings, steps, noise)
            return evidence_bound(model, inference, steps), inference.divergence.sum(
                0, where=steps.real[:, None]
            )

        bounds, divergences = jax.vmap(episode)(z, steps, jax.random.normal(key, (*z.shape[:2], self.size)))
        divergence = divergences.mean(0)
        active = (divergence > _ACTIVE).sum().astype(jnp.float32)
        relief = 0.9 * jnp.maximum(1 - progress / self.warm_up, 0) * divergence.sum() if self.warm_up else 0
        return -bounds.mean() - relief, {"posterior_kl": divergence.sum(), "active_dimensions": active}


class Filter(Elbo):
    """The usual posterior: it sees past observations and actions."""

    future: Future = 0
    rewards: bool = False


class Smoother(Elbo):
    """The fully conditioned posterior: it sees the whole episode, rewards included."""

    future: Future = "all"
    rewards: bool = True
