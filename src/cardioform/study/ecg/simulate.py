"""Simulating the activation and the ECG of every heart of a cohort, or of every mesh of a folder."""

import logging
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from cardioform.anatomy.elements import area_vectors, cell_means
from cardioform.anatomy.frame import transform
from cardioform.anatomy.tetmesh import Surface, TaggedMesh, TetMesh
from cardioform.digest import fingerprint
from cardioform.electrophysiology.simulation import simulate
from cardioform.errors import CardioformError, check_choice
from cardioform.formats.ecg.electrodes import declared_space
from cardioform.formats.ecg.records import write_ecg, write_wfdb
from cardioform.formats.ecg.settings import SimulationSettings
from cardioform.formats.folders.cohort import Cohort
from cardioform.formats.folders.stage import find_stage, provenance
from cardioform.formats.meshes.carp import carp_files, read_carp
from cardioform.formats.meshes.vtk import read_vtu, write_vtu
from cardioform.meshing.build import SIZE_MM
from cardioform.meshing.tagged import adopt
from cardioform.reconstruction.quality import outflow_lead_mm
from cardioform.report.ecg_sheet import sheet_svg
from cardioform.runner.execution import Execution
from cardioform.runner.outputs import claim
from cardioform.runner.stage import open_cohort, run_stage
from cardioform.runner.tasks import Result, Task, heart_tasks
from cardioform.study.carried import warnings_of, with_warnings
from cardioform.study.ecg.mesh import Case, cases, checked_mesh, fit_to_memory, load_settings

log = logging.getLogger(__name__)


MM_PER_UNIT = {"mm": 1.0, "cm": 10.0, "m": 1000.0, "um": 0.001}
_MOST_UNREACHED = 0.01


def simulate_all(
    source: Cohort | Path | str,
    out: Path | str,
    execution: Execution | None = None,
    *,
    size_mm: float | None = None,
    settings: SimulationSettings | Path | str | None = None,
    unit: str = "mm",
    meshes: bool = True,
) -> pd.DataFrame:
    """Simulate each subject's activation and QRS complex, and return the subjects.csv.

    Args:
        source: A `Cohort` or its folder, which is meshed at ED; a folder of meshes; or one mesh.
        out, execution: The folder to write, and where the work is done.
        size_mm: A cohort's mean edge length, by default 1.5.
        settings: A TOML file of speeds, roots, scar and electrodes.
        unit: That of a user's own VTK meshes: `mm`, `cm`, `m` or `um`.
        meshes: Keep each mesh with its activation times, and not just the ECG.
    """
    execution, out, chosen = execution or Execution(), Path(out), load_settings(settings)
    check_choice("unit", unit, MM_PER_UNIT)
    if isinstance(source, Cohort) or (Path(source) / "cohort.json").exists():
        source = open_cohort(source, execution)
        size_mm = SIZE_MM if size_mm is None else size_mm
        execution = fit_to_memory(source, size_mm, execution)
        tasks, table, recorded = heart_tasks(source), source.table, provenance(source.settings)
    elif size_mm is not None:
        raise CardioformError("Meshes are simulated as they are. Leave out --size, or give the cohort.")
    else:
        claim(out, "simulation", inputs=[source])
        tasks, table, recorded = _mesh_tasks(Path(source).absolute())
    jobs, described = cases(tasks, table, chosen, execution.exclude)
    recorded |= {"size_mm": size_mm, "unit": unit, "meshes": meshes} | described
    work = partial(_simulate_subject, size_mm=size_mm, mm_per_unit=MM_PER_UNIT[unit], keep_mesh=meshes)
    revise = partial(with_warnings, earlier=warnings_of(table, execution.exclude))
    table = run_stage(work, jobs, out, "simulation", recorded, execution, revise=revise)
    if "conduction" in table and (healthy := (table["conduction"] == "healthy default").sum()):
        log.info("%d simulated with the healthy default conduction: their ECGs show anatomy, not disease.", healthy)
    return table


