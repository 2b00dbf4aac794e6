"""A cohort's fitted surfaces and wall thickness. They are made once, for codes, outcomes and training alike."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from cardioform.anatomy.measures import wall
from cardioform.anatomy.shell import RINGS, SPOKES
from cardioform.anatomy.surface import fit_shells
from cardioform.errors import CardioformError
from cardioform.formats.folders.cohort import Cohort, read_heart
from cardioform.formats.folders.packed import write_packed
from cardioform.formats.folders.stage import Stage
from cardioform.runner.execution import Execution
from cardioform.runner.outputs import check_output
from cardioform.runner.stage import cached_stage
from cardioform.runner.tasks import Result, Task, heart_tasks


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


def pack_cohort(
    cohort: Cohort,
    out: Path | str,
    phases: Sequence[str] = (),
    surfaces: Sequence[str] = (),
    execution: Execution | None = None,
) -> pd.DataFrame:
    """Write the packed file `out`, and return each subject's status. Phases and surfaces default to the cohort's."""
    execution, out = execution or Execution(), Path(out)
    check_output(out, "", [cohort.folder, *execution.inputs])
    if out.exists() and not execution.overwrite:
        raise CardioformError(f"{out} exists. Choose another --out, or add --overwrite.")
    fitted = fit_for_training(cohort, phases, surfaces, execution)
    hashes = list(cohort.only(fitted.subjects).content_hashes())
    write_packed(out, fitted.subjects, hashes, map(fitted.shells, fitted.subjects), fitted.phases, fitted.surfaces)
    return fitted.table[["subject", "status", "message"]]


def fit_for_training(cohort: Cohort, phases: Sequence[str], surfaces: Sequence[str], execution: Execution) -> Fitted:
    """`fit_cohort`, by default with the cohort's own phases and surfaces. At least one heart must succeed."""
    usual = cohort.layout()
    fitted = fit_cohort(cohort, phases or usual[0], surfaces or usual[1], execution)
    if not fitted.subjects:
        raise CardioformError(f"No heart is usable. The first: {fitted.table['message'].iloc[0]}")
    return fitted
