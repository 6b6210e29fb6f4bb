"""Typed, frozen, hashable settings, and their spelling as text: `inverse(k=3)`."""

import ast
import re
from typing import Any, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, ValidationError

from suffice.errors import SufficeError, unknown

WORDS = {"true": True, "false": False, "none": None}
_NUMBER = r"-?\d*\.?\d+(?:[eE][-+]?\d+)?"


def listed(given: Any) -> list[Any]:
    return list(given) if isinstance(given, list | tuple) else [given]


Listed = BeforeValidator(listed)
"""Annotation for a list, where one item stands for a list of one."""


class Settings(BaseModel):
    """Base of every record of settings. Unknown keys and bad values raise `SufficeError`."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)

    def __init__(self, /, **values: Any) -> None:
        cls = type(self)
        for key in values:
            if key not in cls.model_fields:
                raise unknown(f"{cls.__name__} setting", key, cls.model_fields)
        try:
            super().__init__(**values)
        except ValidationError as error:
            first = error.errors()[0]
            key = ".".join(map(str, first["loc"]))
            wanted = first["msg"].replace("a valid tuple", "a list, in square brackets")
            given = "" if first["type"] == "missing" else f" (got {first['input']!r})"
            raise SufficeError(f"Bad {cls.__name__} setting '{key}': {wanted}{given}.") from None

    def changed(self, /, **values: Any) -> Self:
        """A copy with these settings replaced, and checked."""
        return type(self)(**{name: getattr(self, name) for name in self.model_fields_set} | values)

    def only[Base: Settings](self, base: type[Base]) -> Base:
        """The settings that a base class has, as one of those."""
        return base(**{name: getattr(self, name) for name in base.model_fields})


def parse_call(text: str) -> tuple[str, dict[str, Any]]:
    """Split `name` or `name(key=value, ...)` into the name and its settings. Nothing is evaluated."""
    match = re.fullmatch(r"\s*([^()]*?)\s*(?:\((.*)\))?\s*", text, re.DOTALL)
    if not match:
        raise SufficeError(f"Cannot read '{text}'. Write name or name(key=value, ...).")
    return match[1], parse_assignments(match[2] or "")


def parse_sum(text: str) -> list[tuple[float, str]]:
    """Split `forward + 0.5*inverse(k=3)` into weights and calls."""
    terms = []
    for term in re.split(r"(?<!\d[eE])\+(?![^()]*\))", text):
        weight = re.match(rf"\s*({_NUMBER})\s*\*", term)
        call = term[weight.end() :] if weight else term
        if not call.strip():
            raise SufficeError(
                f"Cannot read the objective '{text}'. Write it like forward + 0.5*inverse(k=3)."
            )
        terms.append((float(weight[1]) if weight else 1.0, call))
    return terms


def parse_assignments(text: str) -> dict[str, Any]:
    """Read `key=value, ...`. Values are Python literals, bare words, or calls like `mlp(hidden=[64])`."""
    try:
        call = ast.parse(f"_({text})", mode="eval").body
        if isinstance(call, ast.Call) and not call.args and all(item.arg for item in call.keywords):
            values = {str(item.arg): _value(item.value) for item in call.keywords}
            if len(values) < len(call.keywords):
                raise SufficeError(f"A setting repeats in '{text}'. Give each one once.")
            return values
    except SyntaxError, ValueError, TypeError, RecursionError, MemoryError:
        pass
    raise SufficeError(
        f"Cannot read the settings '{text}'. Write key=value, as in a=1, b=[2, 3], c={{d: false}}."
    )


def _value(node: Any) -> Any:
    if isinstance(node, ast.Name):
        return WORDS.get(node.id, node.id)
    if isinstance(node, ast.Call):
        return ast.unparse(node)
    if isinstance(node, ast.List):
        return list(map(_value, node.elts))
    if isinstance(node, ast.Dict):
        return {_value(key): _value(own) for key, own in zip(node.keys, node.values, strict=True)}
    return ast.literal_eval(node)
