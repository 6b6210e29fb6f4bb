"""What each agent of a study is tuned on."""

from collections.abc import Mapping
from typing import Any

from suffice import registry
from suffice.errors import SufficeError, unknown
from suffice.studies.definition import Tuning
from suffice.studies.sweeping import Calls

_RATES, _FACTORS = ("learning_rate", "model_learning_rate"), (1 / 3, 1, 3)


def values_to_try(tuning: Tuning, agent: Any) -> dict[str, tuple[Any, ...]]:
    """Those of the table's settings that it has; or else its learning rate, a third of it and thrice it."""
    if listed := {key: own for key, own in tuning.agent.items() if key in type(agent).model_fields}:
        return listed
    for rate in (own for own in _RATES if hasattr(agent, own)):
        return {rate: tuple(float(f"{own * getattr(agent, rate):.3g}") for own in _FACTORS)}
    raise SufficeError(f"{registry.name_of(agent)} has no learning_rate. List what to try under [tuning].")


def check_tuning(tuning: Tuning, swept: Mapping[str, Any], agents: Calls) -> None:
    for key in tuning.agent:
        if key not in agents.depths:
            raise unknown("[tuning] setting", key, agents.depths)
        agents.require_reached(key, f"tuning.agent.{key}", varies=True)
    for text in agents.texts:
        for key in values_to_try(tuning, registry.build("agent", text)):
            if f"agent.{key}" in swept:
                raise SufficeError(f"agent.{key} is both swept and tuned, for {text}. Choose one of the two.")
    if "network" in tuning.agent:
        raise SufficeError(
            "A study has one network for all cells, so it cannot be tuned. Sweep training.network."
        )
