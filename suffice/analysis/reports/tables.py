"""A table of text, and its forms for a paper. Whatever a cell holds stays text."""

import re
import unicodedata
from collections.abc import Sequence
from typing import NamedTuple

from suffice.results import text_table

_LATEX = {
    **{sign: f"\\{sign}" for sign in "&%$#_{}"},
    **{sign: f"{{{sign}}}" for sign in "[]*!?"},  # They would join the line break or the sign beside them.
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "'": r"\textquotesingle{}",
    "`": r"\textasciigrave{}",
    '"': r"\texttt{\char34}",
    "±": r"$\pm$",
    "²": "$^2$",
    "≤": r"$\leq$",
}
_ACCENTS = dict(
    zip(
        "\u0300\u0301\u0302\u0303\u0304\u0306\u0307\u0308\u030a\u030b\u030c\u0327",
        "`'^~=u.\"rHvc",
        strict=True,
    )
)
_FIGURE = re.compile(r"[-\d.,%± ]*")
_RULES = "".join(rf"\providecommand{{\{name}rule}}{{\hline}}" for name in ("top", "mid", "bottom"))


class Table(NamedTuple):
    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    note: str = ""

    @property
    def text(self) -> str:
        return text_table(self.header, self.rows)


def latex(table: Table) -> str:
    """It needs no package. With booktabs it takes its rules from there, and with graphicx it fits a line."""
    header, *rows = (" & ".join(map(_latex, row)) + r" \\" for row in (table.header, *table.rows))
    width = len(table.header)
    sides = "".join(
        "r" if all(_FIGURE.fullmatch(row[at]) for row in table.rows) else "l" for at in range(width)
    )
    return "\n".join(
        [
            f"% {_latex(table.title)}",
            _RULES + "%",
            rf"\sbox8{{\begin{{tabular}}{{{sides}}}",
            *(r"\toprule", header, r"\midrule", *rows, r"\bottomrule"),
            rf"\multicolumn{{{width}}}{{l}}{{\footnotesize {_latex(table.note)}}}",
            r"\end{tabular}}%",
            r"\ifdim\wd8>\linewidth\ifdefined\resizebox\sbox8{\resizebox{\linewidth}{!}{\usebox8}}\fi\fi",
            "\\noindent\\usebox8\n",
        ]
    )


def markdown(table: Table) -> str:
    header, *rows = (f"| {' | '.join(map(_markdown, row))} |" for row in (table.header, *table.rows))
    rule = "|" + "---|" * len(table.header)
    return "\n".join(
        [f"### {_markdown(table.title)}", "", header, rule, *rows, "", _markdown(table.note), ""]
    )


def _latex(text: str) -> str:
    escaped = re.sub(r"[^A-Za-z0-9 .,:;()/=+@-]", lambda found: _latex_sign(found[0]), " ".join(text.split()))
    return re.sub(r"(?<![^ (])-(?=\d)", "$-$", re.sub(r"-(?=-)", "-{}", escaped))


def _latex_sign(sign: str) -> str:
    """One that LaTeX's own fonts lack is written as its code point."""
    base, *marks = list(unicodedata.normalize("NFD", sign))
    if base.isascii() and base.isalpha() and len(marks) == 1 and marks[0] in _ACCENTS:
        return f"\\{_ACCENTS[marks[0]]}{{{base}}}"
    if "\u03b1" <= sign <= "\u03c9" and sign not in "\u03bf\u03c2":
        return f"$\\{unicodedata.name(sign).split()[-1].lower().replace('lamda', 'lambda')}$"
    return _LATEX.get(sign, f"U+{ord(sign):04X}")


def _markdown(text: str) -> str:
    escaped = re.sub(r"[\\`*_\[\]|~$#@]", r"\\\g<0>", " ".join(text.split()))
    return escaped.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
