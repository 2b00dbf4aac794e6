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
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO

import cloudpickle

from cardioform import __version__
from cardioform.errors import CardioformError
from cardioform.study.attempt import Outcome, Task, attempt, failure
from cardioform.study.threads import ONE_THREAD

_IDLE_S = 120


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
    def __init__(self, job: Job) -> None:
        if job.version != __version__:
            raise CardioformError(f"A worker has Cardioform {__version__}, not {job.version}. Install the same one.")
        if not job.staging.is_dir():
            raise CardioformError("A worker cannot see the output folder. Choose one that all the machines share.")
        self.process = subprocess.Popen(
            [sys.executable, "-P", "-c", f"from {__name__} import serve; serve()"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            cwd=job.cwd if job.cwd.is_dir() else None,
            env=os.environ | ONE_THREAD | {"NUMBA_NUM_THREADS": "1", "PYTHONPATH": os.pathsep.join(sys.path)},
            process_group=0,  # Ctrl-C is for the command, which then stops its workers.
        )
        self.unsent, self.idle_since = pickle.dumps(job), float("inf")

    def do(self, task: Task, timeout_s: float) -> Outcome:
        assert self.process.stdin and self.process.stdout
        alarm, started = threading.Timer(timeout_s, self.process.kill), time.monotonic()
        alarm.daemon, self.idle_since = True, float("inf")
        alarm.start()
        try:
            self.process.stdin.write(self.unsent + pickle.dumps(cloudpickle.dumps(task)))
            self.process.stdin.flush()
            answer = pickle.load(self.process.stdout)
        except (EOFError, OSError, ValueError, pickle.UnpicklingError):
            self.stop()
            if time.monotonic() - started >= timeout_s:
                return failure(task, f"It was stopped after {timeout_s:g} s. CARDIOFORM_TIMEOUT_S sets that limit.")
            return failure(task, "Its worker process crashed or was killed. If memory ran out, try fewer --jobs.")
        finally:
            alarm.cancel()
        self.unsent, self.idle_since = b"", time.monotonic()
        if isinstance(answer, Exception):
            raise answer
        return answer

    def stop(self) -> None:
        self.process.kill()
        self.process.wait()
        for pipe in filter(None, (self.process.stdin, self.process.stdout)):
            with suppress(OSError):
                pipe.close()


_workers: dict[tuple[Path, int], _Worker] = {}
_guard = threading.Lock()


def attempt_apart(job: Job, task: Task) -> Outcome:
    """`attempt`, in the process that this thread keeps for the job."""
    key = job.staging, threading.get_ident()
    with _guard:
        # A command that was killed leaves its processes idle on a cluster's workers.
        for other, worker in list(_workers.items()):
            if worker.process.poll() is not None or worker.idle_since < time.monotonic() - _IDLE_S:
                _workers.pop(other).stop()
        worker = _workers[key] = _workers.get(key) or _Worker(job)
        worker.idle_since = float("inf")
    return worker.do(task, job.timeout_s)


def stop_workers(staging: Path) -> None:
    with _guard:
        for key in [key for key in _workers if key[0] == staging]:
            _workers.pop(key).stop()


def serve() -> None:
    """The worker process's own loop."""
    answers = os.fdopen(os.dup(1), "wb")
    inbox: queue.SimpleQueue = queue.SimpleQueue()
    os.dup2(2, 1)
    threading.Thread(target=_listen, args=(os.fdopen(os.dup(0), "rb"), inbox), daemon=True).start()
    job, work = inbox.get(), None
    while True:
        task = inbox.get()
        answer: Outcome | Exception
        try:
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
