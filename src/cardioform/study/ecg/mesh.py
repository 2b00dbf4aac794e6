"""Meshing a cohort, and the settings of each subject, which simulation shares."""

import json
import logging
from collections.abc import Collection, Sequence
from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import joblib
import numpy as np
import pandas as pd

from cardioform.anatomy.tetmesh import Region, TetMesh
from cardioform.digest import digest, fingerprint
from cardioform.electrophysiology.torso import HEIGHT_CM, WEIGHT_KG, Torso
from cardioform.errors import CardioformError, check_choice
from cardioform.formats.ecg.settings import Setup, SimulationSettings, read_settings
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

log = logging.getLogger(__name__)


_BODY = {"height_cm": HEIGHT_CM, "weight_kg": WEIGHT_KG}
_MUCH_CHANGED = 0.2
"""The share of the wall whose repair or removal earns a warning."""
_TYPICAL_LV_ML, _RV_WALL_ML = 130, 50  # of muscle, to estimate a mesh's memory


@dataclass(frozen=True)
class Case:
    path: Path
    """A heart or a mesh."""
    setup: Setup
    body: dict[str, float]
    """The height and weight that the input gave."""

    def torso(self, space: str | None = "RAS") -> tuple[Torso, list[str]]:
        """The subject's torso in the `space` of its source coordinates, and any warnings."""
        wrong = [name for name, value in self.body.items() if not _BODY[name][0] <= value <= _BODY[name][1]]
        torso = self.setup.torso(space, **{name: value for name, value in self.body.items() if name not in wrong})
        unused = wrong if torso.label == "default torso" else []
        return torso, [f"A {name} of {self.body[name]:g} is not plausible, so it was not used." for name in unused]


def load_settings(settings: SimulationSettings | Path | str | None) -> SimulationSettings:
    if isinstance(settings, Path | str):
        settings = read_settings(Path(settings))
    settings = settings or SimulationSettings()
    settings.common.torso()  # a fault in a file that all share stops the run before it starts
    return settings


def cases(
    tasks: Sequence[Task[Path]], table: pd.DataFrame, settings: SimulationSettings, exclude: Collection[str]
) -> tuple[list[Task[Case]], dict[str, Any]]:
    """The tasks with their settings, and those settings for the manifest. `table` lists the input's subjects."""
    if unknown := sorted(name for name in set(settings.subjects) - set(table["subject"]) if name not in exclude):
        raise CardioformError(f"The settings name the subject {unknown[0]!r}, which the input lacks. Check the name.")
    known = table.set_index("subject").filter(["group", *_BODY])
    sizes = known.filter(list(_BODY)).apply(pd.to_numeric, errors="coerce").to_dict("index")
    info = known.to_dict("index")
    described = {id(setup): _describe(setup) for setup in settings}
    made = []
    for task in tasks:
        setup = settings.of(task.subject)
        body = {name: float(value) for name, value in sizes.get(task.subject, {}).items() if pd.notna(value)}
        mark = f"{task.fingerprint}-{_hash((body, described[id(setup)]))}"
        made.append(Task(task.subject, mark, Case(task.payload, setup, body), info.get(task.subject, {})))
    own = {subject: described[id(setup)] for subject, setup in settings.subjects.items()}
    return made, {"all": described[id(settings.common)], "subjects": _hash(own) if own else None}


def _describe(setup: Setup) -> dict[str, Any]:
    return asdict(setup.conduction) | setup.body | {key: fingerprint([path]) for key, path in setup.files.items()}


def _hash(content: object) -> str:
    return digest(json.dumps(content, sort_keys=True, default=float))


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
    tasks, described = cases(heart_tasks(cohort), cohort.table, load_settings(settings), execution.exclude)
    recorded = {"size_mm": size_mm, "phase": phase, "format": file_format} | provenance(cohort.settings)
    work = partial(_mesh_subject, size_mm=size_mm, phase=phase, file_format=file_format)
    recorded |= described if file_format == "carp" else {}
    revise = partial(with_warnings, earlier=warnings_of(cohort.table, execution.exclude))
    return run_stage(work, tasks, Path(out), "meshes", recorded, execution, revise=revise)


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
    mesh, result = checked_mesh(task.payload.path, size_mm, phase)
    if file_format == "vtu":
        write_vtu(mesh, folder / f"{task.subject}.vtu")
        return result
    write_carp(mesh, folder / f"{task.subject}.pts")
    if Region.RV not in mesh.region:
        return Result(result.values, [*result.warnings, "With no RV, there are no roots or electrodes."])
    conduction, (torso, warnings) = task.payload.setup.conduction, task.payload.torso()
    write_nodes(np.array([root.node(mesh) for root in conduction.roots.values()]), folder / f"{task.subject}.roots.vtx")
    write_points(torso.place(mesh)[0], folder / f"{task.subject}.electrodes.pts")
    return Result(result.values, [*result.warnings, *warnings])
