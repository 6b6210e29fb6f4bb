"""Which lists in a study are sweeps, and how a setting reaches the parts that have it."""

import inspect
from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import product
from typing import Any, get_args, get_origin

from suffice import registry
from suffice.analysis.exact.search import Search
from suffice.envs.lookup import is_file
from suffice.errors import SufficeError, unknown
from suffice.rl.controllers.ascent import METHODS, Ascent
from suffice.settings import Settings, parse_call, parse_sum
from suffice.studies.procedure import Procedure

Depths = dict[str, int]
"""For each setting, how deeply lists nest in one value of it: 1 for `hidden`, and 0 for `steps`."""


class Calls:
    """Parts of one kind, as a study spells them, which a table such as `[objective]` changes."""

    def __init__(self, kind: str, texts: Collection[str]) -> None:
        self.kind, self.texts = kind, texts
        self._depths: dict[str, Depths] = {}

    @property
    def depths(self) -> Depths:
        return {
            key: depth
            for text in self.texts
            for _, name, _ in self._terms(text)
            for key, depth in self._of(name).items()
        }

    def spelled(self, text: str, table: Mapping[str, Any]) -> str:
        """With the table's settings written into each term that has them. A term's own stay."""
        terms = self._terms(text) if table else []
        added = [{key: table[key] for key in table if key in self._of(name)} for _, name, _ in terms]
        if not any(added):
            return text
        return " + ".join(
            f"{weight!r}*" * (weight != 1)
            + registry.call(name, {key: repr(value) for key, value in (more | own).items()})
            for (weight, name, own), more in zip(terms, added, strict=True)
        )

    def require_reached(self, key: str, address: str, varies: bool) -> None:
        """A value in a part's own brackets wins. That must not void a setting, or falsify its label."""
        terms = [
            (text, key in own)
            for text in self.texts
            for _, name, own in self._terms(text)
            if key in self._of(name)
        ]
        fixed = [text for text, has in terms if has]
        if fixed and (varies or len(fixed) == len(terms)):
            raise SufficeError(
                f"{address} is given, but {fixed[0]} fixes it. Remove {key} from one of the two."
            )

    def _terms(self, text: str) -> list[tuple[float, str, dict[str, Any]]]:
        if is_file(text):
            return []
        terms = parse_sum(text) if self.kind.endswith("objective") else [(1.0, text)]
        return [(weight, *parse_call(call)) for weight, call in terms]

    def _of(self, name: str) -> Depths:
        if name not in self._depths:
            self._depths[name] = _settings_of(self.kind, name)
        return self._depths[name]


def swept(table: Mapping[str, Any], calls: Mapping[str, Calls]) -> dict[str, list[Any]]:
    """The lists of values by address, such as {"training.batch": [32, 64]}."""
    lists = {}
    for address, value, depth in _leaves(table, calls):
        (part, _, key), varies = address.partition("."), _depth_of_value(value) > depth
        if part in calls:
            calls[part].require_reached(key, address, varies)
        if varies:
            if not value or len(set(map(_spelling, value))) < len(value):
                raise SufficeError(f"The sweep {address} = {value} needs at least one value, and each once.")
            lists[address] = value
    return lists


def points(lists: Mapping[str, Sequence[Any]]) -> Iterator[dict[str, Any]]:
    return (dict(zip(lists, values, strict=True)) for values in product(*lists.values()))


def with_values(table: Mapping[str, Any], values: Mapping[str, Any]) -> dict[str, Any]:
    """A copy with these addresses set."""
    changed = dict(table)
    for address, value in values.items():
        key, dot, rest = address.partition(".")
        if dot and not isinstance(changed.get(key, {}), dict):
            raise SufficeError(f"Cannot set {address}: {key} is one value, not a table of settings.")
        changed[key] = with_values(changed.get(key, {}), {rest: value}) if dot else value
    return changed


def _leaves(table: Mapping[str, Any], calls: Mapping[str, Calls]) -> Iterator[tuple[str, Any, int]]:
    for part, own in table.items():
        field = Procedure.model_fields[part]
        if part not in calls and not isinstance(field.default, Settings):
            yield part, own, _depth(field.annotation)
            continue
        if not isinstance(own, dict):
            plural = {"env": "envs", "objective": "representations", "agent": "agents"}.get(part)
            raise SufficeError(
                f"[{part}] is a table of settings." + f" Name them in {plural}." * bool(plural)
            )
        depths = {} if not own else calls[part].depths if part in calls else _fields(type(field.default))
        for key, value in own.items():
            if key not in depths:
                raise unknown(f"[{part}] setting", key, depths)
            yield f"{part}.{key}", value, depths[key]


def _settings_of(kind: str, name: str) -> Depths:
    if kind == "method":
        return _fields(Ascent) | _fields(METHODS[name]) if name in METHODS else {}
    if name not in registry.names(kind):
        if kind != "env":
            return {}
        return _fields(Search if name == "search" else registry.factory("env", "gymnasium"))
    maker = registry.factory(kind, name)
    if isinstance(maker, type) and issubclass(maker, Settings):
        return _fields(maker)
    depths: Depths = {}
    for own in list(inspect.signature(maker).parameters.values())[kind == "exact-objective" :]:
        if own.kind != own.VAR_KEYWORD:
            depths[own.name] = max(_depth(own.annotation), _depth_of_value(own.default))
        elif inspect.Parameter.empty not in _defaults(maker):
            depths |= _fields(type(maker()))
    return depths


def _defaults(maker: Any) -> list[Any]:
    return [
        own.default for own in inspect.signature(maker).parameters.values() if own.kind != own.VAR_KEYWORD
    ]


def _fields(record: Any) -> Depths:
    return {name: _depth(field.annotation) for name, field in getattr(record, "model_fields", {}).items()}


def _depth(annotation: Any) -> int:
    inner = max(map(_depth, get_args(annotation)), default=0)
    return inner + ((get_origin(annotation) or annotation) in (tuple, list, Sequence))


def _depth_of_value(value: Any) -> int:
    return 1 + max(map(_depth_of_value, value), default=0) if isinstance(value, list | tuple) else 0


def _spelling(value: Any) -> Any:
    """1 and 1.0 are one value."""
    return value if isinstance(value, int | float) else repr(value)
