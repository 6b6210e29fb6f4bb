"""Reports: each is one self-contained HTML page."""

from typing import Any

import jinja2
import matplotlib.style

from suffice.analysis import figures, model_figures, planning_figures, sweep_figures
from suffice.analysis.audit import figures as audit_figures
from suffice.analysis.audit.tables import Audit
from suffice.analysis.exact import figures as exact_figures
from suffice.analysis.models import Models
from suffice.analysis.paper import Paper
from suffice.analysis.summary import Summary
from suffice.analysis.verdicts import MARGIN


def render_page(template: str, title: str, paper: Paper | None = None, **content: Any) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("suffice.analysis"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        extensions=["jinja2.ext.do"],
    )
    environment.globals["paper"] = paper or Paper()
    with matplotlib.style.context(["default", figures.STYLE]):
        return environment.get_template(f"{template}.html.jinja").render(
            **content,
            title=title,
            figures=figures,
            exact_figures=exact_figures,
            model_figures=model_figures,
            audit_figures=audit_figures,
            planning_figures=planning_figures,
            sweep_figures=sweep_figures,
            Summary=Summary,
            Audit=Audit,
            Models=Models,
            margin=MARGIN,
        )
