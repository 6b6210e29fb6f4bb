"""What concerns a whole process: its cores, its memory, its signals and its compiled code."""

import ctypes
import gc
import os
import platform
import re
import signal
import sys
import threading
import time
import warnings
from contextlib import suppress
from pathlib import Path
from typing import Any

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


def repeat_exactly() -> None:
    """Left alone, a GPU picks kernels by timing them and sums in any order. Call it before JAX starts one."""
    if "xla_gpu_deterministic_ops" not in (flags := os.environ.get("XLA_FLAGS", "")):
        os.environ["XLA_FLAGS"] = f"--xla_gpu_deterministic_ops=true {flags}".strip()


def cores() -> int:
    """Those that this process may use."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def unwind_at_signals() -> None:
    """A polite kill unwinds as Ctrl-C does, which removes any half-written draft."""
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))

    def again(event: Any) -> None:
        """Python discards what is raised during JAX's callback from the garbage collector."""
        if number := {KeyboardInterrupt: signal.SIGINT, SystemExit: signal.SIGTERM}.get(event.exc_type):
            threading.Timer(0.1, os.kill, [os.getpid(), number]).start()
        else:
            sys.__unraisablehook__(event)

    sys.unraisablehook = again


def make_room_to_compile() -> None:
    """One agent's compiled code holds some 1,600 memory maps, and Linux aborts a process at about 65,000."""
    import jax

    if (maps := Path("/proc/self/maps")).exists() and maps.read_bytes().count(b"\n") > _MOST_MAPS:
        jax.clear_caches()
        gc.collect()


def _keep_compiled_code() -> None:
    own, given = user_cache_path("suffice"), os.environ.get("JAX_COMPILATION_CACHE_DIR")
    if given == "":
        return
    # JAX's own eviction takes a lock, and stops for good after an ill-timed kill.
    for entry in own.glob("*-threads/*-cache"):
        with suppress(OSError):
            if entry.stat().st_mtime < time.time() - _KEPT_SECONDS:
                entry.unlink()
    # The count of threads shapes the code, and so the low bits of its sums. JAX's keys leave it out.
    root = re.sub(r"/\d+-threads$", "", given or str(own))
    os.environ["JAX_COMPILATION_CACHE_DIR"] = folder = (
        f"{root}/{os.environ.get('PJRT_NPROC') or cores()}-threads"
    )
    seconds = os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0.02")
    if jax := sys.modules.get("jax"):
        jax.config.update("jax_compilation_cache_dir", folder)
        jax.config.update("jax_persistent_cache_min_compile_time_secs", float(seconds))
    # An entry that cannot be read or written is compiled as usual.
    warnings.filterwarnings("ignore", "Error (reading|writing) persistent compilation cache")
