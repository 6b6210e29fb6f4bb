"""The report: one self-contained HTML page."""

import base64
import io
from collections.abc import Mapping, Sequence
from typing import Any

import jinja2
import matplotlib.style
import numpy as np
from matplotlib.figure import Figure

from suffice.analysis import figures, model_figures
from suffice.analysis.comparison import Comparison
from suffice.analysis.models import Models
from suffice.analysis.regrets import Regrets
from suffice.analysis.statistics import with_interval
from suffice.analysis.verdicts import MARGIN
from suffice.results import number


def render_page(
    study: Mapping[str, Any],
    versions: Mapping[str, str],
    comparisons: Sequence[Comparison | Regrets],
    exhibits: Mapping[str, figures.Exhibits],
    failures: Mapping[str, str],
) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("suffice.analysis"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"image": _image, "number": number, "mean": _mean, "with_interval": with_interval}
    with matplotlib.style.context(["default", figures.STYLE]):
        return environment.get_template("report.html.jinja").render(
            study=study,
            versions=versions,
            comparisons=comparisons,
            exhibits=exhibits,
            failures=failures,
            figures=figures,
            model_figures=model_figures,
            Models=Models,
            margin=MARGIN,
        )


def _image(figure: Figure) -> str:
    png = io.BytesIO()
    figure.savefig(png, format="png", dpi=180, metadata={"Software": None})
    return "data:image/png;base64," + base64.b64encode(png.getvalue()).decode()


def _mean(values: np.ndarray) -> str:
    return number(values.mean())
