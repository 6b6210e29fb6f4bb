"""Describing a dataset or a POMDP."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any

from suffice import registry
from suffice.data.episodes import Episodes
from suffice.data.loading import load
from suffice.data.summary import Summary, summarised
from suffice.envs.pomdp.spelling import is_pomdp_file
from suffice.errors import SufficeError

if TYPE_CHECKING:
    from suffice.analysis.controllers.inspection import Inspection


def inspect(source: Any, **reading: Any) -> Summary | Inspection:
    """A dataset, or anything that `load` opens with these options; or a POMDP, its file or its name."""
    if isinstance(source, str | Path):
        is_named = is_pomdp_file(source) or str(source).partition("(")[0] in registry.POMDPS
        is_model = is_named and not Path(source).is_dir()
    else:
        is_model = hasattr(source, "emissions") or hasattr(source, "tables")
    if reading and (is_model or isinstance(source, Episodes)):
        raise SufficeError(f"{', '.join(reading)} is for reading outside data, and this is none. Remove it.")
    if not is_model:
        return summarised(source if isinstance(source, Episodes) else load(source, **reading))
    # SciPy takes a while to import.
    from suffice.analysis.controllers.inspection import inspect_pomdp

    return inspect_pomdp(str(source) if isinstance(source, Path) else source)
