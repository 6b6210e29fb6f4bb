"""How a file is named as a world."""

import os
import re
from typing import Any

from suffice.settings import parse_assignments

_SPELLING = re.compile(r"(.*\.(?:po)?mdp)\s*(?:\((.*)\))?", re.IGNORECASE | re.DOTALL)


def is_pomdp_file(given: object) -> bool:
    """A path, with any settings of its world in brackets: `pentagon.pomdp(continuing=true)`."""
    return isinstance(given, str | os.PathLike) and bool(_SPELLING.fullmatch(os.fspath(given)))


def path_and_settings(given: str | os.PathLike[str]) -> tuple[str, dict[str, Any]]:
    match = _SPELLING.fullmatch(os.fspath(given))
    assert match
    return match[1], parse_assignments(match[2] or "")
