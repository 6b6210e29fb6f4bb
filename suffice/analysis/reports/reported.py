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
        """Write a folder with `report.html`, its figures and tables, and `results.csv`."""
        # Drawing imports matplotlib, which printing does not need.
        from suffice.analysis.reports.page import render_page
        from suffice.analysis.reports.paper import Paper

        with storage.new_folder(Path(path), "report", force) as folder:
            page, files = self.page(), dict[str, bytes]()
            storage.write_text(folder / "report.html", render_page(**page, paper=Paper(files, page["title"])))
            storage.write_files(folder, files)
            storage.write_text(folder / "results.csv", self.to_csv())
            self.write_extras(folder)
            storage.write_manifest(folder, "report", {})
