"""An ensemble as a manifest and arrays."""

from typing import Any

from suffice import registry
from suffice.errors import SufficeError
from suffice.rl.model_based.dynamics import Dynamics, Units
from suffice.spaces import Spec


def stored_dynamics(model: Dynamics) -> tuple[dict[str, Any], dict[str, Any]]:
    name = model.reward and registry.name_of(model.reward)
    if name and (
        name not in registry.names("reward") or registry.factory("reward", name) is not model.reward
    ):
        raise SufficeError(
            f"A policy stores its known reward by name. Put @suffice.register('reward', NAME) on {name}."
        )
    manifest = {
        "spec": model.spec.model_dump(),
        "hidden": model.hidden,
        "elites": model.elites,
        "reward": name,
    }
    return manifest, {"params": model.params, "units": model.units._asdict()}


def restored_dynamics(manifest: dict[str, Any], weights: dict[str, Any]) -> Dynamics:
    return Dynamics(
        weights["params"],
        Units(**weights["units"]),
        Spec(**manifest["spec"]),
        tuple(manifest["hidden"]),
        manifest["elites"],
        manifest["reward"] and registry.factory("reward", manifest["reward"]),
    )
