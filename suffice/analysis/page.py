"""Reports: each is one self-contained HTML page."""

import base64
import io
from typing import Any

import jinja2
import matplotlib.style
import numpy as np
from matplotlib.figure import Figure

from suffice.analysis import figures, model_figures
from suffice.analysis.audit import figures as audit_figures
from suffice.analysis.audit.tables import Audit
from suffice.analysis.exact import figures as exact_figures
from suffice.analysis.models import Models
from suffice.analysis.statistics import with_interval
from suffice.analysis.verdicts import MARGIN
from suffice.results import number


def render_page(template: str, title: str, **content: Any) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("suffice.analysis"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"image": _image, "number": number, "mean": _mean, "with_interval": with_interval}
    with matplotlib.style.context(["default", figures.STYLE]):
        return environment.get_template(f"{template}.html.jinja").render(
            **content,
            title=title,
            figures=figures,
            exact_figures=exact_figures,
            model_figures=model_figures,
            audit_figures=audit_figures,
            Audit=Audit,
            Models=Models,
            margin=MARGIN,
        )


def _image(figure: Figure) -> str:
    png = io.BytesIO()
    figure.savefig(png, format="png", dpi=180, metadata={"Software": None})
    return "data:image/png;base64," + base64.b64encode(png.getvalue()).decode()


def _mean(values: np.ndarray) -> str:
    return number(values.mean())
