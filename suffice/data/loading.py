"""The one way in, for stored datasets and outside ones."""

import os
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from suffice import storage
from suffice.data import stored
from suffice.data.episodes import Episodes
from suffice.data.reading import Reading
from suffice.errors import SufficeError


def load(
    source: str | os.PathLike[str] | Mapping[str, Any] | Sequence[Mapping[str, Any]],
    *,
    out: str | os.PathLike[str] | None = None,
    force: bool = False,
    **reading: Any,
) -> Episodes:
    """Open a stored dataset, or import Minari, HDF5, .npz, CSV, a mapping of arrays or a list of episodes.

    `reading` are the fields of `Reading`. With `out`, the data is stored in that folder, and opens at once
    from then on. Large arrays are memory-mapped either way. The source is only read.
    """
    options = Reading(**reading)
    path = Path(source).expanduser() if isinstance(source, str | os.PathLike) else None
    if path and (path / storage.MANIFEST).exists():
        if reading:
            raise SufficeError(
                f"{path} is already imported, so {', '.join(reading)} cannot apply. Import its source again."
            )
        data = stored.load(path)
        if out is None:
            return data
        _claim(Path(out), path, force)
        data.save(out, force=force)
        return stored.load(out)

    from suffice.data.importing.assembly import assemble
    from suffice.data.sources import locate, opened

    path = path and locate(path)
    if out is not None:
        _claim(Path(out), path, force)
    try:
        with ExitStack() as files:
            return assemble(
                opened(path or source, options, files), options, None if out is None else Path(out), force
            )
    except SufficeError as error:
        raise SufficeError(f"Cannot import {source if path else 'these arrays'}. {error}") from None


def _claim(out: Path, source: Path | None, force: bool) -> None:
    if source and (
        out.resolve().is_relative_to(source.resolve()) or source.resolve().is_relative_to(out.resolve())
    ):
        raise SufficeError(f"Writing {out} would change the source, {source}. Choose another path.")
    storage.claim(out, "dataset", force)
