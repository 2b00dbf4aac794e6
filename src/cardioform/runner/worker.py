"""Worker processes. Each is a pool of its own, so that a crash or a hang costs one subject and no other.

They serve the threads of the local pool and of a Dask worker alike. loky starts them without running the user's script
again, and ends them when they have long been idle.
"""

import math
import multiprocessing
import os
import pickle
import signal
import threading
import time
from dataclasses import dataclass, replace
from pathlib import Path

import cloudpickle
import loky

from cardioform import __version__
from cardioform.errors import CardioformError
from cardioform.runner.execution import ONE_THREAD, collect_seldom
from cardioform.runner.tasks import Attempt, Task, Work, attempt_subject, failure

_IDLE_S = 15
"""How long a process waits for the next stage, which then need not load the libraries again."""


@dataclass(frozen=True)
class Job:
    """What all the subjects of a run share. `staging` is the run's own folder, and identifies it."""

    work: bytes
    staging: Path
    cwd: Path
    timeout_s: float
    version: str = __version__


class _Worker:
    def __init__(self) -> None:
        if multiprocessing.current_process().daemon:  # A Dask worker is one, and could have no children.
            multiprocessing.current_process().daemon = False
        settings = ONE_THREAD | {"NUMBA_NUM_THREADS": "1", "PYTHONSAFEPATH": "1"}
        self.pool = loky.ProcessPoolExecutor(1, timeout=_IDLE_S, initializer=_start, env=settings)
        self.origin, self.idle_since = _origin(), math.inf

    def attempt(self, job: Job, task: Task) -> Attempt | None:
        return self.pool.submit(_attempt_here, job, cloudpickle.dumps(task)).result(job.timeout_s)


_busy: dict[_Worker, Path] = {}
_idle: list[_Worker] = []
_guard = threading.Lock()


def attempt_apart(job: Job, task: Task) -> Attempt:
    """`attempt_subject`, in a process that is idle or else new."""
    if job.version != __version__:
        raise CardioformError(f"A worker has Cardioform {__version__}, not {job.version}. Install the same one.")
    with _guard:
        if not job.staging.is_dir():
            raise CardioformError("A worker cannot see the output folder. Choose one that all the machines share.")
        _idle[:] = idle_workers()
        worker = _idle.pop() if _idle else _Worker()
        _busy[worker] = job.staging
    try:
        # The work may hold a model of megabytes, so it is sent only to a process that lacks it.
        attempt = worker.attempt(replace(job, work=b""), task) or worker.attempt(job, task)
        assert attempt
        worker.idle_since = time.monotonic()
        with _guard:
            _idle.append(worker)
        return attempt
    except TimeoutError:
        worker.pool.shutdown(kill_workers=True)
        return failure(task, f"It was stopped after {job.timeout_s:g} s. CARDIOFORM_TIMEOUT_S sets that limit.")
    except loky.BrokenProcessPool:
        return failure(task, "Its worker process crashed or was killed. If memory ran out, try fewer --jobs.")
    finally:
        with _guard:
            del _busy[worker]


def idle_workers() -> list[_Worker]:
    """Those that still wait, and that a new process would be no different from."""
    origin = _origin()
    return [worker for worker in _idle if worker.origin == origin and time.monotonic() < worker.idle_since + _IDLE_S]


def stop_workers(staging: Path) -> None:
    """Stop those that are still at work on this run."""
    with _guard:
        for worker in (worker for worker, run in _busy.items() if run == staging):
            worker.pool.shutdown(kill_workers=True)


def _origin() -> tuple[int, dict[str, str]]:
    return os.getpid(), os.environ | ONE_THREAD


def _start() -> None:
    """Set up a worker process."""
    collect_seldom()
    os.dup2(2, 1)
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the command, which then stops its workers.
    loky.process_executor._MAX_MEMORY_LEAK_SIZE = math.inf  # A later stage's libraries are no leak.
    threading.Thread(target=_end_with_parent, args=(os.getppid(),), daemon=True).start()


def _end_with_parent(parent: int) -> None:
    while os.getppid() == parent:
        time.sleep(0.2)
    os._exit(1)


_loaded: dict[Path, Work] = {}


def _attempt_here(job: Job, task: bytes) -> Attempt | None:
    """None asks for the job again, with its work."""
    if job.work:
        if job.cwd.is_dir():
            os.chdir(job.cwd)
        _loaded.clear()
        _loaded[job.staging] = pickle.loads(job.work)
    work = _loaded.get(job.staging)
    return attempt_subject(work, pickle.loads(task), job.staging) if work else None
