"""Checking an objective against its contract, for the faults that training would not show."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.experimental import checkify

from suffice import seeds
from suffice.data.episodes import Episodes
from suffice.data.windows import Window, WindowSampler
from suffice.encoders.neural import observation_scaling
from suffice.errors import SufficeError
from suffice.objectives.base import BoundHeads, Objective
from suffice.objectives.representations import resolve
from suffice.objectives.trainer import reward_scaling
from suffice.spaces import Continuous, Discrete, Observations, Spec

_BATCH, _LATENT = 24, 5
_SPACES = (
    (Observations(shape=(7,)), Discrete(count=3)),
    (Observations(shape=(12, 20, 3), dtype="uint8"), Continuous(low=(-2, 0), high=(2, 5))),
)


def check_objective(objective: Objective | str, spec: Spec | None = None) -> None:
    """Raise `SufficeError`, naming the fault, unless the objective keeps its contract.

    It is tried on made-up data: vectors with discrete actions, and images with continuous ones. Give a
    dataset's `spec` to try only that kind.
    """
    chosen = resolve(objective)
    if not isinstance(chosen, Objective):
        raise SufficeError(f"{chosen} is a reference, and has no loss to check.")
    for _, term in chosen.as_sum().terms:
        with _blamed(term, "has settings that cannot be hashed and stored; use numbers, text and tuples"):
            hash(term), json.dumps(term.model_dump(mode="json"))
        for observations, actions in [(spec.observations, spec.actions)] if spec else _SPACES:
            with _blamed(term, f"fails on observations of {observations} and {actions}"):
                fault = _fault(
                    term, Spec(observations=observations, actions=actions, horizon=term.window + 3)
                )
            if fault:
                raise SufficeError(f"The objective {term.name} {fault}.")


@contextmanager
def _blamed(term: Objective, fault: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        raise SufficeError(f"The objective {term.name} {fault}: {error}") from error


def _fault(term: Objective, spec: Spec) -> str:
    data, key = _made_up(spec), seeds.key(0, "conformance")
    heads = BoundHeads(term.as_sum(), spec, _LATENT)
    scaling = {"observations": observation_scaling(data), "rewards": reward_scaling(data)}

    def inputs(steps: int) -> tuple[Array, Array, Window]:
        random = seeds.generator(0, "conformance")
        window = WindowSampler(data, "train", steps=steps, batch=_BATCH, scaling=scaling)(random)
        z, target = random.normal(size=(2, _BATCH, steps + 1, _LATENT)).astype("f")
        return jax.device_put((z, target, window))

    def loss(params: Any, z: Array, target: Array, window: Window) -> Any:
        return heads.apply({"params": params}, [(z, target)], window, key, jnp.float32(0.5))

    z, target, window = short = inputs(term.window)
    view = jax.eval_shape(term.augment, window.observations, window, key)
    if (view.shape, view.dtype) != (window.observations.shape, window.observations.dtype):
        return "must keep the shape and type of the frames in `augment`"
    params = heads.initial(window, key)
    outside, (value, metrics) = jax.jit(checkify.checkify(loss, checkify.index_checks))(params, *short)
    if outside.get():
        return f"reads past its window of {term.window} steps, which JAX would hide. Raise `window`"
    if not np.isfinite([value, *metrics.values()]).all():
        return "gives a loss or a figure that is not finite"

    # In a sum, a window can be longer than the term asked for.
    z, target, window = inputs(term.window + 2)
    with_gradient = jax.jit(jax.value_and_grad(lambda *arguments: loss(*arguments)[0], (0, 1)))
    value, gradients = with_gradient(params, z, target, window)
    if not all(np.isfinite(own).all() for own in jax.tree.leaves(gradients)):
        return "has a gradient that is not finite"
    if not gradients[1].any():
        return "sends no gradient to z, so it would not train the encoder"
    padding = np.where(window.real, 0, 1)[..., None]
    other = window.replace(rewards=window.rewards + ~window.mask)
    if not np.isclose(value, with_gradient(params, z + padding, target - padding, other)[0], rtol=1e-5):
        return "learns from steps past the end of an episode. Leave out those where window.mask is False"
    return ""


def _made_up(spec: Spec) -> Episodes:
    random, lengths = np.random.default_rng(0), np.resize(np.arange(spec.horizon, 0, -1), 12)
    steps, seen, actions = lengths.sum(), spec.observations, spec.actions
    rows = steps + len(lengths)
    if isinstance(actions, Discrete):
        taken: np.ndarray = random.integers(actions.count, size=steps, dtype=np.int32)
    else:
        taken = random.uniform(actions.low, actions.high, (steps, actions.size)).astype("f")
    observations = random.uniform(0, 255 if seen.dtype == "uint8" else 1, (rows, *seen.shape)).astype(
        seen.dtype
    )
    nothing, rewards = np.zeros((rows, 0), "f"), random.normal(size=steps).astype("f")
    return Episodes(spec, observations, nothing, nothing > 0, taken, rewards, lengths, lengths % 2 == 0)
