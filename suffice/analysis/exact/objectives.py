"""Exact objectives. Each is a function of a `Joint`, to be maximised."""

import inspect
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from suffice import registry
from suffice.analysis.exact.joint import Joint
from suffice.errors import SufficeError, expect, unknown
from suffice.settings import parse_call, parse_sum

ExactObjective = Callable[[Joint], np.ndarray]
Objectives = Sequence[ExactObjective | str] | ExactObjective | str
DEFAULTS = ("forward", "state", "inverse", "multi-step-inverse", "inverse + reward")


def forward(p: Joint, k: int = 1) -> np.ndarray:
    """J_fwd = I(Z_{t+k}; Z_t, A_t)."""
    return p.information("z'", "z a", k=k)


def state(p: Joint, k: int = 1) -> np.ndarray:
    """J_state = I(Z_{t+k}; Z_t)."""
    return p.information("z'", "z", k=k)


def inverse(p: Joint, k: int = 1) -> np.ndarray:
    """J_inv = I(A_t; Z_{t+k} | Z_t)."""
    return p.information("a", "z'", given="z", k=k)


def multi_step_inverse(p: Joint, k: int = 3) -> np.ndarray:
    """The mean of J_inv over 1 to k steps (Lamb et al. 2022)."""
    return np.mean([inverse(p, k), *(inverse(p, steps) for steps in range(1, k))], 0)


def reward(p: Joint) -> np.ndarray:
    """Reward prediction: I(R_t; Z_{t+1}), or under r(s, a), I(R_t; Z_t, A_t)."""
    return p.information("r", "z'" if p.mdp.convention == "next-state" else "z a")


def kept(p: Joint) -> np.ndarray:
    """I(Z; S)."""
    return p.information("z", "s")


def named_objectives(given: Objectives) -> dict[str, ExactObjective]:
    """From functions, or text such as "inverse(k=2) + 0.5*reward"."""
    named: dict[str, ExactObjective] = {}
    listed: Any = given if isinstance(given, list | tuple) else [given]
    for each in listed:
        if isinstance(each, str):
            name, terms = each, [(weight, _term(call)) for weight, call in parse_sum(each)]
        else:
            expect(each, Callable, "an exact objective: a function of a Joint, or its name")  # type: ignore[arg-type]
            name, terms = getattr(each, "__name__", "objective"), [(1.0, each)]
        name = f"{name} #{len(named) + 1}" if name in named else name
        named[name] = partial(_total, name, terms)
    return named


def _term(call: str) -> ExactObjective:
    name, settings = parse_call(call)
    function = registry.factory("exact-objective", name)
    known = list(inspect.signature(function).parameters)[1:]
    for key in settings.keys() - known:
        raise unknown(f"{name} setting", key, known)
    return partial(function, **settings)


def _total(name: str, terms: Sequence[tuple[float, ExactObjective]], p: Joint) -> np.ndarray:
    values = [weight * np.asarray(term(p), float) for weight, term in terms]
    if any(own.shape != p.representations.shape[:1] or not np.isfinite(own).all() for own in values):
        raise SufficeError(
            f"The exact objective '{name}' must return one finite number for each of p.representations, as "
            "p.information and p.entropy do."
        )
    return np.sum(values, 0)
