"""Results that have a page of their own, outside any study."""

import os
from abc import abstractmethod
from pathlib import Path
from typing import Any

from suffice import storage
from suffice.results import Results


class Reported(Results):
    @abstractmethod
    def page(self) -> dict[str, Any]:
        """The arguments of `render_page`."""

    def write_extras(self, folder: Path) -> None:
        """Any other files that belong beside the page."""

    def save(self, path: str | os.PathLike[str], *, force: bool = False) -> None:
        """Write a folder with `report.html` and `results.csv`."""
        # Drawing imports matplotlib, which printing does not need.
        from suffice.analysis.reports.page import render_page

        with storage.new_folder(Path(path), "report", force) as folder:
            storage.write_text(folder / "report.html", render_page(**self.page()))
            storage.write_text(folder / "results.csv", self.to_csv())
            self.write_extras(folder)
            storage.write_manifest(folder, "report", {})
