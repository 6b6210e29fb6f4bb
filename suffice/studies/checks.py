"""Refusing, before any work, what would otherwise fail in every cell or spoil the comparison."""

from collections.abc import Mapping, Sequence
from typing import Any

from suffice.encoders.belief import Belief
from suffice.encoders.foreign import is_belief
from suffice.encoders.networks import network_for
from suffice.encoders.true_model import TRUE_MODEL, true_model
from suffice.envs.lookup import as_compiled
from suffice.errors import SufficeError
from suffice.objectives.training import Training
from suffice.rl.actor import Torso
from suffice.rl.controlling import END_TO_END
from suffice.rl.references import require_reference
from suffice.rl.regretting import model_objective
from suffice.spaces import Spec
from suffice.studies.procedure import Procedure
from suffice.studies.recipes import Recipe
from suffice.studies.stages import Cell


def check_loop(procedure: Procedure, recipes: Mapping[str, Recipe], world: Any) -> None:
    for name in recipes:
        model_objective(name)
    procedure.loop.budgeted(procedure.training, procedure.backpropagation)
    require_reference(as_compiled(world, "The loop"))
    network_for(world.spec.observations, procedure.training.network)


def check_comparable(training: Training, recipes: Mapping[str, Recipe]) -> None:
    if len({bool(own.read_out) for own in recipes.values() if own.learns}) > 1 and not training.memory:
        raise SufficeError(
            "State-space models are recurrent, and the other encoders here would not be, so they "
            "would not compare. Set memory = 32 under [training]."
        )
    if END_TO_END in recipes and (training.frames, training.memory, training.latent) != (1, 0, Torso.latent):
        raise SufficeError(
            f"End-to-end SAC reads 1 frame into {Torso.latent} dimensions, so it would not compare with "
            "these encoders. Leave frames, memory and latent at their defaults."
        )


def check_setting(
    title: str, recipes: Mapping[str, Recipe], network: Any, world: Any, data: Spec | None
) -> None:
    """`world` is None for a dataset without one, and `data` for a dataset that is yet to be imported."""
    if world is None and (wanting := [name for name, own in recipes.items() if own.needs_world]):
        raise SufficeError(f"{wanting[0]} needs a world, and the dataset {title} has none. Give it an env.")
    if any(own.objective == TRUE_MODEL for own in recipes.values()):
        true_model(world)
    if any(map(is_belief, recipes)):
        Belief.of(world)
    if data:
        network_for(data.observations, network)
        if {"truth", "supervised"} & recipes.keys():
            data.require_labels(f"A truth or supervised reference on {title}")
    if world and "truth" in recipes:
        world.spec.require_labels(f"The truth reference's agent on {title}")


def check_sweeps(cells: Sequence[Cell], swept: Mapping[str, Sequence[Any]]) -> None:
    """A sweep that reaches nothing would show equal figures as a finding."""
    work: dict[str, tuple[dict[str, Any], list[str]]] = {}
    for cell in cells:
        work.setdefault(repr(cell.point), (cell.point, []))[1].extend(cell.stages)
    for key in (own for own, values in swept.items() if len(values) > 1):
        first = {key: swept[key][0]}
        if all(stages == work[repr(point | first)][1] for point, stages in work.values()):
            raise SufficeError(
                f"Nothing in this study uses {key}, so its sweep would show no effect. Remove it."
            )
