"""Comparing two populations on disk: their clinical measures, and their ECGs."""

import logging
from collections.abc import Collection
from pathlib import Path

import numpy as np
import pandas as pd

from cardioform.anatomy.heart import MEASURES
from cardioform.electrophysiology.mmd import MOST
from cardioform.errors import CardioformError
from cardioform.formats.cohort import read_cohort
from cardioform.formats.ecg import read_ecg
from cardioform.formats.stage import find_stage
from cardioform.formats.table import write_table
from cardioform.report.section import BEGINS
from cardioform.study.derived import current_subjects
from cardioform.study.execution import Execution
from cardioform.study.outputs import begins_with, check_output
from cardioform.study.samples import Sample, compare_samples

log = logging.getLogger(__name__)
_BEGINS = "quantity,"
_OF_ECGS = ("qrs_ms", "axis_deg")


def compare(
    real: Path | str,
    other: Path | str,
    out: Path | str | None = None,
    execution: Execution | None = None,
    *,
    seed: int = 0,
) -> pd.DataFrame:
    """`compare_samples` for two cohorts or folders of ECGs.

    `out` is a CSV file, or a folder for `comparison.csv`. A page of the same name is written beside it.
    """
    execution, folders = execution or Execution(), [Path(real), Path(other)]
    if out is not None:
        out = Path(out) if Path(out).suffix.lower() == ".csv" else Path(out) / "comparison.csv"
        own = out.resolve().parent in {
            place.resolve() for folder in folders for place in (folder, folder / "simulation")
        }
        ecg = out if own and out.is_file() and not begins_with(out, _BEGINS) else None
        check_output(out, _BEGINS, [ecg, *folders, *execution.inputs], execution.overwrite)
        check_output(out.with_suffix(".html"), BEGINS, [*folders, *execution.inputs], execution.overwrite)
    rng = np.random.default_rng(seed)
    first, second = (_sample(folder, execution.exclude, rng) for folder in folders)
    table = compare_samples(first, second, seed)
    if out is not None:
        from cardioform.report.comparison import comparison_sections
        from cardioform.report.page import write_page

        write_table(table, out)
        sections = comparison_sections(table, (first.measures, second.measures), (first.ecgs, second.ecgs))
        write_page(sections, out.with_suffix(".html"), title="Comparison")
    return table


def _sample(folder: Path, exclude: Collection[str], rng: np.random.Generator) -> Sample:
    """A cohort, with its `simulation` folder if it has one; a `simulate` folder; or a folder of ECG tables."""
    measures, subjects = {}, None
    if (folder / "cohort.json").exists():
        cohort, folder = read_cohort(folder, exclude), folder / "simulation"
        measures = {name: cohort.usable[name].to_numpy(float) for name in MEASURES if name in cohort.table}
        subjects = current_subjects(folder, cohort) if (folder / "simulation.json").exists() else []
    if stage := find_stage(folder, "simulation", exclude=exclude):
        table = stage.usable if subjects is None else stage.usable[stage.usable["subject"].isin(subjects)]
        measures |= {name: table[name].to_numpy(float) for name in _OF_ECGS if name in table}
        paths = [folder / f"{subject}.csv" for subject in table["subject"]]
    else:
        paths = [path for path in sorted(folder.glob("[!.]*")) if path.suffix.lower() == ".csv"]
        paths = [
            path
            for path in paths
            if path.stem not in exclude and path.stem != "subjects" and not begins_with(path, _BEGINS)
        ]
        if not paths and not measures:
            raise CardioformError(f"{folder} is not a cohort, and holds no ECGs as CSV files.")
    if len(paths) > MOST:
        log.info("Comparing %d of the %d ECGs in %s, drawn at random.", MOST, len(paths), folder)
    return Sample(measures, [read_ecg(paths[index]) for index in rng.permutation(len(paths))[:MOST]])
