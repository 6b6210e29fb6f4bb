"""What a page shows, kept as files for a paper: figures as PDF and SVG, tables as LaTeX and Markdown."""

import base64
import io
from collections import Counter
from dataclasses import dataclass, field
from itertools import compress
from typing import Any

from matplotlib.figure import Figure

from suffice.analysis.reports.tables import Table, latex, markdown
from suffice.storage import slug

_UNDATED: dict[str, dict[str, Any]] = {
    "png": {"Software": None},
    "pdf": {"CreationDate": None},
    "svg": {"Date": None},
}


@dataclass
class Paper:
    """The templates call it as they go, so the files are those of the page."""

    files: dict[str, bytes] | None = None
    """By their paths in the report's folder. None keeps nothing."""
    title: str = ""
    seeds: int | None = None
    taken: Counter[str] = field(default_factory=Counter)

    def section(self, title: str, seeds: int | None = None) -> None:
        self.title, self.seeds = title, seeds

    def figure(self, figure: Figure, name: str) -> str:
        """The picture as a data address, for the page."""
        png = _saved(figure, "png")
        if self.files is not None:
            figure.set_layout_engine(None)  # The first save has laid it out.
            path = self._path("figures", name)
            self.files |= {f"{path}.{kind}": _saved(figure, kind) for kind in ("pdf", "svg")}
        return "data:image/png;base64," + base64.b64encode(png).decode()

    def table(self, own: Table) -> None:
        if self.files is not None:
            note = f"n = {self.seeds} seed{'s' * (self.seeds != 1)}." if self.seeds else ""
            note += " ± is the 95% interval over seeds." * any(
                "±" in cell for row in own.rows for cell in row
            )
            # A cell for every seed would not fit a page. They are all in results.csv.
            kept = [name != "by seed" for name in own.header]
            header, *rows = (list(compress(row, kept)) for row in (own.header, *own.rows))
            table, path = (
                Table(f"{self.title}: {own.title}", header, rows, note),
                self._path("tables", own.title),
            )
            self.files |= {f"{path}.tex": latex(table).encode(), f"{path}.md": markdown(table).encode()}

    def _path(self, folder: str, name: str) -> str:
        """Names that differ only in their signs or their case get a number."""
        path = f"{folder}/{slug(self.title, 150)}_{slug(name)}".lower()
        self.taken[path] += 1
        return path if self.taken[path] == 1 else f"{path}_{self.taken[path]}"


def _saved(figure: Figure, kind: str) -> bytes:
    file = io.BytesIO()
    figure.savefig(file, format=kind, dpi=180, metadata=_UNDATED[kind])
    return file.getvalue()
