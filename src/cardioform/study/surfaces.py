"""A cohort's fitted surfaces and wall thickness. They are made once, for codes, outcomes and training alike."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from cardioform.anatomy.measures import wall
from cardioform.anatomy.shell import RINGS, SPOKES
from cardioform.anatomy.surface import fit_shells
from cardioform.formats.cohort import Cohort, read_heart
from cardioform.formats.stage import Stage
from cardioform.study.cache import cached_stage
from cardioform.study.execution import Execution
from cardioform.study.tasks import Result, Task, heart_tasks


@dataclass(frozen=True, eq=False)
class Fitted(Stage):
    """Its table holds each subject's wall thickness."""

    phases: tuple[str, ...]
    surfaces: tuple[str, ...]

    def path(self, subject: str) -> Path:
        return self.folder / f"{subject}.f32"

    def shells(self, subject: str) -> np.ndarray:
        """Float32 of shape (phase, surface, RINGS, SPOKES, 3)."""
        return read_shells(self.path(subject), len(self.phases))


def read_shells(path: Path, phases: int) -> np.ndarray:
    return np.fromfile(path, "<f4").reshape(phases, -1, RINGS, SPOKES, 3)


def fit_cohort(cohort: Cohort, phases: Sequence[str], surfaces: Sequence[str], execution: Execution) -> Fitted:
    """A heart that lacks one of these phases or surfaces fails."""
    layout = tuple(phases), tuple(surfaces)
    stage = cached_stage(partial(_work, *layout), heart_tasks(cohort), cohort.folder, "surfaces", layout, execution)
    return Fitted(stage.folder, stage.table, stage.settings, *layout)


def _work(phases: tuple[str, ...], surfaces: tuple[str, ...], task: Task[Path], folder: Path) -> Result:
    heart = read_heart(task.payload).select(phases, surfaces)
    shells = fit_shells(heart)
    (folder / f"{task.subject}.f32").write_bytes(shells.astype("<f4").tobytes())
    return Result(wall(heart, shells))
