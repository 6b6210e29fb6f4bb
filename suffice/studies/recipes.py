"""What a representation's name in a study asks for."""

from typing import NamedTuple

from suffice.encoders.foreign import is_belief, is_named
from suffice.encoders.plain import PLAIN
from suffice.encoders.read_outs import DEFAULT, READ_OUTS
from suffice.encoders.true_model import TRUE_MODEL
from suffice.errors import SufficeError
from suffice.objectives.representations import resolve
from suffice.objectives.state_space import elbo_index
from suffice.rl.controlling import END_TO_END
from suffice.rl.imagining import POLICY

OWN_NAMES = (END_TO_END, TRUE_MODEL)
"""Names that only a study knows."""


class Recipe(NamedTuple):
    """`smoother-particles` is the objective `smoother` and the read-out `particles`."""

    objective: str
    read_out: str | None
    """None unless the objective trains a state-space model."""

    @property
    def learns(self) -> bool:
        return not _is_given(self.objective)

    @property
    def needs_world(self) -> bool:
        return self.objective in OWN_NAMES or self.read_out == POLICY or is_belief(self.objective)


def recipe(name: str) -> Recipe:
    if _is_given(name):
        return Recipe(name, None)
    stem, _, suffix = name.rpartition("-")
    if not stem or suffix not in (*READ_OUTS, POLICY):
        stem, suffix = name, ""
    if stem == TRUE_MODEL or elbo_index(resolve(stem, also=OWN_NAMES)) is not None:
        return Recipe(stem, suffix or DEFAULT)
    if suffix:
        raise SufficeError(
            f"Only a filter or a smoother has a read-out such as -{suffix}, and {stem} is neither."
        )
    return Recipe(stem, None)


def _is_given(name: str) -> bool:
    return name in PLAIN or is_named(name) or is_belief(name)
