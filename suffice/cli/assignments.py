"""Reading `--set key=value` and `--read key=value`, as a shell leaves them."""

import re
import tomllib
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from suffice.errors import SufficeError
from suffice.settings import WORDS

_PROSE = ("title", "slurm.")


def parse_settings(texts: Iterable[str] | None) -> dict[str, Any]:
    """A value is TOML, whose quotes and outer brackets may be left out: `envs=catcher,pendulum`."""
    return {
        key: value.strip("\"'") if key == "title" else _value(value, split=not key.startswith(_PROSE))
        for key, value in _assignments(texts, "--set").items()
    }


def parse_reading(texts: Iterable[str] | None) -> dict[str, Any]:
    """Values stay text, since a key may look like a number: `labels=infos/qpos,infos/qvel`."""
    values: dict[str, Any] = {}
    for key, value in _assignments(texts, "--read").items():
        inner = value[1:-1] if value[0] + value[-1] in ("[]", "()") else value
        items = [item.strip(" '\"") for item in _items(inner) if item.strip()]
        values[key] = "none" if items in ([], ["None"]) else items[0] if len(items) == 1 else items
    return values


def _assignments(texts: Iterable[str] | None, option: str) -> dict[str, str]:
    values: dict[str, str] = {}
    for text in (own for each in texts or () for own in _separate(each)):
        key, equals, value = (part.strip() for part in text.partition("="))
        if not (key and equals and value):
            raise SufficeError(f"Cannot read {option} '{text}'. Write key=value.")
        if key in values:
            raise SufficeError(f"{option} {key} repeats. Give it once, with commas between its values.")
        values[key] = value
    return values


def _separate(text: str) -> list[str]:
    """`a=1, b=2` is two. A title or a line of shell may hold anything."""
    if text.lstrip().startswith(_PROSE):
        return [text]
    found: list[str] = []
    for item in _items(text):
        found.append(item if not found or re.match(r"\s*[\w.]+\s*\+?=", item) else f"{found.pop()},{item}")
    return found


def _value(text: str, split: bool = True) -> Any:
    with suppress(ValueError, RecursionError):
        return tomllib.loads(f"value = {text}")["value"]
    if split and len(items := _items(text)) > 1:
        return [_value(item.strip()) for item in items if item.strip()]
    if text.startswith("[") and text.endswith("]") and split:
        return [_value(item.strip()) for item in _items(text[1:-1]) if item.strip()]
    if re.fullmatch(r"-?(\.\d+|\d+\.)", text):
        return float(text)
    return WORDS.get(text.lower(), text)


def _items(text: str) -> list[str]:
    """Split at the commas outside any brackets."""
    items, depth = [""], 0
    for sign in text:
        depth += (sign in "([{") - (sign in ")]}")
        if sign == "," and not depth:
            items.append("")
        else:
            items[-1] += sign
    return items
