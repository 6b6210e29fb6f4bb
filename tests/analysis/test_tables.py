import shutil
import subprocess

import pytest

from suffice.analysis.reports.paper import Paper
from suffice.analysis.reports.tables import Table, latex, markdown

NAMES = [
    r"\input{/nowhere}",
    "a_b & 50% #1 $x$ ~^",
    "[k] *",
    "<script>|'\"`",
    "--x -1",
    "naïve λ ß 表 🙂",
    "a\n\nb",
]


def test_latex_is_escaped():
    text = latex(Table("t\n\\oops", ["a_b", "R²"], [["[x]", "-0.30 ± 0.10"], ["50% <b>", "x-1"]], "n = 3"))
    assert text.startswith("% t \\textbackslash{}oops\n")
    assert "a\\_b & R$^2$ \\\\\n\\midrule\n{[}x{]} & $-$0.30 $\\pm$ 0.10 \\\\\n" in text
    assert "50\\% \\textless{}b\\textgreater{} & x-1 \\\\" in text


def test_markdown_is_escaped():
    text = markdown(Table("t", ["a|b"], [["<i>_x_ [y](z)\n`&"]]))
    assert "| a\\|b |\n|---|\n| &lt;i&gt;\\_x\\_ \\[y\\](z) \\`&amp; |\n" in text


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="pdflatex is not installed")
def test_the_latex_compiles_with_no_package(tmp_path):
    every = "".join(map(chr, [*range(1, 0x250), *range(0x391, 0x3D0)]))
    rows = [[name, name] for name in (*NAMES, *(every[at : at + 20] for at in range(0, len(every), 20)))]
    (tmp_path / "table.tex").write_text(latex(Table(NAMES[-1], NAMES[:2], rows, NAMES[1])), encoding="ascii")
    (tmp_path / "paper.tex").write_text(r"\documentclass{article}\begin{document}\input{table}\end{document}")
    command = ["pdflatex", "-halt-on-error", "-interaction=nonstopmode", "paper"]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, errors="replace")
    assert result.returncode == 0, result.stdout


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="pdflatex is not installed")
def test_a_wide_table_fits_the_line(tmp_path):
    (tmp_path / "table.tex").write_text(latex(Table("t", ["a long title"] * 12, [["-1.00"] * 12])))
    paper = r"\documentclass{article}\usepackage{graphicx}\begin{document}\input{table}\end{document}"
    (tmp_path / "paper.tex").write_text(paper)
    said = subprocess.check_output(["pdflatex", "-halt-on-error", "paper"], cwd=tmp_path, text=True)
    assert "Overfull" not in said


def test_tables_whose_names_differ_only_in_signs_get_their_own_files():
    paper = Paper({})
    for title in ("../a/b", "A_b"):
        paper.section(title, 3)
        paper.table(Table("summary", ["x"], [["1 ± 2"]]))
    assert [name for name in paper.files if name.endswith(".md")] == [
        "tables/a-b_summary.md",
        "tables/a-b_summary_2.md",
    ]
    assert b"n = 3 seeds" in paper.files["tables/a-b_summary.tex"]
