"""A process that does subjects one at a time, so that a crash or a hang costs one subject.

The same process serves a thread of the local pool or of a Dask worker. It is a plain subprocess, because a Dask worker
is a daemon, which `multiprocessing` lets have no children, and because it must not run a user's script again.
"""

import os
import pickle
import queue
import subprocess
import sys
import threading
import time
import traceback
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO

import cloudpickle

from cardioform import __version__
from cardioform.errors import CardioformError
from cardioform.runner.execution import ONE_THREAD, collect_seldom
from cardioform.runner.tasks import Outcome, Task, attempt, failure

_IDLE_S = 15
"""How long a process waits for the next stage, which then need not load the libraries again."""


@dataclass(frozen=True)
class Job:
    """What all the subjects of a run share. It goes to each process once, so a model is loaded once."""

    work: bytes
    staging: Path
    """This run's own folder, which identifies it."""
    cwd: Path
    timeout_s: float
    version: str = __version__


class _Worker:
    def __init__(self, environment: dict[str, str]) -> None:
        self.process = subprocess.Popen(
            [sys.executable, "-P", "-c", f"from {__name__} import serve; serve()"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=environment,
            process_group=0,  # Ctrl-C is for the command, which then stops its workers.
        )
        self.environment, self.parent = environment, os.getpid()
        self.staging: Path | None = None

    def do(self, job: Job, task: Task) -> Outcome:
        assert self.process.stdin and self.process.stdout
        alarm, started = _after(job.timeout_s, self.process.kill), time.monotonic()
        news, self.staging = None if job.staging == self.staging else job, job.staging
        try:
            self.process.stdin.write(pickle.dumps((news, cloudpickle.dumps(task))))
            self.process.stdin.flush()
            answer = pickle.load(self.process.stdout)
        except (EOFError, OSError, ValueError, pickle.UnpicklingError):
            self.stop()
            if time.monotonic() - started >= job.timeout_s:
                return failure(task, f"It was stopped after {job.timeout_s:g} s. CARDIOFORM_TIMEOUT_S sets that limit.")
            return failure(task, "Its worker process crashed or was killed. If memory ran out, try fewer --jobs.")
        finally:
            alarm.cancel()
        if isinstance(answer, Exception):
            raise answer
        return answer

    def stop(self) -> None:
        self.process.kill()
        self.process.wait()
        for pipe in filter(None, (self.process.stdin, self.process.stdout)):
            with suppress(OSError):
                pipe.close()


_busy: dict[_Worker, Path] = {}
_idle: dict[_Worker, threading.Timer] = {}
_guard = threading.Lock()


def attempt_apart(job: Job, task: Task) -> Outcome:
    """`attempt`, in a process that is idle or else new."""
    if job.version != __version__:
        raise CardioformError(f"A worker has Cardioform {__version__}, not {job.version}. Install the same one.")
    with _guard:
        if not job.staging.is_dir():
            raise CardioformError("A worker cannot see the output folder. Choose one that all the machines share.")
        if worker := next(iter(idle_workers()), None):
            _idle.pop(worker).cancel()
        worker = worker or _Worker(_environment())
        _busy[worker] = job.staging
    try:
        return worker.do(job, task)
    finally:
        with _guard:
            del _busy[worker]
            _idle[worker] = _after(_IDLE_S, lambda: _retire(worker))


def idle_workers() -> list[_Worker]:
    """Those that a new process would be no different from."""
    wanted = _environment(), os.getpid()
    return [w for w in list(_idle) if (w.environment, w.parent) == wanted and w.process.poll() is None]


def stop_workers(staging: Path) -> None:
    """Stop those that are still at work on this run."""
    with _guard:
        for worker in (worker for worker, run in _busy.items() if run == staging):
            worker.stop()


def _environment() -> dict[str, str]:
    return os.environ | ONE_THREAD | {"NUMBA_NUM_THREADS": "1", "PYTHONPATH": os.pathsep.join(sys.path)}


def _after(seconds: float, action: Callable[[], None]) -> threading.Timer:
    timer = threading.Timer(seconds, action)
    timer.daemon = True
    timer.start()
    return timer


def _retire(worker: _Worker) -> None:
    with _guard:
        if _idle.pop(worker, None):
            worker.stop()


def serve() -> None:
    """The worker process's own loop."""
    collect_seldom()
    answers = os.fdopen(os.dup(1), "wb")
    inbox: queue.SimpleQueue = queue.SimpleQueue()
    os.dup2(2, 1)
    threading.Thread(target=_listen, args=(os.fdopen(os.dup(0), "rb"), inbox), daemon=True).start()
    while True:
        news, task = inbox.get()
        answer: Outcome | Exception
        try:
            if news:
                job, work = news, None
                if job.cwd.is_dir():
                    os.chdir(job.cwd)
            work = work or pickle.loads(job.work)
            answer = attempt(work, pickle.loads(task), job.staging)
        except OSError as error:
            answer = error
        except Exception:
            answer = CardioformError(f"A worker process could not take up the work.\n{traceback.format_exc()}")
        pickle.dump(answer, answers)
        answers.flush()


def _listen(pipe: IO[bytes], inbox: queue.SimpleQueue) -> None:
    """Pass on what the parent sends, and end the process as soon as the parent is gone."""
    try:
        while True:
            inbox.put(pickle.load(pipe))
    finally:
        os._exit(1)
