"""Policies on disk: a manifest, the actor's weights, and a copy of its encoder if it has one."""

import os
from pathlib import Path
from typing import Any

from suffice import registry, storage
from suffice.encoders.base import Encoder
from suffice.encoders.controllers import Controller, restored_controller, stored_controller
from suffice.encoders.online import EncodedPolicy
from suffice.encoders.own_module import stored_network
from suffice.encoders.stored import load_encoder
from suffice.errors import SufficeError
from suffice.policy import Policy
from suffice.rl.actor import Actor
from suffice.rl.model_based.dynamics import Dynamics
from suffice.rl.model_based.planner import Planner, Planning
from suffice.rl.model_based.stored import restored_dynamics, stored_dynamics
from suffice.spaces import Spec


def save_policy(policy: Policy, path: str | os.PathLike[str], record: dict[str, Any], *, force: bool) -> None:
    actor = policy.policy if isinstance(policy, EncodedPolicy) else policy
    if isinstance(actor, Controller):
        manifest, weights = stored_controller(actor)
        manifest["type"] = "controller"
    elif isinstance(actor, Actor):
        manifest, weights = _stored_actor(actor)
    elif isinstance(actor, Planner) and isinstance(actor.model, Dynamics):
        manifest, weights = {"type": "planner", "planning": actor.planning.model_dump()}, {}
    else:
        raise SufficeError(f"A {type(actor).__name__} has no stored form. Save its weights yourself.")
    if model := getattr(actor, "model", None):
        manifest["model"], weights["model"] = stored_dynamics(model)
    with storage.new_folder(Path(path), "policy", force) as folder:
        if isinstance(policy, EncodedPolicy):
            policy.encoder.save(folder / "encoder")
        storage.write_arrays(folder / storage.WEIGHTS, weights)
        world = policy.spec.model_dump() if isinstance(policy, EncodedPolicy) else None
        storage.write_manifest(folder, "policy", manifest | {"world": world} | record)


def load_policy(path: str | os.PathLike[str]) -> Policy:
    """Open a stored policy. It acts in the world itself: an agent's greedily, and a controller as it is."""
    folder = Path(path)
    with storage.reading(folder, "policy") as manifest:
        weights = storage.read_arrays(folder / storage.WEIGHTS)
        kinds: dict[str, Any] = {
            "actor": _restored_actor,
            "planner": _restored_planner,
            "controller": restored_controller,
        }
        actor = kinds[manifest["type"]](manifest, weights)
        if manifest["world"] is None:
            return actor
        encoder = load_encoder(folder / "encoder")
        assert isinstance(encoder, Encoder)
        return EncodedPolicy(encoder, actor, Spec(**manifest["world"]))


def _restored_planner(manifest: dict[str, Any], weights: dict[str, Any]) -> Planner:
    return Planner(restored_dynamics(manifest["model"], weights["model"]), Planning(**manifest["planning"]))


def _stored_actor(actor: Actor) -> tuple[dict[str, Any], dict[str, Any]]:
    manifest = {
        "type": "actor",
        "spec": actor.spec.model_dump(),
        "network": actor.network and registry.describe(actor.network),
        "hidden": actor.hidden,
    }
    weights = {
        "params": actor.params,
        "torso": actor.torso,
        "scaling": actor.scaling or {},
        "critics": actor.critics or {},
    }
    return manifest, weights


def _restored_actor(manifest: dict[str, Any], weights: dict[str, Any]) -> Actor:
    return Actor(
        weights["params"],
        weights.get("torso", {}),
        weights.get("scaling"),
        Spec(**manifest["spec"]),
        manifest["network"] and stored_network(manifest["network"]),
        tuple(manifest["hidden"]),
        greedy=True,
        critics=weights.get("critics"),
        model=restored_dynamics(manifest["model"], weights["model"]) if "model" in manifest else None,
    )
