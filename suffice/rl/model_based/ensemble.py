"""Fitting the ensemble: bootstrap resampling, early stopping on held-out transitions, and elites."""

from typing import Annotated, Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax import Array
from pydantic import Field, PositiveFloat, PositiveInt

from suffice import registry
from suffice.envs.driver import Transition, select
from suffice.errors import SufficeError
from suffice.fitting import Params, descend, fresh_moments
from suffice.rl.model_based.batches import Resamples, spread_over
from suffice.rl.model_based.dynamics import Dynamics, Reward, Units
from suffice.scaling import scaled, standardising
from suffice.settings import Settings
from suffice.spaces import Spec

_STRETCH, _GAIN = 200, 0.01
_BOUNDS_PRICE, _DECAY, _REWARD_WEIGHT = 0.01, 1e-3, 0.5


class _Examples(NamedTuple):
    """Standardised."""

    inputs: Array
    targets: Array
    weights: Array
    terminated: Array


class _Search(NamedTuple):
    stretches: Array
    stale: Array
    params: Params
    moments: optax.OptState
    best: Params
    lowest: Array


class Ensemble(Settings):
    members: PositiveInt = 7
    elites: PositiveInt = 5
    """The members with the lowest held-out loss. Only they predict."""
    model_hidden: tuple[PositiveInt, ...] = (64, 64)
    model_batch: int = Field(default=64, ge=4)
    model_learning_rate: PositiveFloat = 5e-3
    model_updates: PositiveInt = 2000
    """The most in one fit, in whole stretches of 200."""
    patience: PositiveInt = 2
    """A fit stops after this many stretches in which no member's held-out loss fell by 0.01."""
    reward: Annotated[Reward | None, registry.function("reward"), registry.BY_NAME] = None
    """A known one, or its registered name, to use in place of the learned one."""

    def model_post_init(self, _: object) -> None:
        if self.elites > self.members:
            raise SufficeError(
                f"{self.members} members cannot give {self.elites} elites. Set elites to at most members."
            )

    def untrained(self, spec: Spec, key: Array) -> Dynamics:
        size, width = spec.observations.size, spec.observations.size + spec.actions.size
        units = Units(
            {"centre": jnp.zeros(width), "gain": jnp.ones(width)},
            jnp.ones(size),
            jnp.zeros(size + 2),
            jnp.zeros(size + 2),
            jnp.zeros(2),
        )
        shell = Dynamics(None, units, spec, self.model_hidden, self.elites, self.reward)
        keys = jax.random.split(key, self.members)
        return shell.replace(params=jax.vmap(shell.network.init, (0, None))(keys, jnp.zeros(width))["params"])

    def fit(
        self, model: Dynamics, data: Transition, train: Array, held_out: Array, key: Array
    ) -> tuple[Dynamics, Array]:
        """Go on from `model`'s weights, on the rows in the mask `train`. Also the elites' held-out loss."""
        model, examples = _standardised(model, data, train)
        resample_key, batches_key = jax.random.split(key)
        resamples = Resamples.of(train, data.terminated, self.members, resample_key)
        scored = jax.tree.map(lambda own: own[spread_over(held_out)], examples)

        def scores(params: Params) -> Array:
            return jax.vmap(lambda own: _losses(model, own, scored).mean())(params)

        def loss(params: Params, rows: Array, weights: Array) -> Array:
            batch = jax.tree.map(lambda own: own[rows], examples)
            return (weights * _losses(model, params, batch)).mean() + _penalty(params)

        def stretch(at: _Search) -> _Search:
            rows, weights = resamples.batches(
                _STRETCH, self.model_batch, jax.random.fold_in(batches_key, at.stretches)
            )

            def update(carry: tuple[Params, Any], now: tuple[Array, Array]) -> tuple[Any, None]:
                gradient = jax.vmap(jax.grad(loss), (0, 0, None))(carry[0], now[0], weights)
                return descend(carry[0], gradient, carry[1], self.model_learning_rate, now[1]), None

            # The rate falls to zero in each stretch, so that the held-out loss judges settled weights.
            progress = (jnp.arange(_STRETCH) + 0.5) / _STRETCH
            (params, moments), _ = jax.lax.scan(update, (at.params, at.moments), (rows, progress))
            losses = scores(params)
            stale = jnp.where((losses < at.lowest - _GAIN).any(), 0, at.stale + 1)
            best, lowest = jax.vmap(select)(losses < at.lowest, (params, losses), (at.best, at.lowest))
            return _Search(at.stretches + 1, stale, params, moments, best, lowest)

        zero, start = jnp.int32(0), model.params
        end = jax.lax.while_loop(
            lambda at: (at.stale < self.patience) & (at.stretches * _STRETCH < self.model_updates),
            stretch,
            _Search(zero, zero, start, fresh_moments(start), start, scores(start)),
        )
        order = jnp.argsort(end.lowest)
        ranked = model.replace(params=jax.tree.map(lambda own: own[order], end.best))
        # A member that diverged still has its earlier weights, which may be untrained.
        sound = jnp.stack([jnp.isfinite(own).all() for own in jax.tree.leaves(end.params)]).all()
        return ranked, jnp.where(sound, end.lowest[order[: self.elites]].mean(), jnp.nan)


