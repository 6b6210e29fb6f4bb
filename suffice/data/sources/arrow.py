"""Minari's Arrow and Parquet storage: a folder for each episode, with T + 1 rows."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from suffice.data.columns import Lazy
from suffice.data.keys import natural
from suffice.data.sources.base import Arrays, decoding
from suffice.observations import Member

_PADDED_BY_A_ROW = ("actions", "rewards", "terminations", "truncations")


def arrays(folder: Path, spaces: Mapping[str, Member]) -> Arrays:
    found: Arrays = {}
    recent = lru_cache(2)(_table)
    for episode in folder.glob("[0-9]*/"):
        parts = [part for part in episode.glob("[!._]*") if part.suffix in (".arrow", ".parquet")]
        parts.sort(key=lambda part: natural(part.name))
        with decoding(f"Episode {episode.name}"):
            table = _table(parts, None)
            for field in table.schema:
                count = len(table) - (field.name in _PADDED_BY_A_ROW)
                for path, leaf in _leaves(field, ()):
                    key = "/".join(path)
                    stored = partial(recent, tuple(parts), field.name)
                    shape = _shape(leaf, spaces.get(key))
                    found[f"{episode.name}/{key}"] = _column(
                        episode, stored, path, (count, *shape), leaf.type
                    )
    return found


def _table(parts: Sequence[Path], column: str | None) -> Any:
    return pa.concat_tables(
        pq.ParquetFile(part).read(column and [column], use_threads=False)
        if part.suffix == ".parquet"
        else pa.ipc.open_file(pa.memory_map(str(part))).read_all()
        for part in parts
    )


def _leaves(field: Any, parents: tuple[str, ...]) -> Iterator[tuple[tuple[str, ...], Any]]:
    if pa.types.is_struct(field.type):
        for inner in field.type:
            yield from _leaves(inner, (*parents, field.name))
    else:
        yield (*parents, field.name), field


def _shape(field: Any, space: Member | None) -> tuple[int, ...]:
    """Arrays are stored flat, and their shape is in their space or beside them."""
    if not pa.types.is_fixed_size_list(field.type):
        return ()
    if noted := (field.metadata or {}).get(b"shape"):
        return tuple(map(int, noted.split(b",")))
    return space.shape if space else (field.type.list_size,)


def _column(
    episode: Path, stored: Callable[[], Any], path: tuple[str, ...], shape: tuple[int, ...], kind: Any
) -> Lazy:
    listed = pa.types.is_fixed_size_list(kind)

    def rows(index: slice) -> np.ndarray:
        start, stop, _ = index.indices(shape[0])
        with decoding(f"Episode {episode.name}"):
            values = stored()[path[0]][start:stop].combine_chunks()
            values.validate(full=True)
            for name in path[1:]:
                values = values.field(name)
            flat = (values.flatten() if listed else values).to_numpy(zero_copy_only=False)
            return np.asarray(flat).reshape(stop - start, *shape[1:])

    entry = kind.value_type if listed else kind
    plain = pa.types.is_integer(entry) or pa.types.is_floating(entry) or pa.types.is_boolean(entry)
    return Lazy(shape, np.dtype(entry.to_pandas_dtype() if plain else object), rows)
