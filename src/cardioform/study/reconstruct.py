"""Any input to a cohort."""

from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path
from typing import Literal

import numpy as np
import pandas as pd

from cardioform.anatomy.heart import POINTS
from cardioform.anatomy.measures import measure
from cardioform.anatomy.slices import SHORT_AXIS
from cardioform.formats.cohort import Cohort, heart_path, read_cohort, write_heart
from cardioform.formats.discovery import find_sources
from cardioform.formats.masks import read_masks
from cardioform.formats.slices import slices_path, write_slices
from cardioform.formats.source import Source
from cardioform.formats.table import write_table
from cardioform.reconstruction.fitting import fit_heart
from cardioform.reconstruction.outlines import planes_of, trace
from cardioform.study.execution import Execution
from cardioform.study.runner import Result, Task, fingerprint, run_stage


@dataclass(frozen=True)
class ReconstructionOptions:
    method: Literal["geometric"] = "geometric"
    mirror: bool = False
    ed: Literal["largest", "first"] = "largest"
    phases: Literal["ed-es", "all"] = "ed-es"
    points: int = POINTS


def reconstruct_cohort(
    source: Path | str,
    out: Path | str,
    options: ReconstructionOptions | None = None,
    execution: Execution | None = None,
) -> Cohort:
    options, execution, out = options or ReconstructionOptions(), execution or Execution(), Path(out)
    tasks = [Task(s.subject, fingerprint(s.files.values()), s, s.info) for s in find_sources(Path(source))]
    table = run_stage(partial(_work, options=options), tasks, out, "cohort", asdict(options), execution)
    write_table(_with_duplicates(table), out / "subjects.csv")
    return read_cohort(out)


def _work(task: Task[Source], folder: Path, options: ReconstructionOptions) -> Result:
    scan = read_masks(task.payload, options.ed == "first", options.phases == "all")
    fitted = fit_heart(trace(scan.slices), None, scan.to_source, options.points)
    write_heart(fitted.heart, heart_path(folder, task.subject))
    placed = [
        replace(piece, to_world=fitted.poses[plane] @ piece.to_world)
        for piece, plane in zip(scan.slices, planes_of(scan.slices)[1], strict=True)
        if piece.labels.any()
    ]
    placed.sort(
        key=lambda s: (
            fitted.heart.phases.index(s.phase),
            s.view != SHORT_AXIS,
            s.view,
            (s.to_world @ [*np.array(s.labels.shape) / 2, 0, 1])[2],
        )
    )
    write_slices(placed, slices_path(folder, task.subject))
    values = measure(fitted.heart) | fitted.values | {"geometry": scan.geometry, "content_hash": scan.content_hash()}
    return Result(values, scan.warnings + fitted.warnings)


def _with_duplicates(table: pd.DataFrame) -> pd.DataFrame:
    """Warn of each scan that is also another subject's."""
    if "content_hash" not in table:
        return table
    table = table.copy()
    for _, rows in table[table["content_hash"].duplicated(keep=False)].groupby("content_hash"):
        for index in rows.index:
            other = rows["subject"].drop(index).iloc[0]
            table.loc[index, "status"] = "warning"
            table.loc[index, "message"] = f"{rows.loc[index, 'message']} It is the same scan as {other}.".strip()
    return table
