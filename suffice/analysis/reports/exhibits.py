"""What a report's pictures show that no row of the tidy table holds."""

from dataclasses import dataclass, field

import numpy as np

from suffice.analysis.audit.aliasing import Aliased
from suffice.analysis.exact.plates import Plate
from suffice.data.summary import Coverage
from suffice.spaces import Label


@dataclass
class Exhibits:
    """Of one comparison, all from its first seed."""

    frames: np.ndarray | None = None
    coverage: dict[Label, Coverage] = field(default_factory=dict)
    decoded: dict[str, dict[str, np.ndarray]] = field(default_factory=dict)
    """Representation, then label, then [true and decoded, points]."""
    beliefs: dict[str, np.ndarray] = field(default_factory=dict)
    """For each state-space model, the result of `beliefs`."""
    aliased: dict[str, list[Aliased]] = field(default_factory=dict)
    plates: dict[str, Plate] = field(default_factory=dict)
