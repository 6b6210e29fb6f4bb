"""How an objective on short windows trains a recurrent encoder, which has to read whole episodes."""

import jax
import jax.numpy as jnp
from jax import Array

from suffice.data.windows import Window
from suffice.fitting import Metrics
from suffice.objectives.base import Heads, Objective, Sum
from suffice.spaces import Spec


def on_episodes(total: Sum, count: int) -> Sum:
    """The same sum for whole episodes. Each term on short windows gets `count` of them."""
    terms = [
        (weight, term if term.reads_episodes else _Excerpted(term=term, count=count))
        for weight, term in total.terms
    ]
    return Sum(terms=tuple(terms))


class _Excerpted(Objective):
    """An objective on short windows, given whole episodes."""

    term: Objective
    count: int

    @property
    def name(self) -> str:
        return self.term.name

    def augment(self, frames: Array, window: Window, key: Array) -> Array:
        return self.term.augment(frames, window, key)

    @property
    def augments(self) -> bool:
        return self.term.augments

    def heads(self, spec: Spec, latent: int) -> Heads:
        return self.term.heads(spec, latent)

    def loss(
        self, heads: Heads, z: Array, target: Array, window: Window, key: Array, progress: Array
    ) -> tuple[Array, Metrics]:
        draw_key, loss_key = jax.random.split(key)
        short = excerpts(z, target, window, draw_key, self.term.window, self.count)
        loss, metrics = self.term.loss(heads, *short, loss_key, progress)
        if "information_bound" in metrics and "information_ceiling" in metrics:
            # Short episodes hold fewer windows than are drawn, and repeats cannot be told apart.
            metrics["information_ceiling"] = jnp.minimum(
                metrics["information_ceiling"], jnp.log(window.mask.sum())
            )
        return loss, metrics


def excerpts(
    z: Array, target: Array, window: Window, key: Array, steps: int, count: int
) -> tuple[Array, Array, Window]:
    """`count` windows of `steps` steps, each starting at a uniformly chosen real step of these episodes."""
    length = window.mask.shape[1]
    places = jax.random.choice(key, window.mask.size, (count, 1), p=window.mask.ravel().astype(jnp.float32))
    episode, start = jnp.divmod(places, length)
    time = start + jnp.arange(steps + 1)[None]
    rows, taken = (episode, jnp.minimum(time, length)), (episode, jnp.minimum(time[:, :-1], length - 1))
    mask = window.mask[taken] & (time[:, :-1] < length)
    earlier = episode, start + jnp.arange(window.history.shape[1])[None]
    short = window.replace(
        history=jnp.concatenate([window.history, window.observations], 1)[earlier],
        observations=window.observations[rows],
        actions=window.actions[taken],
        rewards=window.rewards[taken],
        terminated=window.terminated[taken] & mask,
        mask=mask,
    )
    return z[rows], target[rows], short
