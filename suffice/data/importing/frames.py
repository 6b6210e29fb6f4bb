"""Images stored as JPEG or PNG bytes. The bytes decide, since metadata often does not say."""

import io
from typing import Any

import numpy as np
from PIL import Image

from suffice.data.columns import Column, Lazy
from suffice.data.sources.base import decoding
from suffice.errors import SufficeError

_SIGNATURES = {b"\xff\xd8\xff": "JPEG", b"\x89PNG\r\n": "PNG"}
_SHORTEST_FILE = 60


def encoding(column: Column) -> str | None:
    """Frames are byte strings of any length, or rows of uint8 where they all came out equally long."""
    ragged = len(column.shape) == 1 and column.dtype.kind in "OSV"
    even = len(column.shape) == 2 and column.dtype == np.uint8 and column.shape[1] >= _SHORTEST_FILE
    if not (ragged or even) or not len(column):
        return None
    first = column[:1][0]
    start = np.asarray(first).tobytes()[:8]
    return next((name for signature, name in _SIGNATURES.items() if start.startswith(signature)), None)


def decoded(key: str, column: Column) -> Lazy:
    def decode(frame: Any) -> np.ndarray:
        try:
            image = Image.open(io.BytesIO(bytes(frame)), formats=list(_SIGNATURES.values()))
        except Image.DecompressionBombError as error:
            raise SufficeError(
                f"A frame of {key} declares an absurd size ({error}). Make it again."
            ) from None
        return np.asarray(image.convert("RGB") if image.mode == "P" else image)

    def rows(index: slice) -> np.ndarray:
        with decoding(f"A frame of {key}"):
            return np.stack([decode(frame) for frame in column[index]])

    first = rows(slice(1))
    return Lazy((len(column), *first.shape[1:]), first.dtype, rows)
