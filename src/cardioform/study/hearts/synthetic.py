"""Synthetic scans and hearts, with outcomes that are known."""

from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from cardioform.anatomy.heart import POINTS
from cardioform.anatomy.measures import measure
from cardioform.anatomy.shell import Shells, heart_from_shells
from cardioform.formats.folders.cohort import Cohort, heart_path, write_heart
from cardioform.formats.scans.masks import write_masks
from cardioform.runner.execution import Execution
from cardioform.runner.stage import make_cohort
from cardioform.runner.tasks import Result, Task
from cardioform.synthetic.ideal import ideal_shells
from cardioform.synthetic.lesions import plant, thin_at_same_ef
from cardioform.synthetic.population import Population
from cardioform.synthetic.scanner import Protocol, rasterised, scan

_INFARCTED_SEGMENTS = (1, 7, 8, 12, 13)
"""The anterior wall, from base to apex."""


def write_example_scans(folder: Path | str, count: int = 40, seed: int = 0) -> pd.DataFrame:
    """Write `count` subjects' synthetic short-axis masks into a `folder`, from this `seed`, and return their outcomes.

    Every second heart has an `infarct`: a thinned anterior wall, with the ejection fraction left as it was.
    """
    rng = np.random.default_rng(seed)
    population = Population(np.stack([ideal_shells(rng) for _ in range(count)]), valve_share=0)
    outcomes = pd.DataFrame(
        {"subject": [f"synthetic{n + 1:02}" for n in range(count)], "infarct": np.arange(count) % 2}
    )
    for subject, infarct in outcomes.itertuples(index=False):
        shells = population.draw(rng)
        for segment in _INFARCTED_SEGMENTS if infarct else ():
            shells = thin_at_same_ef(shells, segment, rng.uniform(0.2, 0.5))
        write_masks(rasterised(scan(shells, rng, Protocol(long_axis=(), shift_mm=1.5))), Path(folder) / subject)
    return outcomes


def planted_cohort(
    out: Path | str,
    count: int,
    seed: int = 0,
    thinning: float = 0.3,
    points: int = POINTS,
    execution: Execution | None = None,
) -> Cohort:
    """Write `count` synthetic hearts into the folder `out`, with their true lesions and hazards in subjects.csv.

    Args:
        thinning: The share by which one segment's wall is thinned, in half of them.
        points: On each surface.
        seed, execution: The seed of all random numbers, and where the work is done.
    """
    execution = execution or Execution()
    tasks = [Task(f"synthetic{index + 1:05}", str(index), index) for index in range(count)]
    settings = {"synthetic": True, "method": "planted", "seed": seed, "thinning": thinning, "points": points}
    return make_cohort(partial(_plant, seed, thinning, points), tasks, out, settings, execution)


def _plant(seed: int, thinning: float, points: int, task: Task[int], folder: Path) -> Result:
    subject = plant(seed, task.payload, thinning)
    shells = Shells(subject.shells)
    heart = heart_from_shells(shells, np.random.default_rng([seed, task.payload, 2]), count=points)
    write_heart(heart, heart_path(folder, task.subject))
    return Result({**measure(heart, shells), "content_hash": heart.content_hash(), **subject.values})
