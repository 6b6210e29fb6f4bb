"""What a POMDP holds, with two values that serve as checksums of the whole model."""

import os
from dataclasses import asdict, dataclass
from typing import Any

from suffice.envs.pomdp.files import load_pomdp
from suffice.envs.pomdp.model import POMDP
from suffice.envs.pomdp.spelling import is_pomdp_file, path_and_settings
from suffice.rl.controllers.chains import HIGHEST_DISCOUNT
from suffice.rl.controllers.observed import observed_value, uniform_value


@dataclass(frozen=True, repr=False)
class Inspection:
    """Values are rewards from the start: of uniform actions, and of the best policy that sees the state."""

    name: str
    states: int
    actions: int
    observations: int
    discount: float
    values: str
    """What the file gave: "reward" or "cost"."""
    episodic: bool
    uniform_value: float | None
    """Discounted, so None at a discount of 1."""
    mdp_value: float | None
    uniform_average: float | None
    """For each step in the long run, so None if episodes end."""
    mdp_average: float | None

    def to_json(self) -> dict[str, Any]:
        return asdict(self)

    def __repr__(self) -> str:
        lines = {
            "name": self.name,
            **{name: f"{getattr(self, name):,}" for name in ("states", "actions", "observations")},
            "discount": f"{self.discount:g}",
            "values": "rewards" if self.values == "reward" else "costs, which count as negative rewards",
            "discounted": _pair(self.uniform_value, self.mdp_value, "none at this discount"),
            "average": _pair(self.uniform_average, self.mdp_average, "none, since episodes end"),
        }
        return "\n".join(f"{name:<14}{text}" for name, text in lines.items())


def inspect_pomdp(given: Any) -> Inspection:
    """Describe a .pomdp file, a built-in POMDP or a `POMDP`."""
    model = _model_of(given)
    episodic = bool(model.ends.any())
    values = [
        measure(model, discount) if exists else None
        for discount, exists in ((model.discount, model.discount <= HIGHEST_DISCOUNT), (1, not episodic))
        for measure in (uniform_value, observed_value)
    ]
    sizes = model.states, model.actions, model.observations
    kind = "cost" if model.from_costs else "reward"
    return Inspection(model.name, *sizes, model.discount, kind, episodic, *values)


def _model_of(given: Any) -> POMDP:
    if is_pomdp_file(given) and path_and_settings(given)[0] == os.fspath(given):
        return load_pomdp(given)
    # Worlds import JAX, which a plain file does not need.
    from suffice.envs.lookup import as_partly_observed

    return as_partly_observed(given, "This").model


def _pair(uniform: float | None, observed: float | None, otherwise: str) -> str:
    if uniform is None or observed is None:
        return otherwise
    return f"{round(uniform, 12):z.8g} by uniform actions, {round(observed, 12):z.8g} fully observed"
