"""What the methods read of each subject: measures, wall thickness, the code and the surfaces."""

from functools import cache

import numpy as np
import pandas as pd

from cardioform.anatomy.heart import Heart, key_phases
from cardioform.anatomy.slices import Slice
from cardioform.errors import CardioformError
from cardioform.formats.cohort import heart_path, read_heart
from cardioform.formats.model import StoredModel
from cardioform.formats.slices import read_slices, slices_path
from cardioform.formats.stage import usable
from cardioform.outcomes.hearts import Hearts
from cardioform.study.encode import cohort_codes
from cardioform.study.execution import Execution
from cardioform.study.roster import Roster
from cardioform.study.shape_model import ShapeModel, load_vae
from cardioform.study.surfaces import fit_cohort


def add_surfaces(roster: Roster, model: ShapeModel, execution: Execution) -> Hearts:
    """Give the roster every subject's wall thickness. Returns what else methods read: hearts, surfaces and `model`."""
    cohort, device = roster.hearts, execution.device
    phases, surfaces = cohort.layout()
    fitted = fit_cohort(cohort, key_phases(phases), surfaces, execution)
    _add(roster, fitted.table, "no surface could be fitted")

    def heart(subject: str) -> Heart:
        return read_heart(heart_path(cohort.folder, subject))

    def slices(subject: str) -> list[Slice]:
        if not (path := slices_path(cohort.folder, subject)).exists():
            raise CardioformError(f"The cnn method needs masks, and {subject} was not made from any. Leave it out.")
        return read_slices(path)

    return Hearts(fitted.phases, surfaces, heart, fitted.shells, slices, cache(lambda: load_vae(model, device)), device)


def add_codes(roster: Roster, model: StoredModel, execution: Execution, refine: bool = True) -> None:
    cohort = roster.hearts.only(set(roster.hearts.subjects) - roster.lost)
    _add(roster, cohort_codes(cohort, model, refine, execution), "could not be encoded")


def pipeline(roster: Roster) -> dict[str, pd.Series]:
    """How each heart was made."""
    made = roster.table.reindex(columns=["method", "base", "views", "certainty"]).fillna("").astype(str)
    made["masks"] = np.where(made.pop("certainty") == "", "given", "segmented")
    return dict(made.assign(synthetic="yes" if roster.hearts.settings.get("synthetic") else "").items())


def _add(roster: Roster, table: pd.DataFrame, reason: str) -> None:
    values = usable(table).set_index("subject").select_dtypes("number")
    roster.lost |= set(table["subject"]) - set(values.index)
    roster.exclude(~roster.table["subject"].isin(values.index), reason)
    roster.table = roster.table.drop(columns=values.columns, errors="ignore").join(values)
