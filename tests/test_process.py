import os
import subprocess
import sys

import jax
import pytest

import suffice
from suffice import process

SCRIPT = """
import jax, suffice
suffice.speed_up()
jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
events = []
jax.monitoring.register_event_listener(events.append)
print(jax.jit(lambda x: 6 * x)(7), any(event.endswith("cache_hits") for event in events))
"""


@pytest.fixture
def run(tmp_path):
    def run(**changes):
        """The answer, whether its code was loaded, and anything on standard error."""
        inherited = {name: own for name, own in os.environ.items() if name != "JAX_COMPILATION_CACHE_DIR"}
        environment = inherited | {"XDG_CACHE_HOME": str(tmp_path)} | changes
        done = subprocess.run([sys.executable, "-c", SCRIPT], env=environment, capture_output=True, text=True)
        return done.stdout + done.stderr

    return run


def test_compiled_code_is_kept_for_a_month_and_for_one_count_of_threads(run, tmp_path):
    assert [run(), run()] == ["42 False\n", "42 True\n"]
    # As a worker inherits it from a command with another count.
    assert run(PJRT_NPROC="2", JAX_COMPILATION_CACHE_DIR=str(tmp_path / "suffice/1-threads")) == "42 False\n"
    for entry in tmp_path.glob("suffice/*/*"):
        os.utime(entry, (0, 0))
    assert run() == "42 False\n"


def test_a_torn_or_unusable_cache_only_costs_time(run, tmp_path):
    run()
    [entry] = tmp_path.glob("suffice/*/*")
    entry.write_bytes(entry.read_bytes()[:50])
    assert run() == run(XDG_CACHE_HOME=str(entry)) == "42 False\n"


def test_the_users_own_folder_or_none_is_respected(run, tmp_path):
    assert (
        run(JAX_COMPILATION_CACHE_DIR="")
        == run(JAX_COMPILATION_CACHE_DIR=str(tmp_path / "mine"))
        == "42 False\n"
    )
    assert [own.name for own in tmp_path.iterdir()] == ["mine"]


@pytest.mark.skipif(sys.platform != "linux", reason="The limit on memory maps is Linux's")
def test_a_script_that_compiles_too_much_drops_its_code_before_the_next_training(pendulum_data, monkeypatch):
    traces = []
    traced = jax.jit(lambda x: traces.append(x) or x)
    for limit, count in ((10**9, 1), (0, 2)):
        traced(1)
        monkeypatch.setattr(process, "_MOST_MAPS", limit)
        suffice.train("state", pendulum_data, steps=1, network="flat")
        traced(1)
        assert len(traces) == count


def test_ctrl_c_during_a_garbage_collection_is_not_lost():
    script = """
import gc, signal, time
from suffice.process import unwind_at_signals
signal.signal(signal.SIGINT, signal.default_int_handler)
unwind_at_signals()
gc.callbacks.append(lambda *_: (gc.callbacks.clear(), signal.raise_signal(signal.SIGINT)))
try:
    gc.collect()
    time.sleep(20)
except KeyboardInterrupt:
    print("stopped")
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (done.stdout, done.stderr) == ("stopped\n", "")


@pytest.mark.parametrize(
    ("given", "wanted"),
    [
        ("", "--xla_gpu_deterministic_ops=true"),
        ("--xla_dump_to=here", "--xla_gpu_deterministic_ops=true --xla_dump_to=here"),
        ("--xla_gpu_deterministic_ops=false", "--xla_gpu_deterministic_ops=false"),
    ],
)
def test_repeating_exactly_keeps_the_users_flags(given, wanted, monkeypatch):
    monkeypatch.setenv("XLA_FLAGS", given)
    process.repeat_exactly()
    assert os.environ["XLA_FLAGS"] == wanted
