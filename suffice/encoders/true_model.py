"""A linear-Gaussian world as a state-space model: the learned kind, with its weights set to the truth."""

import numpy as np

from suffice.encoders.emissions import NOISE_FLOOR
from suffice.encoders.model import REACH, Model
from suffice.envs.linear_gaussian import LinearGaussian
from suffice.envs.lookup import AWorld, as_env
from suffice.errors import SufficeError
from suffice.fitting import Params

TRUE_MODEL = "true-model"


def true_model(env: AWorld) -> Model:
    world = as_env(env)
    if not isinstance(world, LinearGaussian):
        raise SufficeError("Only the linear-gaussian world has a true model. Train one with smoother.")
    system = world.system
    observed, size = system.emission.shape
    spread = np.diag(system.initial)
    for _ in range(world.length):
        if not spread.max() < (REACH / 6) ** 2 or min(*system.initial, *system.process) <= NOISE_FLOOR**2:
            raise SufficeError(
                f"A model's state has standard deviations from {NOISE_FLOOR} to {REACH / 6:.0f}, and this "
                "system's go beyond that. Rescale its state."
            )
        spread = system.transition @ spread @ system.transition.T + np.diag(system.process)
    # In units of its own noise, an observation is clear of the floor however small that noise is.
    gain = system.observation**-0.5
    params = {
        "initial": _at_zero(system.initial),
        "transition": _linear(system.transition - np.eye(size), system.process, size + 1),
        "observation": _linear(gain[:, None] * system.emission, np.ones(observed), size),
        "outcome": _linear(np.zeros((1, size)), np.ones(1), size + 1),
        "scalings": {
            "observation": {"centre": np.zeros(observed, "f"), "gain": gain.astype("f")},
            "outcome": {"centre": np.zeros(2, "f"), "gain": np.ones(2, "f")},
        },
    }
    return Model(params, world.spec, size, hidden=(), levels=(*[()] * observed, (0.0,), (0.0,)))


def _at_zero(variances: np.ndarray) -> np.ndarray:
    """Zero means, then the raw outputs that give these variances."""
    raw = np.log(np.expm1(np.sqrt(variances) - NOISE_FLOOR))
    return np.concatenate([0 * raw, raw], dtype="f")


def _linear(matrix: np.ndarray, variances: np.ndarray, inputs: int) -> Params:
    """A `Mapping` with no hidden layer, which reads its input twice."""
    kernel = np.zeros((2 * inputs, 2 * len(matrix)), "f")
    kernel[: matrix.shape[1], : len(matrix)] = matrix.T
    return {"out": {"kernel": kernel, "bias": _at_zero(variances)}}