def _moments(values: Array, mask: Array) -> tuple[Array, Array]:
    """Each column's mean and standard deviation where `mask` holds. A constant's come out exact."""
    mask = jnp.broadcast_to(mask, values.shape)
    first, count = jnp.take_along_axis(values, mask.argmax(0)[None], 0), jnp.maximum(mask.sum(0), 1)
    mean = first + (jnp.where(mask, values - first, 0).sum(0) / count)[None]
    return mean[0], jnp.sqrt(jnp.where(mask, (values - mean) ** 2, 0).sum(0) / count)


def _standardised(model: Dynamics, data: Transition, train: Array) -> tuple[Dynamics, _Examples]:
    inputs, size = jax.vmap(model.inputs)(data.observation, data.action), model.spec.observations.size
    now, after = inputs[:, :size], data.next_observation.reshape(len(inputs), size)
    ended, train = data.terminated[:, None], train[:, None]
    # Only a known reward reads what follows a termination, which may be a jump that is hard to learn.
    followed = ~ended | (model.reward is not None)

    own = standardising(*_moments(now, train & followed), jnp)
    change = after - now
    change -= _moments(change, train & followed)[0][None]
    persistence = 1 + own["gain"] * _moments(scaled(own, now) * change, train & followed)[0]

    targets = jnp.column_stack([after - persistence[None] * now, data.reward, data.reward])
    counted = jnp.column_stack([jnp.repeat(followed, size, 1), ~ended, ended])
    centre, spread = _moments(targets, train & counted)
    endings = jnp.float32(jnp.stack([(ended | ~train).all(), (ended & train).any()]))
    units = Units(standardising(*_moments(inputs, train), jnp), persistence, centre, spread, endings)

    varies = spread > 0
    shares = jnp.append(varies[:size] / jnp.maximum(varies[:size].sum(), 1), varies[size:] * _REWARD_WEIGHT)
    standard = (targets - centre[None]) / jnp.where(varies, spread, 1)[None]
    examples = _Examples(
        scaled(units.inputs, inputs), jnp.where(counted, standard, 0), counted * shares[None], data.terminated
    )
    return model.replace(units=units), examples


def _losses(model: Dynamics, params: Params, batch: _Examples) -> Array:
    """Each row's negative log-likelihood, twice, less a constant. The observation weighs as one target."""
    outputs: Any = jax.vmap(model.network.apply, (None, 0))({"params": params}, batch.inputs)
    mean, variance, logit = outputs
    misfit = (mean - batch.targets) ** 2 / variance + jnp.log(variance)
    ending = optax.sigmoid_binary_cross_entropy(logit, batch.terminated) * jnp.diff(model.units.endings)[0]
    return (batch.weights * misfit).sum(1) + 2 * ending


def _penalty(params: Params) -> Array:
    """The ending's own network has no decay, which would outweigh a rare termination and blur its edge."""
    decay = _DECAY / 2 * sum((layer["kernel"] ** 2).sum() for layer in params["trunk"].values())
    # The price ends where the bounds meet. For a rare or unseen target it would drive them on to overflow.
    return decay + _BOUNDS_PRICE * jax.nn.relu(params["high"] - params["low"]).mean()
