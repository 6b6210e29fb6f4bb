"""Which plug-ins a part of a study depends on, and what each of those depends on in turn."""

import ast
import importlib.metadata
import importlib.util
import json
import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cache
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

from suffice import registry
from suffice.studies.fingerprints import Content, Files, digest

_ENTRY_POINT = re.compile(r"[A-Za-z_][\w.]*:[A-Za-z_][\w.]*")
_WEIGHTS = re.compile(r"[^\0]{1,250}\.(pth?|ckpt|safetensors|np[yz]|onnx|pkl|bin|h5|msgpack|keras)")
_HARMLESS = re.compile(r"sys\.path\b|print\(|(\w+\.)*register\w*\(")


class _Plugin(NamedTuple):
    content: Content
    names: set[str]
    """That it registers."""
    text: str
    reaches_all: bool


class Plugins:
    """A part depends on the plug-ins that register a name in its description, and on those that they name.

    One that registers nothing, or that changes other things as it loads, could affect any part. So all
    depend on it.
    """

    def __init__(self, paths: Sequence[Path], inputs: Sequence[Path], files: Files) -> None:
        self.files, self.inputs, self.plugins = files, files.content(inputs), list[_Plugin]()
        homes = [(name, _stem_of(factory)) for name, factory in registry.added()]
        for path in paths:
            sources, content = self._with_imports([path], [])
            names = {name for name, home in homes if home in {file.stem for file in sources}}
            text = "".join(file.read_text(encoding="utf-8", errors="replace") for file in sources)
            self.plugins.append(_Plugin(content, names, text, not names or any(map(_has_effects, sources))))
        traced = {name for plugin in self.plugins for name in plugin.names}
        self.untraced = {name for name, _ in homes} - traced

    @property
    def sources(self) -> list[str]:
        return [file for own in self.plugins for file in own.content.stamps]

    def behind(
        self, description: str, everything: bool = False, packages: Sequence[str] = ()
    ) -> list[Content]:
        """`packages` are those that the part imports by itself, as a Gymnasium world does."""
        used: list[_Plugin] = []
        while more := [
            own
            for own in self.plugins
            if own not in used
            and (everything or own.reaches_all or _mentions(description, own.names | self.untraced))
        ]:
            used += more
            description += "".join(own.text for own in more)
        contents = sorted((own.content for own in used), key=lambda own: own.digest)
        contents += [self.inputs] * bool(self.inputs.stamps and (used or not self.plugins))
        return contents + ([self._with_imports([], list(packages))[1]] if packages else [])

    def _with_imports(self, given: list[Path], modules: list[str]) -> tuple[list[Path], Content]:
        """The user's own modules count by their source, and installed ones by their record of files."""
        sources, records = list(given), []
        seen = {"suffice", "__main__", *sys.stdlib_module_names}
        # The list grows as it is read.
        for name in chain(modules, chain.from_iterable(map(_imports, sources))):
            if name not in seen:
                seen.add(name)
                places = _places(name)
                if record := places and _record(name, places[0]):
                    records.append(record)
                else:
                    sources += [file for place in places for file in _python_in(place) if file not in sources]
        own = self.files.content([*sources, *chain.from_iterable(map(_weights, sources))])
        return sources, Content(digest([own.digest, records]), own.stamps)


def _mentions(text: str, names: Iterable[str]) -> bool:
    return any(name in text or json.dumps(name)[1:-1] in text for name in names)


def _stem_of(factory: Any) -> str:
    return Path(getattr(sys.modules.get(factory.__module__), "__file__", None) or "").stem


def _parsed(file: Path) -> ast.Module:
    """A file that is not valid Python imports nothing."""
    with suppress(SyntaxError, ValueError):
        return ast.parse(file.read_bytes())
    return ast.parse("")


def _imports(file: Path) -> Iterator[str]:
    """The packages that it names anywhere: in statements, to `import_module`, or as "module:Class"."""
    for node in ast.walk(_parsed(file)):
        match node:
            case ast.Import(names=aliases):
                names = [own.name for own in aliases]
            case ast.ImportFrom(module=str(name), level=0):
                names = [name]
            case ast.Call(func=function, args=[ast.Constant(str(name)), *_]) if "import" in ast.unparse(
                function
            ):
                names = [name]
            case ast.Constant(str(name)) if _ENTRY_POINT.fullmatch(name):
                names = [name]
            case _:
                continue
        yield from filter(str.isidentifier, (re.split(r"[.:]", own)[0] for own in names))


def _weights(file: Path) -> list[Path]:
    """The files of weights that it names, from its own folder or from the current one."""
    texts = (own.value for own in ast.walk(_parsed(file)) if isinstance(own, ast.Constant))
    names = [own for own in texts if isinstance(own, str) and _WEIGHTS.fullmatch(own)]
    paths = ((start / name).resolve() for name in names for start in (file.parent, Path.cwd()))
    return [path for path in dict.fromkeys(paths) if path.is_file()]


def _has_effects(file: Path) -> bool:
    """Whether loading it calls or sets something outside, as `jax.config.update` and a patch do."""
    nodes: list[ast.AST] = list(_parsed(file).body)
    for node in nodes:
        match node:
            case ast.FunctionDef() | ast.ClassDef() | ast.If(test=ast.Compare(left=ast.Name("__name__"))):
                pass
            case ast.Expr(ast.Call()) | ast.Attribute(ctx=ast.Store()) | ast.Subscript(ctx=ast.Store()):
                if not _HARMLESS.match(ast.unparse(node)):
                    return True
            case _:
                nodes += ast.iter_child_nodes(node)
    return False


def _places(name: str) -> list[Path]:
    with suppress(ValueError):
        if spec := importlib.util.find_spec(name):
            return list(map(Path, spec.submodule_search_locations or filter(None, [spec.origin])))
    return []


def _python_in(place: Path) -> list[Path]:
    return sorted(place.rglob("*.py")) if place.is_dir() else [place] * place.is_file()


def _record(name: str, place: Path) -> str:
    """The hashes that the installer wrote, which change even where a version number does not."""
    if not {"site-packages", "dist-packages"} & set(place.parts):
        return ""
    owners = list(importlib.metadata.distributions(name=name)) or list(
        map(importlib.metadata.distribution, _owners().get(name, ()))
    )
    lines = sorted(line for own in owners for line in (own.read_text("RECORD") or own.version).splitlines())
    return digest([line for line in lines if not line.startswith("..") and ".pyc," not in line]) * bool(lines)


_owners = cache(importlib.metadata.packages_distributions)
