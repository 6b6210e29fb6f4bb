"""The one gradient loop over host batches, shared by the trainer and the probes."""

from collections.abc import Callable, Iterator, Mapping
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple, Protocol

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array

from suffice import seeds
from suffice.errors import DivergedError
from suffice.resuming import in_stretches

Params = Any
Metrics = dict[str, Array]

_ADAM = optax.scale_by_adam()
_RISE, _FALL = 0.02, 0.4
_STEPS_AT_ONCE = 100


class Loss(Protocol):
    """Hashable: equal losses share one compilation. `progress` runs from 0 to 1."""

    def __call__(
        self, params: Params, average: Params, given: Any, batch: Any, key: Array, progress: Array, /
    ) -> tuple[Array, Metrics]: ...


class Checkpoint(NamedTuple):
    step: int
    params: Params
    average: Params
    """The moving average of the parameters, or None if no `average_rate` was given."""
    loss: float
    """The mean since the previous checkpoint."""


class _Descent(NamedTuple):
    done: int
    params: Params
    average: Params
    moments: optax.OptState
    losses: np.ndarray


class _Schedule(NamedTuple):
    key: Array
    steps: int
    learning_rate: float
    average_rate: float | None


def fit(
    loss: Loss,
    params: Params,
    given: Any,
    sample: Callable[[np.random.Generator], Any],
    *,
    steps: int,
    learning_rate: float,
    seed: int,
    checkpoints: int,
    average_rate: float | None = None,
    clip: bool = False,
    together: int = 0,
) -> Iterator[Checkpoint]:
    """Minimise with `descend`, yielding evenly spaced checkpoints. `given` is the same at every step.

    Steps are compiled one at a time: on a CPU, a convolution's gradient inside a compiled loop is many times
    slower than outside it. For small steps, `sample` may stack `together` batches, which run as one loop.
    `clip` holds each gradient to unit norm, which losses through time need.
    """
    fixed = jax.device_put(
        (given, _Schedule(seeds.key(seed, "gradient noise"), steps, learning_rate, average_rate))
    )

    def advance(state: _Descent, stop: int) -> _Descent:
        (first, params, average, moments, losses), log = state, list[Metrics]()
        last = min(first + max(_STEPS_AT_ONCE, together), stop)
        for step in range(first, last, together or 1):
            batch = sample(seeds.generator(seed, "batches", step))
            arguments = loss, clip, params, average, moments, *fixed, batch, step
            (params, average, moments), metrics = (
                _steps(*arguments, min(together, last - step)) if together else _step(*arguments)
            )
            # Two calls in flight keep the device busy, without queueing batches in memory.
            jax.block_until_ready(log[-1:])
            log.append(metrics)
        series = joined(log, last - first)
        require_finite(series, np.arange(first, last) + 1, seed)
        losses[first:last] = series["loss"]
        return _Descent(last, params, average, moments, losses)

    stops, average = evenly_spaced(steps, checkpoints), None if average_rate is None else params
    start = _Descent(0, params, average, fresh_moments(params), np.zeros(steps, np.float32))
    reached = in_stretches(start, stops, advance, lambda state: (state.params, state.average, state.losses))
    for (first, stop), (params, average, losses) in zip(pairwise([0, *stops]), reached, strict=True):
        yield Checkpoint(stop, params, average, float(losses[first:stop].mean()))


def evenly_spaced(total: int, count: int) -> list[int]:
    """At most `count` distinct stops, the last of them `total`."""
    return sorted({-(-total * part // count) for part in range(1, count + 1)})


def looped[State](
    step: Callable[[State, Array], tuple[State, Metrics]], state: State, count: Array, most: int
) -> tuple[State, Metrics]:
    """A scan whose `count` is not static, so that one compilation serves all. Figures are `most` long."""
    step = jax.jit(step)

    def body(index: Array, carry: tuple[State, Metrics]) -> tuple[State, Metrics]:
        state, figures = step(carry[0], index)
        return state, {name: carry[1][name].at[index].set(value) for name, value in figures.items()}

    names = jax.eval_shape(step, state, count)[1]
    return jax.lax.fori_loop(0, count, body, (state, {name: jnp.zeros(most) for name in names}))


def joined(log: list[Metrics], count: int) -> dict[str, np.ndarray]:
    """The first `count` of each figure, from single steps or from `looped`."""
    fetched = jax.device_get(log)
    return {name: np.ravel([entry[name] for entry in fetched])[:count] for name in log[0]}


def require_finite(series: Mapping[str, np.ndarray], steps: np.ndarray, seed: int) -> None:
    """Raise for the earliest non-finite figure, naming a term of the loss before the total."""
    faults = [
        (int(steps[~np.isfinite(values)][0]), name == "loss", not name.endswith("loss"), name)
        for name, values in series.items()
        if not np.isfinite(values).all()
    ]
    if faults:
        step, *_, name = min(faults)
        raise DivergedError(name, step, seed)


def masked_mean(values: Array, mask: Array) -> Array:
    return jnp.where(mask, values, 0).sum() / jnp.maximum(mask.sum(), 1)


fresh_moments = jax.jit(_ADAM.init)
jit_for_one_call = partial(jax.jit, compiler_options={"xla_backend_optimization_level": 0})
"""For drawing first weights, where optimising the code takes seconds and saves microseconds."""


def descend(
    params: Params, gradient: Params, moments: optax.OptState, learning_rate: Array | float, progress: Array
) -> tuple[Params, optax.OptState]:
    """One step of Adam. The rate rises over the first 2% of a run, and falls to zero over the last 40%."""
    direction, moments = _ADAM.update(gradient, moments)
    rate = learning_rate * jnp.minimum(jnp.minimum(progress / _RISE, (1 - progress) / _FALL), 1)
    return jax.tree.map(lambda weights, change: weights - rate * change, params, direction), moments


_compiled = partial(jax.jit, static_argnums=(0, 1), donate_argnums=4)


@_compiled
def _step(
    loss: Loss,
    clip: bool,
    params: Params,
    average: Params,
    moments: optax.OptState,
    given: Any,
    schedule: _Schedule,
    batch: Any,
    step: Array,
) -> tuple[tuple[Params, Params, optax.OptState], Metrics]:
    progress = (step + 0.5) / schedule.steps
    (value, metrics), gradient = jax.value_and_grad(loss, has_aux=True)(
        params, average, given, batch, jax.random.fold_in(schedule.key, step), progress
    )
    if clip:
        gradient, _ = optax.clip_by_global_norm(1).update(gradient, optax.EmptyState())
    params, moments = descend(params, gradient, moments, schedule.learning_rate, progress)
    if schedule.average_rate is not None:
        average = optax.incremental_update(params, average, schedule.average_rate)
    return (params, average, moments), {**metrics, "loss": value}


@_compiled
def _steps(loss: Loss, clip: bool, *arguments: Any) -> tuple[Any, Metrics]:
    """As `_step`, for the first `count` of some batches."""
    *state, given, schedule, batches, first, count = arguments

    def step(state: Any, index: Array) -> tuple[Any, Metrics]:
        batch = jax.tree.map(lambda own: own[index], batches)
        return _step(loss, clip, *state, given, schedule, batch, first + index)

    return looped(step, tuple(state), count, len(jax.tree.leaves(batches)[0]))
