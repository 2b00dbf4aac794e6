"""What the methods read of each subject: measures, wall thickness, the code and the surfaces."""

from dataclasses import replace
from functools import cache, lru_cache
from pathlib import Path

import numpy as np
import pandas as pd

from cardioform.anatomy.heart import PHASES, Heart
from cardioform.anatomy.measures import wall
from cardioform.anatomy.slices import Slice
from cardioform.anatomy.surface import fit_shells
from cardioform.errors import CardioformError
from cardioform.formats.cohort import Cohort, heart_path, read_heart
from cardioform.formats.model import StoredModel
from cardioform.formats.slices import read_slices, slices_path
from cardioform.outcomes.hearts import Hearts
from cardioform.study.encode import cohort_codes
from cardioform.study.execution import Execution
from cardioform.study.roster import Roster
from cardioform.study.runner import Result, Task, heart_tasks, run_stage
from cardioform.study.shape_model import ShapeModel, load_vae

_SURFACES = ".surfaces.work"


def add_wall(roster: Roster, execution: Execution) -> None:
    """Give the roster every subject's wall thickness. The surfaces fitted on the way are kept for `hearts_of`."""
    folder, execution = roster.hearts.folder / _SURFACES, replace(execution, overwrite=True)
    _add(
        roster,
        run_stage(_fit, heart_tasks(roster.hearts), folder, "surfaces", {}, execution),
        "no surface could be fitted",
    )


def add_codes(roster: Roster, model: StoredModel, execution: Execution, refine: bool = True) -> None:
    _add(roster, cohort_codes(roster.hearts, model, refine, execution), "could not be encoded")


def pipeline(roster: Roster) -> dict[str, pd.Series]:
    """How each heart was made."""
    made = roster.table.reindex(columns=["method", "base", "views", "certainty"]).fillna("").astype(str)
    made["masks"] = np.where(made.pop("certainty") == "", "given", "segmented")
    return dict(made.assign(synthetic="yes" if roster.hearts.settings.get("synthetic") else "").items())


def hearts_of(cohort: Cohort, model: ShapeModel, device: str | None) -> Hearts:
    def heart(subject: str) -> Heart:
        return read_heart(heart_path(cohort.folder, subject))

    @lru_cache(maxsize=2000)
    def shells(subject: str) -> np.ndarray:
        return np.load(cohort.folder / _SURFACES / f"{subject}.npy").astype(np.float32)

    def slices(subject: str) -> list[Slice]:
        if not (path := slices_path(cohort.folder, subject)).exists():
            raise CardioformError(f"The cnn method needs masks, and {subject} was not made from any. Leave it out.")
        return read_slices(path)

    phases, surfaces = cohort.layout()
    return Hearts(_ed_and_es(phases), surfaces, heart, shells, slices, cache(lambda: load_vae(model, device)), device)


def _ed_and_es(phases: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(phase for phase in PHASES if phase in phases) or phases


def _fit(task: Task[Path], folder: Path) -> Result:
    heart = read_heart(task.payload)
    heart = heart.select(_ed_and_es(heart.phases))
    shells = fit_shells(heart)
    np.save(folder / f"{task.subject}.npy", shells.astype(np.float16))
    return Result(wall(heart, shells))


def _add(roster: Roster, table: pd.DataFrame, reason: str) -> None:
    values = table[table["status"] != "failed"].set_index("subject").select_dtypes("number")
    lost = ~roster.table["subject"].isin(values.index)
    roster.failed += int((lost & roster.kept).sum())
    roster.exclude(lost, reason)
    roster.table = roster.table.drop(columns=values.columns, errors="ignore").join(values)
