import re
import runpy
from pathlib import Path

import pytest


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("own_data", r"cart .* kept\n.*weather .* kept"),
        ("own_world", r"angle .* kept(?s:.*)sac on forward: return"),
        ("own_objective", r"Probes of inverse \+ 0.5\*slow\(k=3\)(?s:.*)cos_angle .* kept"),
        pytest.param(
            "own_encoder", r"paddle_x .* kept(?s:.*)return lost(?s:.*)sac on encoder", marks=pytest.mark.slow
        ),
    ],
)
def test_example(name, expected, capsys):
    if name == "own_encoder":
        pytest.importorskip("torch")
    runpy.run_path(str(Path(__file__).parents[1] / "examples" / f"{name}.py"), run_name="__main__")
    assert re.search(expected, capsys.readouterr().out)
