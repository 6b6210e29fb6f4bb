"""CSV, with a row for each step. Only the columns that play a role are parsed."""

import csv
import math
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple, TextIO

import numpy as np

from suffice.data import keys, scratch
from suffice.data.reading import Reading, option
from suffice.data.sources.base import Arrays, Source, Unreadable
from suffice.errors import SufficeError

_DELIMITERS, _TITLE_LINES, _CELLS_AT_ONCE = ",;\t| ", 100, 2**18
_BLANKS = ("", "-", "na", "n/a", "#n/a", "<na>", "nan", "null", "none")
_WORDS = {
    **dict.fromkeys(("true", "yes", "t", "y"), 1.0),
    **dict.fromkeys(("false", "no", "f", "n"), 0.0),
    **dict.fromkeys(_BLANKS, math.nan),
}
_SWAPPED_MARKS = str.maketrans(",.", ".,")
_COMMA_DECIMAL, _THOUSANDS = r"-?\d*,\d+(e[-+]?\d+)?", r"-?[1-9]\d{0,2},\d{3}"

Line = tuple[int, list[str]]


class _Parser(NamedTuple):
    parse: Callable[[str], float | list[float]]
    shape: tuple[int, ...] = ()


def read(path: Path, reading: Reading, files: ExitStack) -> Source:
    file = files.enter_context(path.open(encoding="utf-8-sig", errors="replace", newline=""))
    header, lines = _table(file, reading)
    batches = iter(lambda: list(islice(lines, max(100, _CELLS_AT_ONCE // len(header)))), [])
    first = next(batches, None)
    if first is None:
        raise SufficeError("It is empty below its header.")
    roles = keys.assign([name for name in dict.fromkeys(header) if name], reading)
    used = {*chain(*roles.values()), *keys.successors(roles["labels"], header).values()}
    if repeated := [name for name, count in Counter(header).items() if count > 1 and name in used]:
        raise SufficeError(f"Two columns are named {repeated[0]}. Rename one.")
    samples = {name: cells for name, cells in _by_column(header, first).items() if name in used}
    comma = reading.decimal == "comma" if reading.decimal else _has_decimal_commas(chain(*samples.values()))

    arrays: Arrays = {name: Unreadable("is not read") for name in header if name}
    parsers: dict[str, _Parser] = {}
    for name, cells in samples.items():
        if parser := _parser(cells, comma, name in roles["episode"] + roles["world"]):
            parsers[name] = parser
        else:
            example = next(filter(str.strip, cells))
            arrays[name] = Unreadable(
                f"holds text, such as '{example[:40]}'. Write it as numbers, or give its role other columns "
                f"or none, as with {option('step=none')}"
            )
    values = scratch.spool(_parsed(header, batch, parsers, comma) for batch in chain([first], batches))
    start = 0
    for name, (_, shape) in parsers.items():
        arrays[name] = values[:, start : (start := start + math.prod(shape))].reshape(-1, *shape)
    return Source(path.stem, arrays, typed=False)


def _table(file: TextIO, reading: Reading) -> tuple[list[str], Iterator[Line]]:
    """The header is the line, and the delimiter the one, that names the most roles."""
    head = list(islice(file, _TITLE_LINES))
    candidates = [
        (
            number,
            delimiter,
            [cell.strip() for cell in next(_cells([line.lstrip("# ")], delimiter, number))[1]],
        )
        for number, line in enumerate(head, 1)
        if re.search(r"[^\W\d]{2}|(?<![\d.])[^\W\d]", line)
        for delimiter in _DELIMITERS
        if delimiter in line
    ]

    def named(cells: list[str]) -> int:
        names = [cell for cell in cells if re.search(r"[^\W\d]{2}|^[^\W\d]", cell)]
        return sum(bool(keys.find(role, names, reading)) for role in keys.SPELLINGS)

    best = max(candidates, key=lambda candidate: named(candidate[2]), default=None)
    if best is None or "\0" in head[0]:
        raise SufficeError(
            "It has no header. Save it as UTF-8 CSV, with a line of column names such as "
            "episode,obs_0,obs_1,action,reward."
        )
    number, delimiter, header = best
    return header, _rows(_cells(chain(head[number:], file), delimiter, number + 1), header)


def _cells(lines: Iterable[str], delimiter: str, first: int) -> Iterator[Line]:
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    try:
        for cells in reader:
            yield first + reader.line_num - 1, cells
    except csv.Error as error:
        raise SufficeError(f"Line {first + reader.line_num - 1} is not CSV ({error}). Correct it.") from None


def _rows(lines: Iterable[Line], header: list[str]) -> Iterator[Line]:
    """Without blank lines, comments, and the repeats of the header that joining logs leaves."""
    count = max(index for index, name in enumerate(header, 1) if name)
    for number, cells in lines:
        if not "".join(cells).strip() or cells == header or re.match(r"#(?![A-Z/0]+[!?]|N/A)", cells[0]):
            continue
        if len(cells) < count or "".join(cells[count:]).strip():
            raise SufficeError(
                f"Line {number} has {len(cells)} cells, and the header has {count}. The file is truncated, "
                "or that line is not a step: correct or remove it."
            )
        yield number, cells


def _by_column(header: list[str], batch: list[Line]) -> dict[str, tuple[str, ...]]:
    return dict(zip(header, zip(*(cells for _, cells in batch), strict=False), strict=False))


def _has_decimal_commas(cells: Iterable[str]) -> bool:
    """Not if each comma could separate thousands, as in 1,234."""
    marked = (cell.strip().lower() for cell in cells if "," in cell)
    return any(re.fullmatch(_COMMA_DECIMAL, cell) and not re.fullmatch(_THOUSANDS, cell) for cell in marked)


def _number(cell: str, comma: bool) -> float:
    text = cell.translate(_SWAPPED_MARKS) if comma else cell
    try:
        return float(text)
    except ValueError:
        word = text.strip().lower()
        return _WORDS[word] if word in _WORDS else float(word.replace("\N{MINUS SIGN}", "-"))


def _items(cell: str) -> list[str]:
    """Of a vector as Python and NumPy print one: [1.0, 2.0] or [1. 2.]."""
    return re.sub(r"(np\.\w+|array|tensor)\(|dtype=[\w.]+|[][(),]", " ", cell).split()


def _vector(cell: str, size: int) -> list[float]:
    items = [cell] * size if cell.strip().lower() in _BLANKS else _items(cell)
    if len(items) != size:
        raise ValueError(cell)
    return [_number(item, False) for item in items]


def _parser(cells: Sequence[str], comma: bool, is_name: bool) -> _Parser | None:
    """None for a column of text, unless it names episodes or worlds."""
    filled = list(islice((cell for cell in cells if cell.strip().lower() not in _WORDS), 200))
    if filled and re.match(r"\s*(array|tensor)?[\[(]", filled[0]):
        size = len(_items(filled[0]))
        return _Parser(partial(_vector, size=size), (size,)) if size else None
    numeric = sum(bool(re.fullmatch(r"\W*(\d[\d\W]*(e\W?\d+)?|nan|inf)\s*", cell, re.I)) for cell in filled)
    if 2 * numeric >= len(filled) and not (is_name and any(re.search(r"\d[-:/]", cell) for cell in filled)):
        return _Parser(lambda cell: _number(cell, comma))
    codes: dict[str, float] = {"": math.nan}
    return _Parser(lambda cell: codes.setdefault(cell.strip(), len(codes))) if is_name else None


def _parsed(header: list[str], batch: list[Line], parsers: dict[str, _Parser], comma: bool) -> np.ndarray:
    columns, parts = _by_column(header, batch), [np.empty((len(batch), 0))]
    for name, (parse, shape) in parsers.items():
        values = []
        for row, cell in enumerate(columns[name]):
            try:
                values.append(parse(cell))
            except ValueError:
                wanted = f"a list of {shape[0]} numbers" if shape else "a number"
                hint = option(f"decimal={'point' if comma else 'comma'}")
                raise SufficeError(
                    f"Line {batch[row][0]} has '{cell[:40]}' for {name}, which is not {wanted}. Correct it"
                    + (f", or give {hint} if that is a decimal mark." if (",", ".")[comma] in cell else ".")
                ) from None
        parts.append(np.array(values, float).reshape(len(batch), -1))
    return np.concatenate(parts, 1)
