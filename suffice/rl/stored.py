"""Policies on disk: a manifest, the actor's weights, and a copy of its encoder if it has one."""

import os
from pathlib import Path
from typing import Any

from suffice import registry, storage
from suffice.encoders.base import Encoder
from suffice.encoders.online import EncodedPolicy
from suffice.encoders.own_module import stored_network
from suffice.encoders.stored import load_encoder
from suffice.errors import SufficeError
from suffice.policy import Policy
from suffice.rl.actor import Actor
from suffice.spaces import Spec


def save_policy(policy: Policy, path: str | os.PathLike[str], record: dict[str, Any], *, force: bool) -> None:
    actor = policy.policy if isinstance(policy, EncodedPolicy) else policy
    if not isinstance(actor, Actor):
        raise SufficeError(f"A {type(actor).__name__} has no stored form. Save its weights yourself.")
    with storage.new_folder(Path(path), "policy", force) as folder:
        if isinstance(policy, EncodedPolicy):
            policy.encoder.save(folder / "encoder")
        weights = {
            "params": actor.params,
            "torso": actor.torso,
            "scaling": actor.scaling or {},
            "critics": actor.critics or {},
        }
        storage.write_arrays(folder / storage.WEIGHTS, weights)
        manifest = {
            "spec": actor.spec.model_dump(),
            "world": policy.spec.model_dump() if isinstance(policy, EncodedPolicy) else None,
            "network": actor.network and registry.describe(actor.network),
            "hidden": actor.hidden,
        }
        storage.write_manifest(folder, "policy", manifest | record)


def load_policy(path: str | os.PathLike[str]) -> Policy:
    """Open a stored policy. It acts greedily, in the world itself."""
    folder = Path(path)
    with storage.reading(folder, "policy") as manifest:
        weights = storage.read_arrays(folder / storage.WEIGHTS)
        actor = Actor(
            weights["params"],
            weights.get("torso", {}),
            weights.get("scaling"),
            Spec(**manifest["spec"]),
            manifest["network"] and stored_network(manifest["network"]),
            tuple(manifest["hidden"]),
            greedy=True,
            critics=weights.get("critics"),
        )
        if manifest["world"] is None:
            return actor
        encoder = load_encoder(folder / "encoder")
        assert isinstance(encoder, Encoder)
        return EncodedPolicy(encoder, actor, Spec(**manifest["world"]))
