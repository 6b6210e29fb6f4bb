"""The Slurm executor: an array job for each depth of stages, which waits for the arrays that it needs.

All are submitted at once, so the study goes on after its command has ended.
"""

import importlib.util
import json
import re
import shlex
import shutil
import subprocess
import sys
import time
from collections.abc import Generator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any

from pydantic import BeforeValidator, Field, PositiveInt

from suffice import progress, storage
from suffice.errors import SufficeError
from suffice.process import repeat_exactly, speed_up
from suffice.settings import Listed, Settings
from suffice.studies.attempting import SINGLE_THREAD, Run, attempt, with_log
from suffice.studies.fingerprints import digest
from suffice.studies.stages import Folder, Stage

Word = Annotated[
    str, BeforeValidator(lambda own: str(own) if type(own) is int else own), Field(pattern=r"^[^\r\n]+$")
]
_ENDED_EARLY = "Slurm job {} ended early; its output is in slurm/. If memory ran out, raise slurm.memory."
_MOST_TIME_LIMITS, _WARNING_SECONDS, _WINDING_DOWN_SECONDS = 100, 60, 60
_LOOKS_AFTER_ENDING, _LONGEST_PAUSE = 3, 30
"""A network disk can show a job's files some time after the job has left the queue."""


class Slurm(Settings):
    """What each job asks for. None leaves it to the cluster."""

    partition: Word | None = None
    account: Word | None = None
    qos: Word | None = None
    constraint: Word | None = None
    minutes: int = Field(default=60, ge=5)
    """A job that reaches this limit is queued again, and goes on from its checkpoint."""
    cpus: PositiveInt = 1
    memory: Word | None = None
    """Such as "8G"."""
    gpus: Word | None = None
    """Such as 1, or "a100:1"."""
    jobs: PositiveInt = 1000
    """The most in one array. With more stages than that, a job takes several in turn."""
    setup: Annotated[tuple[str, ...], Listed] = ()
    """Lines of shell to run first, such as "module load cuda"."""
    options: dict[
        Annotated[str, Field(pattern=r"^[a-z][a-z_-]*$")], Annotated[bool, Field(strict=True)] | Word
    ] = Field(default_factory=dict)
    """Any other of sbatch's, such as {exclude = "node7"}."""


class _Job:
    """submitit queues a job again, at pre-emption or at its time limit, if it has a `checkpoint` method."""

    def __init__(self, minutes: int) -> None:
        self.minutes = minutes

    def __call__(self, run: Run, stages: Sequence[Stage]) -> None:
        speed_up()
        repeat_exactly()
        for place, stage in enumerate(stages):
            self.place, self.started = place, time.time()
            attempt(run, stage)

    def checkpoint(self, run: Run, stages: Sequence[Stage]) -> Any:
        from submitit.helpers import DelayedSubmission

        study, name = Folder(Path(run.folder)), stages[self.place].name
        saves = [own.stat().st_mtime for own in study.work(name).glob("checkpoints/*/state.npz")]
        if time.time() - max([self.started, *saves]) > 60 * self.minutes - 3 * _WARNING_SECONDS:
            cause = f"It reached no checkpoint in a job's {self.minutes} minutes. Raise slurm.minutes."
            if not (stages := stages[self.place + 1 :]):
                raise SufficeError(cause)
            storage.write_text(study.failure(name), with_log(cause, name))
        return DelayedSubmission(self, run, stages)


def require_slurm(folder: Path) -> None:
    if missing := [name for name in ("sbatch", "srun", "squeue") if not shutil.which(name)]:
        raise SufficeError(
            f"Slurm's {missing[0]} is not on the PATH. Run on a login node, or leave out --slurm."
        )
    if not importlib.util.find_spec("submitit"):
        raise SufficeError("--slurm needs submitit. Install it: pip install submitit")
    if re.search(r"[%\\\r\n]", str(folder.resolve())):
        raise SufficeError(
            f"Slurm reads % and \\ in a log's path as a pattern. Choose an --out other than "
            f"{folder.resolve()}."
        )


def run_on_slurm(
    run: Run, stages: Sequence[Stage], settings: Slurm, workers: int | None
) -> Generator[tuple[Stage, str]]:
    """Yield each stage as it ends, with a cause if it left no result. Jobs from an earlier run are kept."""
    queue = _Queue(run, settings, workers)
    queue.adopt(stages)
    for depth in sorted({stage.depth for stage in stages}):
        queue.submit([own for own in stages if own.depth == depth and own.name not in queue.jobs])
    progress.console.print(
        f"Slurm has {len(set(queue.jobs.values()))} jobs. They go on if this command ends; run it "
        f"again to rejoin them, or stop them with: scancel --name {queue.name}"
    )
    waiting, looks, started = {stage.name: stage for stage in stages}, dict[str, int](), time.monotonic()
    while waiting:
        time.sleep(min(1 + (time.monotonic() - started) / 30, _LONGEST_PAUSE))
        with suppress(SufficeError):  # A busy controller times out now and then.
            active = queue.active()
            looks = {name: looks.get(name, 0) + 1 for name in waiting if queue.jobs[name] not in active}
        done = queue.study.finished(set(waiting))
        for name in [own for own in waiting if own in done or looks.get(own, 0) >= _LOOKS_AFTER_ENDING]:
            cause = _ENDED_EARLY.format(queue.jobs[name])
            yield waiting.pop(name), "" if name in done else queue.study.cause(name) or with_log(cause, name)


