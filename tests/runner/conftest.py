import hashlib
import os
import signal
import time
from pathlib import Path

import pytest

from cardioform.errors import CardioformError
from cardioform.study.execution import Execution
from cardioform.study.runner import run_stage
from cardioform.study.tasks import Result, Task


@pytest.fixture
def stage(tmp_path):
    """Run a stage whose subjects misbehave as `acts` says. `stage.begun()` gives who was begun, and where."""
    diary = tmp_path / "diary"
    diary.mkdir()

    # Nested, so that it reaches worker processes by value.
    def work(task, folder):
        (diary / f"{task.subject} {os.getpid()} {os.getppid()} {time.monotonic_ns()}").touch()
        (folder / task.subject).mkdir()
        (folder / task.subject / "first.txt").write_text(task.fingerprint)
        if task.payload == "crash":
            os.kill(os.getpid(), signal.SIGKILL)
        elif task.payload == "bad":
            raise CardioformError("It has no slices.")
        elif isinstance(task.payload, BaseException):
            raise task.payload
        elif isinstance(task.payload, float):
            time.sleep(task.payload)
        (folder / f"{task.subject}.csv").write_text(task.subject)
        return Result({"length": len(task.subject) / 3, "threads": os.environ.get("OMP_NUM_THREADS")})

    def run(subjects, out="out", acts=None, marks=None, settings=None, **execution):
        tasks = [Task(s, (marks or {}).get(s, "same"), (acts or {}).get(s), {"group": "A"}) for s in subjects]
        return run_stage(work, tasks, tmp_path / out, "things", settings or {}, Execution(**{"jobs": 1} | execution))

    def begun():
        notes = sorted((path.name.rsplit(" ", 3) for path in diary.iterdir()), key=lambda note: int(note[3]))
        return [(subject, int(process), int(parent)) for subject, process, parent, _ in notes]

    run.begun = begun
    return run


@pytest.fixture
def contents():
    """Every file and folder under a folder, the hidden ones too, with a hash of each file."""

    def listing(folder: Path):
        paths = [path for path in folder.rglob("*") if path.name != ".lock"]
        return {str(p.relative_to(folder)): p.is_file() and hashlib.sha256(p.read_bytes()).hexdigest() for p in paths}

    return listing


@pytest.fixture
def until():
    def wait(condition, seconds=120):
        end = time.monotonic() + seconds
        while not (result := condition()):
            assert time.monotonic() < end, "it never happened"
            time.sleep(0.02)
        return result

    return wait
