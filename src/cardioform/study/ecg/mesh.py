"""Meshing a cohort."""

import logging
from dataclasses import replace
from functools import partial
from pathlib import Path

import joblib
import numpy as np
import pandas as pd

from cardioform.anatomy.tetmesh import Region, TetMesh
from cardioform.errors import CardioformError, check_choice
from cardioform.formats.ecg.chests import SUFFIX, read_chest, write_chest
from cardioform.formats.ecg.settings import SimulationSettings
from cardioform.formats.folders.cohort import Cohort, read_heart
from cardioform.formats.folders.stage import provenance
from cardioform.formats.meshes.carp import write_carp, write_nodes, write_points
from cardioform.formats.meshes.vtk import write_vtu
from cardioform.meshing.build import SIZE_MM, affordable_jobs, check_size, mesh_heart, thinnest_wall_mm
from cardioform.meshing.wall import RV_WALL_MM
from cardioform.runner.execution import Execution
from cardioform.runner.stage import open_cohort, run_stage
from cardioform.runner.tasks import Result, Task, heart_tasks
from cardioform.study.carried import warnings_of, with_warnings
from cardioform.study.ecg.cases import Case, cases, load_settings, orientation_columns

log = logging.getLogger(__name__)


_MUCH_CHANGED = 0.2
"""The share of the wall whose repair or removal earns a warning."""
_TYPICAL_LV_ML, _RV_WALL_ML = 130, 50  # of muscle, to estimate a mesh's memory


def mesh_cohort(
    cohort: Cohort | Path | str,
    out: Path | str,
    execution: Execution | None = None,
    *,
    size_mm: float = SIZE_MM,
    phase: str = "ED",
    file_format: str = "vtu",
    settings: SimulationSettings | Path | str | None = None,
) -> pd.DataFrame:
    """Mesh every usable heart, and return the subjects.csv.

    Args:
        cohort, out: A `Cohort` or its folder, and the folder to write.
        execution: Workers, device, withdrawals and overwriting.
        size_mm, phase: As for `mesh_heart`.
        file_format: `vtu` for ParaView, or `carp` for openCARP.
        settings: A TOML file of the roots and electrodes that go with openCARP's files.
    """
    execution = execution or Execution()
    cohort = open_cohort(cohort, execution)
    check_choice("format", file_format, ("vtu", "carp"))
    if settings and file_format != "carp":
        raise CardioformError(
            "Settings change only openCARP's roots and electrodes. Add --format carp, or use simulate."
        )
    execution = fit_to_memory(cohort, size_mm, execution)
    tasks, described = cases(heart_tasks(cohort), cohort, load_settings(settings), execution)
    recorded = {"size_mm": size_mm, "phase": phase, "format": file_format} | provenance(cohort.settings)
    work = partial(_mesh_subject, size_mm=size_mm, phase=phase, file_format=file_format)
    recorded |= described if file_format == "carp" else {}
    revise = partial(with_warnings, earlier=warnings_of(cohort.table, execution.exclude))
    return run_stage(work, tasks, Path(out), "meshes", recorded, execution, revise=revise, rejected=cohort.rejected)


def fit_to_memory(cohort: Cohort, size_mm: float, execution: Execution) -> Execution:
    """The execution with no more workers than memory holds. A size that not even one can afford is refused."""
    check_size(size_mm)
    if (thinnest := thinnest_wall_mm(size_mm)) > RV_WALL_MM:
        log.warning("Elements of %g mm need walls of %g mm. So thick an RV changes the chest leads.", size_mm, thinnest)
    if execution.scheduler:
        return execution
    mass_g = cohort.usable.get("lv_mass_g", pd.Series(dtype=float)).median()
    jobs = affordable_jobs(_RV_WALL_ML + (mass_g if mass_g > 0 else _TYPICAL_LV_ML), size_mm)
    return replace(execution, jobs=jobs) if jobs < (execution.jobs or joblib.cpu_count()) else execution


def checked_mesh(path: Path, size_mm: float, phase: str) -> tuple[TetMesh, Result]:
    """The mesh of a stored heart, with its measures and warnings."""
    mesh, measures = mesh_heart(read_heart(path), size_mm, phase)
    warnings = [
        f"{what} {measures[name]:.0f} mL, for a wall of {measures['wall_ml']:.0f} mL."
        for name, what in (("repair_added_ml", "Repair added"), ("cut_removed_ml", "The basal cut removed"))
        if measures[name] > _MUCH_CHANGED * measures["wall_ml"]
    ]
    return mesh, Result({name: round(value, 3) for name, value in measures.items()}, warnings)


def _mesh_subject(task: Task[Case], folder: Path, size_mm: float, phase: str, file_format: str) -> Result:
    case, subject = task.payload, task.subject
    mesh, result = checked_mesh(case.path, size_mm, phase)
    if case.chest:  # The torso and the orientation travel with the mesh, for `simulate`.
        write_chest(read_chest(case.chest, mesh.to_source), mesh.to_source, folder / f"{subject}{SUFFIX}")
    source, angles = case.orientation(mesh.to_source)
    values = result.values | orientation_columns(source, angles)
    if file_format == "vtu":
        write_vtu(mesh, folder / f"{subject}.vtu")
        return Result(values, result.warnings)
    write_carp(mesh, folder / f"{subject}.pts")
    if Region.RV not in mesh.region:
        return Result(values, [*result.warnings, "With no RV, there are no roots or electrodes."])
    conduction, (torso, warnings) = case.setup.conduction, case.torso(mesh.to_source)
    write_nodes(np.array([root.node(mesh) for root in conduction.roots.values()]), folder / f"{subject}.roots.vtx")
    write_points(torso.place(mesh)[0], folder / f"{subject}.electrodes.pts")
    return Result(values, [*result.warnings, *warnings])
