"""Reports: each is one self-contained HTML page."""

from typing import Any

import jinja2
import matplotlib.style

from suffice.analysis.audit import figures as audit_figures
from suffice.analysis.audit.tables import Audit
from suffice.analysis.exact import figures as exact_figures
from suffice.analysis.planning import figures as planning_figures
from suffice.analysis.probes.verdicts import MARGIN
from suffice.analysis.reports import drawing, figures, sweep_figures
from suffice.analysis.reports.paper import Paper
from suffice.analysis.reports.summary import Summary
from suffice.analysis.state_space import figures as model_figures
from suffice.analysis.state_space.models import Models


def render_page(template: str, title: str, paper: Paper | None = None, **content: Any) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("suffice.analysis.reports"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        extensions=["jinja2.ext.do"],
    )
    environment.globals |= {"paper": paper or Paper(), "colour": drawing.colour}
    with matplotlib.style.context(["default", drawing.STYLE]):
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