class _Queue:
    def __init__(self, run: Run, settings: Slurm, workers: int | None) -> None:
        self.run, self.settings, self.workers, self.study = run, settings, workers, Folder(Path(run.folder))
        self.name = f"suffice-{storage.slug(self.study.root.name)}-{digest(run.folder)[:6]}"
        self.record = self.study.root / "slurm" / "jobs.json"
        self.jobs: dict[str, str] = {}
        """By the name of the stage."""

    def active(self) -> dict[str, str]:
        """Each job's state."""
        command = ["squeue", "--noheader", "--all", "--array", f"--name={self.name}", "--format=%i %T"]
        listed = subprocess.run(command, capture_output=True, text=True)
        if listed.returncode:
            raise SufficeError(f"Slurm does not answer: {listed.stderr.strip()}")
        return dict(line.split() for line in listed.stdout.splitlines())

    def adopt(self, stages: Sequence[Stage]) -> None:
        """A queued job stays in use, unless it asked for other resources or would start before a need."""
        # A job that is winding down may have been cancelled, or may be pre-empted and come back.
        deadline = time.monotonic() + _WINDING_DOWN_SECONDS
        while "COMPLETING" in (states := self.active()).values() and time.monotonic() < deadline:
            time.sleep(1)
        active = {job for job, state in states.items() if state != "COMPLETING"}
        if not (active and self.record.exists()):
            return
        earlier, names = json.loads(self.record.read_bytes()), {stage.name for stage in stages}
        jobs = {name: job for name, job in earlier["jobs"].items() if job in active and name in names}
        for stage in stages if earlier["settings"] == self.settings.model_dump(mode="json") else ():
            in_order = all(need in self.jobs for need in names.intersection(stage.needs.values()))
            if stage.name in jobs and in_order and not self.study.cause(stage.name):
                self.jobs[stage.name] = jobs[stage.name]
        if replaced := set(jobs.values()) - set(self.jobs.values()):
            subprocess.run(["scancel", *replaced])
        if others := active - set(jobs.values()):
            progress.console.print(
                f"{len(others)} jobs of an earlier run are not needed now, and are left to go on."
            )

    def submit(self, stages: Sequence[Stage]) -> None:
        from submitit import SlurmExecutor
        from submitit.core.utils import FailedJobError

        if not stages:
            return
        own, count = self.settings, min(len(stages), self.settings.jobs)
        shares = [
            stages[len(stages) * index // count : len(stages) * (index + 1) // count]
            for index in range(count)
        ]
        needs = (need for stage in stages for need in stage.needs.values() if need in self.jobs)
        arrays = sorted({self.jobs[need].partition("_")[0] for need in needs})
        python = f"{shlex.quote(sys.executable)} -P"
        executor = SlurmExecutor(self.record.parent, max_num_timeout=_MOST_TIME_LIMITS, python=python)
        executor.update_parameters(
            **own.model_dump(include={"partition", "account", "qos", "constraint"}),
            job_name=self.name,
            time=own.minutes,
            ntasks_per_node=1,
            cpus_per_task=own.cpus,
            mem=own.memory,
            gres=None if own.gpus in (None, "0") else f"gpu:{own.gpus}",
            array_parallelism=self.workers or count,
            dependency=":".join(["afterany", *arrays]) if arrays else None,
            setup=[
                *own.setup,
                *(f"export {name}={value}" for name, value in SINGLE_THREAD.items()),
                # One job is no array, and submitit would take it for the one that it was submitted from.
                *["unset SLURM_ARRAY_JOB_ID SLURM_ARRAY_TASK_ID"] * (count == 1),
            ],
            signal_delay_s=_WARNING_SECONDS,
            wckey=None,
            stderr_to_stdout=True,
            # A submission from inside another job would inherit that one's binding.
            srun_args=["--cpu-bind=none"],
            additional_parameters={
                key: value for key, value in ({"requeue": True} | own.options).items() if value
            },
        )
        for stage in stages:
            self.study.failure(stage.name).unlink(missing_ok=True)
        try:
            jobs = executor.map_array(_Job(own.minutes), [self.run] * count, shares)
        except FailedJobError as error:
            raise SufficeError(
                f"Slurm refused the jobs: {str(error).strip()}\nCheck the study's [slurm] table. "
                "If too many are queued, lower slurm.jobs."
            ) from None
        self.jobs |= {
            stage.name: job.job_id for job, share in zip(jobs, shares, strict=True) for stage in share
        }
        storage.write_text(
            self.record, json.dumps({"settings": own.model_dump(mode="json"), "jobs": self.jobs})
        )
