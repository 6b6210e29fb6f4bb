"""Reading `--set key=value`, as a shell leaves it."""

import re
import tomllib
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from suffice.errors import SufficeError

_WORDS = {"true": True, "false": False, "none": None}


def parse_overrides(texts: Iterable[str]) -> dict[str, Any]:
    """A value is TOML, whose quotes and outer brackets may be left out: `envs=catcher,pendulum`."""
    values = {}
    for text in texts:
        key, equals, value = (part.strip() for part in text.partition("="))
        if not (key and equals and value):
            raise SufficeError(f"Cannot read --set '{text}'. Write key=value, such as training.steps=500.")
        if key in values:
            raise SufficeError(f"--set {key} repeats. To sweep it, give it once: {key}=[a, b].")
        values[key] = (
            value.strip("\"'") if key == "title" else _value(value, split=not key.startswith("slurm."))
        )
    return values


def _value(text: str, split: bool = True) -> Any:
    with suppress(ValueError, RecursionError):
        return tomllib.loads(f"value = {text}")["value"]
    if split and len(items := _items(text)) > 1:
        return [_value(item) for item in items if item]
    if text.startswith("[") and text.endswith("]") and split:
        return [_value(item) for item in _items(text[1:-1]) if item]
    if re.fullmatch(r"-?(\.\d+|\d+\.)", text):
        return float(text)
    return _WORDS.get(text.lower(), text)


def _items(text: str) -> list[str]:
    """Split at the commas outside any brackets."""
    items, depth = [""], 0
    for sign in text:
        depth += (sign in "([{") - (sign in ")]}")
        if sign == "," and not depth:
            items.append("")
        else:
            items[-1] += sign
    return [item.strip() for item in items]
