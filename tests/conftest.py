import os
from pathlib import Path

import pytest

# Set before JAX loads, and inherited by the commands and workers that tests start.
os.environ["JAX_NUMPY_RANK_PROMOTION"] = "raise"
os.environ["SDL_VIDEODRIVER"] = "dummy"
# Compiling is most of the tests' time, and this halves it.
os.environ["XLA_FLAGS"] = "--xla_backend_optimization_level=1 --xla_gpu_deterministic_ops=true"
# Many tests, and the workers that they start, compile the same code.
os.environ["JAX_COMPILATION_CACHE_DIR"] = str(Path(__file__).parents[1] / ".jax_cache/1-threads")
os.environ["JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS"] = "0.1"
os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
os.environ["PJRT_NPROC"] = os.environ["OMP_NUM_THREADS"] = "1"


@pytest.fixture(scope="module", autouse=True)
def own_registry():
    from suffice import registry

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(registry, "_entries", {kind: dict(own) for kind, own in registry._entries.items()})
        yield


@pytest.fixture(scope="module", autouse=True)
def room_for_compiled_code():
    from suffice.process import make_room_to_compile

    make_room_to_compile()


@pytest.fixture(scope="session")
def reference():
    if not os.environ.get("SUFFICE_REFERENCE_DATA"):
        pytest.skip("SUFFICE_REFERENCE_DATA is not set")
    return Path(os.environ["SUFFICE_REFERENCE_DATA"])


@pytest.fixture(scope="session")
def catcher_data():
    import suffice

    return suffice.collect("catcher-grip", 1500)


@pytest.fixture(scope="session")
def pendulum_data():
    import suffice

    return suffice.collect("pendulum", 6000)


@pytest.fixture(scope="session")
def catcher_encoder(catcher_data):
    import suffice

    return suffice.train("forward", catcher_data, steps=30, batch=16, latent=8)
