"""Cells, the stages that they share, and where each lies in a study's folder."""

import errno
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from suffice.errors import SufficeError
from suffice.studies.fingerprints import Stamps

DISK_FULL = "The disk is full. Nothing finished is harmed: free some space, and run the same command again."
EXHIBITS = "exhibits.safetensors"


class Stage(NamedTuple):
    """A piece of work whose result is stored, such as one dataset or one encoder."""

    name: str
    """Such as "encoders/catcher_forward_seed0_<hash>". The hash is of all that determines the result, the
    names of its needs included, so a stale one is never found."""
    seed: int
    given: dict[str, Any]
    """The arguments of its kind's function, as JSON."""
    needs: dict[str, str]
    """The names of earlier stages, by what they are to this one."""
    watched: Stamps
    """The user's files that it depends on, as they were when it was planned."""
    family: str
    """Shared by the stages that differ only in seed, and so run the same compiled code."""
    depth: int
    """The length of the longest chain of needs."""

    @property
    def kind(self) -> str:
        return kind_of(self.name)

    @property
    def title(self) -> str:
        return self.name.rpartition("_")[0]


class Cell(NamedTuple):
    """One world, representation, agent, seed and point of the sweep."""

    name: str
    env: str
    representation: str
    agent: str
    seed: int
    point: dict[str, Any]
    stages: list[str]
    """Those that hold its results."""

    def __str__(self) -> str:
        swept = (f"{key} = {value}" for key, value in self.point.items())
        return ", ".join(
            filter(None, [self.env, self.representation, self.agent, *swept, f"seed {self.seed}"])
        )


def kind_of(stage: str) -> str:
    return stage.partition("/")[0]


@dataclass(frozen=True)
class Folder:
    """A stage is finished exactly when its own folder exists."""

    root: Path

    def result(self, stage: str) -> Path:
        return self.root / stage

    def work(self, stage: str) -> Path:
        """Holds the lock, the checkpoints and the draft, until the stage is finished."""
        return self.root / "work" / stage

    def log(self, stage: str) -> Path:
        return self.root / "logs" / f"{stage}.log"

    def failure(self, stage: str) -> Path:
        """Holds the cause, if the latest attempt failed."""
        return self.root / "logs" / f"{stage}.failed"

    def finished(self, stages: set[str]) -> set[str]:
        """One listing of each kind's folder, which is far quicker on a network disk than a look at each."""
        kinds = filter(lambda kind: (self.root / kind).is_dir(), set(map(kind_of, stages)))
        return stages & {f"{kind}/{name}" for kind in kinds for name in os.listdir(self.root / kind)}  # noqa: PTH208

    def cause(self, stage: str) -> str:
        """Of its failure; or empty."""
        try:
            return self.failure(stage).read_text(encoding="utf-8")
        except FileNotFoundError:
            return ""

    def latest(self, stage: str) -> str:
        """The last line of its log."""
        with suppress(OSError, IndexError):
            return self.log(stage).read_text(encoding="utf-8", errors="replace").splitlines()[-1]
        return "starting"

    def statuses(self, cells: list[Cell]) -> tuple[set[str], dict[str, str]]:
        """The cells' finished stages, and the cause for each cell that failed, by its name."""
        done = self.finished({stage for cell in cells for stage in cell.stages})
        failed = {f"{path.parent.name}/{path.stem}" for path in self.root.glob("logs/*/*.failed")} - done
        causes = {
            cell.name: self.cause(stage) for cell in cells for stage in cell.stages[::-1] if stage in failed
        }
        return done, {name: cause for name, cause in causes.items() if cause}


def is_disk_full(error: BaseException | None) -> bool:
    """Or a quota is reached. Cleaning up after that may have raised another error."""
    own = getattr(error, "errno", None) in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
    return own or (error is not None and is_disk_full(error.__context__))


@contextmanager
def clear_when_full() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if is_disk_full(error):
            raise SufficeError(DISK_FULL) from error
        raise
