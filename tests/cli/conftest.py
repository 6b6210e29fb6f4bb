import json
import shlex
import sys

import pytest

from suffice.cli.main import main


@pytest.fixture
def run(monkeypatch, capsys, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("suffice.cli.main.unwind_at_signals", lambda: None)

    def run(line, status=0):
        monkeypatch.setattr(sys, "argv", ["suffice", *shlex.split(line)])
        with pytest.raises(SystemExit) as exit_:
            main()
        output = capsys.readouterr()
        assert exit_.value.code == status, output.err
        if status:
            assert output.out == ""
            return output.err
        return json.loads(output.out) if "--json" in line else output.out

    return run
