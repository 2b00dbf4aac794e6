"""The runner's own cost, with work that only writes a small file.

python benchmarks/runner.py [SUBJECTS ...]
"""

import resource
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from tempfile import TemporaryDirectory

from timing import cap_memory

from cardioform.runner.execution import Execution
from cardioform.runner.stage import run_stage
from cardioform.runner.tasks import Result, Task


def write(task: Task[int], folder: Path) -> Result:
    (folder / f"{task.subject}.txt").write_text(task.subject)
    return Result({f"z{number:02}": task.payload / 7 + number for number in range(16)})


def tasks(count: int) -> list[Task[int]]:
    return [Task(f"subject{number}", "", number) for number in range(count)]


def overhead(count: int) -> str:
    cap_memory(4)
    with TemporaryDirectory() as folder:
        times_ms = []
        for _ in ("first", "again"):
            started = time.process_time()
            run_stage(write, tasks(count), Path(folder), "things", {}, Execution(1))
            times_ms.append(1000 * (time.process_time() - started) / count)
    peak_mb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1000
    return f"{count:>8,} subjects: {times_ms[0]:.2f} ms of CPU each, {times_ms[1]:.2f} ms on a rerun, {peak_mb:.0f} MB"


if __name__ == "__main__":
    for count in map(int, sys.argv[1:] or (1000, 10_000)):
        with ProcessPoolExecutor(1) as fresh:
            print(fresh.submit(overhead, count).result(), flush=True)
