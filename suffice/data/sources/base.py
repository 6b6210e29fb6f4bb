"""What every container gives."""

import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from suffice.data.columns import Column
from suffice.errors import SufficeError
from suffice.observations import Member

DEEPEST = 32


@dataclass(frozen=True)
class Unreadable:
    """In place of an array. It stops an import only if the array is needed."""

    cause: str
    """Completes a sentence that starts with the key."""


Arrays = dict[str, Column | Unreadable]


@dataclass(frozen=True)
class Source:
    name: str
    arrays: Arrays
    """By path, such as "episode_0/infos/qpos"."""
    spaces: dict[str, Member] = field(default_factory=dict)
    """What it declares of its observations and actions, by key within an episode."""
    bounds: tuple[list[float], list[float]] | None = None
    """The declared corners of continuous actions."""
    typed: bool = True
    """False for text, where 1 and 1.0 are the same number."""


@contextmanager
def decoding(what: str) -> Iterator[None]:
    """Turns what libraries raise on bad bytes into one clear error."""
    try:
        yield
    except (PermissionError, BlockingIOError) as error:
        raise SufficeError(f"{what} is closed to reading, or still being written ({error}).") from None
    except (
        *(OSError, EOFError, ValueError, KeyError, TypeError, RuntimeError),
        *(zipfile.BadZipFile, zlib.error),
    ) as error:
        raise SufficeError(f"{what} is truncated or damaged ({error}). Copy or make it again.") from None
