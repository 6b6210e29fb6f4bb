"""Any Optax optimiser, climbing in float64 on gradients that come from outside JAX."""

from collections.abc import Callable
from functools import cache, partial
from typing import Any

import jax
import numpy as np
import optax

from suffice.errors import SufficeError, unknown
from suffice.fitting import Params
from suffice.rl.controllers.methods import Estimate
from suffice.settings import parse_call

type AnOptimiser = str | optax.GradientTransformation


@cache
def as_optimiser(given: AnOptimiser) -> optax.GradientTransformationExtraArgs:
    """From an optimiser, or Optax's name for one with its settings: `sgd(learning_rate=10)`."""
    if not isinstance(given, str):
        return optax.with_extra_args_support(given)
    name, settings = parse_call(given)
    known = [own for own, made in vars(optax).items() if getattr(made, "__module__", "").endswith(".alias")]
    if name not in known:
        raise unknown("Optax optimiser", name, known)
    try:
        made = optax.with_extra_args_support(getattr(optax, name)(**settings))
        Climber(made, np.zeros(2)).step(Estimate(0, np.ones(2)), lambda at: Estimate(-(at @ at), -2 * at))
    except (TypeError, ValueError) as error:
        raise SufficeError(f"Cannot make the optimiser '{given}': {error}.") from None
    return made


class Climber:
    def __init__(self, optimiser: optax.GradientTransformationExtraArgs, params: Params) -> None:
        self.optimiser, self.params, self.searches = optimiser, params, False
        with jax.enable_x64():
            self.state = _first_state(optimiser, params)

    def step(self, here: Estimate, elsewhere: Callable[[Params], Estimate], pace: float = 1) -> None:
        """Go `pace` of the way that the optimiser proposes.

        `elsewhere` serves an optimiser that searches along a line, which then runs uncompiled.
        """
        gradient = jax.tree.map(lambda own, like: own.astype(like.dtype), here.gradient, self.params)
        arguments = self.optimiser, self.params, self.state, float(here.value), gradient, float(pace)
        with jax.enable_x64():
            if not self.searches:
                try:
                    params, self.state = _compiled_step(*arguments)
                except _Searches:
                    self.searches = True
            if self.searches:
                with jax.disable_jit():
                    params, self.state = _step(*arguments, _loss(elsewhere))
        self.params = jax.tree.map(np.asarray, params)


class _Searches(Exception):
    """The optimiser asked for the loss at another point."""


def _refuse(params: Params) -> None:
    raise _Searches


def _loss(estimate: Callable[[Params], Estimate]) -> Any:
    def forward(params: Params) -> tuple[Any, Params]:
        own = jax.tree.map(np.asarray, params)
        with jax.enable_x64(False), jax.disable_jit(False):
            value, gradient = estimate(own)
        return -np.float64(value), jax.tree.map(lambda slope, like: slope.astype(like.dtype), gradient, own)

    loss = jax.custom_vjp(lambda params: forward(params)[0])
    loss.defvjp(forward, lambda gradient, scale: (jax.tree.map(lambda own: -scale * own, gradient),))
    return loss


def _step(
    optimiser: Any,
    params: Params,
    state: Any,
    value: float,
    gradient: Params,
    pace: float,
    loss: Any = _refuse,
) -> tuple[Params, Any]:
    downhill = jax.tree.map(lambda own: -own, gradient)
    updates, state = optimiser.update(downhill, state, params, value=-value, grad=downhill, value_fn=loss)
    return optax.apply_updates(params, jax.tree.map(lambda own: pace * own, updates)), state


_compiled_step = jax.jit(_step, static_argnums=0)


@partial(jax.jit, static_argnums=0)
def _first_state(optimiser: Any, params: Params) -> Any:
    return optimiser.init(params)
