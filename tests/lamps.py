"""A small study, whose names would do harm if they were ever more than text."""

import sys
from pathlib import Path

COMMAND = str(Path(sys.executable).with_name("suffice"))
NASTY = "=<script>$x_1$ 5%/'\"`touch pwned`"
PLUGIN = f"""
import os, signal, sys
sys.path.insert(0, {str(Path(__file__).parent)!r})
import suffice, worlds

@suffice.register("env", {NASTY!r})
class Lamp(worlds.Lamp):
    pass

@suffice.register("objective", "crash")
class Crash(suffice.objectives.State):
    def loss(self, *arguments):
        os._exit(7)

@suffice.register("objective", "warned")
class Warned(suffice.objectives.State):
    def loss(self, *arguments):
        if "SLURM_RESTART_COUNT" not in os.environ:
            signal.raise_signal(signal.SIGUSR2)  # As Slurm warns of a time limit.
            os._exit(7)
        return super().loss(*arguments)

@suffice.register("objective", "diverge")
class Diverge(suffice.objectives.State):
    def loss(self, *arguments):
        return super().loss(*arguments)[0] / 0, {{}}

@suffice.register("objective", "fill")
class Fill(suffice.objectives.State):
    def loss(self, *arguments):
        with open("/dev/full", "w") as file:
            file.write("more")
"""
STUDY = f"""
title = '''{NASTY}'''
envs = ['''{NASTY}''']
representations = ["state", "truth"]
seeds = [0, 1]
plugins = ["mine.py"]
episodes = 100
data.steps = 300
training.steps = 20
training.network = "dense"
agent.steps = 4000
audit = ["values", "aliasing"]
"""


def write_study(folder):
    (folder / "mine.py").write_text(PLUGIN)
    # As Notepad saves it.
    (folder / "lamp.toml").write_text(STUDY, encoding="utf-8-sig", newline="\r\n")
    return folder / "lamp.toml"
