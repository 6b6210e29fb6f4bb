"""What concerns a whole process: its cores, its memory and its compiled code."""

import ctypes
import gc
import os
import platform
import sys
import time
import warnings
from contextlib import suppress
from pathlib import Path

from platformdirs import user_cache_path

_KEPT_SECONDS, _MOST_MAPS = 30 * 86_400, 30_000
_MALLOPT = {"M_TRIM_THRESHOLD": (-1, 2**29), "M_MMAP_MAX": (-4, 0), "M_ARENA_MAX": (-8, 1)}


def speed_up() -> None:
    """Keep compiled code for later processes, and freed memory for the next step. No result changes.

    Call it before anything is compiled. JAX's own variables, such as JAX_COMPILATION_CACHE_DIR, still hold.
    """
    _keep_compiled_code()
    # XLA frees its scratch space after every step, and glibc would hand it back to be faulted in again.
    if platform.libc_ver()[0] == "glibc":
        for option in _MALLOPT.values():
            ctypes.CDLL(None).mallopt(*option)


def cores() -> int:
    """Those that this process may use."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def make_room_to_compile() -> None:
    """One agent's compiled code holds some 1,600 memory maps, and Linux aborts a process at about 65,000."""
    import jax

    if (maps := Path("/proc/self/maps")).exists() and maps.read_bytes().count(b"\n") > _MOST_MAPS:
        jax.clear_caches()
        gc.collect()


def _keep_compiled_code() -> None:
    root, given = user_cache_path("suffice"), os.environ.get("JAX_COMPILATION_CACHE_DIR")
    if given is not None and Path(given).parent != root:
        return
    # JAX's own eviction takes a lock, and stops for good after an ill-timed kill.
    for entry in root.glob("*-threads/*-cache"):
        with suppress(OSError):
            if entry.stat().st_mtime < time.time() - _KEPT_SECONDS:
                entry.unlink()
    # The count of threads shapes the code, and so the low bits of its sums. JAX's keys leave it out.
    folder = root / f"{os.environ.get('PJRT_NPROC') or cores()}-threads"
    options = {"jax_compilation_cache_dir": str(folder), "jax_persistent_cache_min_compile_time_secs": 0.02}
    for name, value in options.items():
        os.environ[name.upper()] = str(value)
        if jax := sys.modules.get("jax"):
            jax.config.update(name, value)
    # An entry that cannot be read or written is compiled as usual.
    warnings.filterwarnings("ignore", "Error (reading|writing) persistent compilation cache")
