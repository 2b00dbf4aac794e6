"""A cohort of synthetic hearts whose outcomes are known."""

from functools import partial
from pathlib import Path

import numpy as np

from cardioform.anatomy.heart import POINTS
from cardioform.anatomy.measures import measure
from cardioform.anatomy.shell import heart_from_shells
from cardioform.formats.cohort import Cohort, heart_path, write_heart
from cardioform.study.execution import Execution
from cardioform.study.making import make_cohort
from cardioform.study.tasks import Result, Task
from cardioform.synthetic.lesions import plant


def planted_cohort(
    out: Path | str,
    count: int,
    seed: int = 0,
    thinning: float = 0.3,
    points: int = POINTS,
    execution: Execution | None = None,
) -> Cohort:
    """Write `count` hearts, half with one segment thinned by the share `thinning`. Their truth is in subjects.csv."""
    execution = execution or Execution()
    tasks = [Task(f"synthetic{index + 1:05}", str(index), index) for index in range(count)]
    settings = {"synthetic": True, "method": "planted", "seed": seed, "thinning": thinning, "points": points}
    return make_cohort(partial(_make, seed, thinning, points), tasks, out, settings, execution)


def _make(seed: int, thinning: float, points: int, task: Task[int], folder: Path) -> Result:
    subject = plant(seed, task.payload, thinning)
    heart = heart_from_shells(subject.shells, np.random.default_rng([seed, task.payload, 2]), count=points)
    write_heart(heart, heart_path(folder, task.subject))
    return Result({**measure(heart, subject.shells), "content_hash": heart.content_hash(), **subject.truth})
