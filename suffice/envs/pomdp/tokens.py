"""The words of a .pomdp or .pg file, a line at a time."""

import os
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from suffice.errors import SufficeError

NAME = re.compile(r"[^\W\d][\w.-]*")
NUMBER = re.compile(r"(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?")
_TOKEN = re.compile(rf"[:*+-]|(?>{NUMBER.pattern})(?![\w.,])|[^\s:*]+")
_SHOWN, _MOST_DIGITS = 40, 18


class Tokens:
    """A stream with one word of look-ahead. `next` is empty at the end of the file."""

    def __init__(self, lines: Iterable[str], path: Path) -> None:
        self.path, self.next = path, ""
        self.line = self.next_line = 1
        """Of the word last taken, and of the next."""
        self._rest = (
            (number, word)
            for number, line in enumerate(lines, 1)
            for word in _TOKEN.findall(line.partition("#")[0])
        )
        self.take()

    def take(self) -> str:
        word, self.line = self.next, self.next_line
        self.next_line, self.next = next(self._rest, (self.line, ""))
        return word

    def accept(self, word: str) -> bool:
        return self.next == word and bool(self.take())

    def error(self, cause: str, line: int | None = None) -> SufficeError:
        return SufficeError(f"{self.path}, line {line or self.line}: {cause}")

    def unexpected(self, wanted: str) -> SufficeError:
        found = repr(self.next[:_SHOWN]) if self.next else "the end of the file"
        hint = " Save the file as plain UTF-8 text." * ("\ufffd" in self.next or "\0" in self.next)
        return self.error(f"expected {wanted}, but found {found}.{hint}", self.next_line)


def is_whole(word: str) -> bool:
    return word.isascii() and word.isdigit() and len(word) <= _MOST_DIGITS


@contextmanager
def tokens_of(path: str | os.PathLike[str]) -> Iterator[Tokens]:
    try:
        with Path(path).open(encoding="utf-8-sig", errors="replace") as file:
            yield Tokens(file, Path(path))
    except OSError as error:
        raise SufficeError(f"Cannot read {path}: {error.strerror}.") from None