def _mesh_tasks(source: Path) -> tuple[list[Task[Path]], pd.DataFrame, dict[str, Any]]:
    if stage := find_stage(source, "meshes", "simulation"):
        suffix = ".pts" if stage.settings.get("format") == "carp" else ".vtu"
        paths = [source / f"{subject}{suffix}" for subject in stage.subjects]
        table, recorded = stage.table, provenance(stage.settings)
    else:
        paths = [source] if source.is_file() else [path for path in sorted(source.glob("[!.]*")) if _is_mesh(path)]
        if not paths or not _is_mesh(paths[0]):
            raise CardioformError(f"{source} is not a cohort, and has no .vtu, .vtk, or .pts with its .elem.")
        table, recorded = pd.DataFrame({"subject": [path.stem for path in paths]}).drop_duplicates(), {}
    tasks = [Task(p.stem, fingerprint(carp_files(p) if p.suffix == ".pts" else [p]), p) for p in paths]
    return tasks, table, recorded


def _is_mesh(path: Path) -> bool:
    return path.suffix.lower() in (".vtu", ".vtk") or (path.suffix == ".pts" and path.with_suffix(".elem").exists())


def _simulate_subject(
    task: Task[Case], folder: Path, size_mm: float | None, mm_per_unit: float, keep_mesh: bool
) -> Result:
    case, subject = task.payload, task.subject
    if subject.casefold() == "subjects":
        raise CardioformError("This subject's ECG would replace subjects.csv. Rename the subject.")
    space: str | None = "RAS"
    if size_mm:
        mesh, meshed = checked_mesh(case.path, size_mm, "ED")
    else:
        given = read_carp(case.path) if case.path.suffix == ".pts" else read_vtu(case.path, mm_per_unit)
        mesh = adopt(given) if isinstance(given, TaggedMesh) else given
        space = declared_space(case.path) if isinstance(given, TaggedMesh) and case.setup.files else space
        doubts = _handedness(mesh) if isinstance(given, TaggedMesh) else []
        meshed = Result({"nodes": len(mesh.nodes), "elements": len(mesh.tets)}, doubts)
    conduction, (torso, warnings) = case.setup.conduction, case.torso(space)
    result = simulate(mesh, conduction, torso)

    unreached = np.isnan(result.activation_ms[mesh.tets[:, 0]])
    if (stranded := np.mean(unreached & (result.speed_factor > 0))) > _MOST_UNREACHED:
        warnings.append(f"The wave never reached {stranded:.0%} of the elements, though they are not dead.")
    notes = [f"Conduction: {conduction.label}", f"Electrodes: {torso.label}"]
    write_ecg(result.ecg, folder / f"{subject}.csv")
    write_wfdb(result.ecg, folder, subject, ["Simulated QRS complex", *notes])
    heading = f"{subject}. QRS {result.qrs_ms:.0f} ms, axis {result.ecg.axis_deg:+.0f}°. {notes[0]}."
    (folder / f"{subject}.svg").write_text(sheet_svg(result.ecg, heading), "utf-8")
    if keep_mesh:
        about = {
            "conduction": [conduction.label],
            "roots": list(result.roots.values()),
            "electrodes": result.electrodes,
        }
        scar = {"speed_factor": result.speed_factor} if conduction.scar else {}
        write_vtu(mesh, folder / f"{subject}.vtu", {"activation_ms": result.activation_ms}, scar, about)
    values = {
        "qrs_ms": round(result.qrs_ms, 1),
        "axis_deg": round(result.ecg.axis_deg, 1),
        "conduction": conduction.label,
        "electrodes": torso.label,
        "clearance_mm": round(float(result.clearance_mm.min()), 1),
        "scar_pct": round(100 * float(np.mean(result.speed_factor < 1)), 1),
    }
    return Result(values | meshed.values, [*meshed.warnings, *warnings])


def _handedness(mesh: TetMesh) -> list[str]:
    faces = mesh.faces[mesh.face_surface == Surface.RV_ENDO]
    centres = transform(np.linalg.inv(mesh.frame), cell_means(mesh.nodes, faces))
    if (lead_mm := outflow_lead_mm(centres, np.linalg.norm(area_vectors(mesh.nodes, faces), axis=1))) >= 0:
        return []
    return [
        f"The mesh may be a mirror image, whose ECG is wrong: the base of its RV lies {-lead_mm:.0f} mm behind the "
        "rest, not in front. If so, change the sign of one axis in its nodes, fibres and electrodes."
    ]
