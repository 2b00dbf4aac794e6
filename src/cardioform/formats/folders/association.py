"""The folder that `associate` writes: its tables, a VTP file for each map, and the mean shapes."""

import re
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import pandas as pd

from cardioform.anatomy.shell import FACES, Shells
from cardioform.formats.meshes.series import Step, write_series
from cardioform.formats.meshes.vtk import write_vtk
from cardioform.formats.tables.write import write_table
from cardioform.outcomes.association import Association

KIND = "association"
_LONGEST_NAME = 40


def write_association(found: Association, folder: Path) -> list[Path]:
    """Returns the files written. With several contrasts, the names of maps and shapes begin with the contrast's."""
    prefixes = {
        name: f"{number}_{re.sub(r'[^A-Za-z0-9]+', '_', name)[:_LONGEST_NAME]}_" if len(found.shapes) > 1 else ""
        for number, name in enumerate(found.shapes, 1)
    }
    names = [f"maps/{prefixes[each.contrast]}{'_'.join(each.which)}.vtp" for each in found.tested]
    tables = {
        "subjects.csv": found.subjects,
        "association.csv": _rounded(found.maps).assign(file=names),
        "association_segments.csv": _rounded(found.segments),
        "association_measures.csv": _rounded(found.measures),
        "cohort_table.csv": found.cohort_table,
    }
    for name, table in tables.items():
        write_table(table, folder / name)
    files = [folder / name for name in (*tables, *names)]
    for row, (name, each) in enumerate(zip(names, found.tested, strict=True)):
        points = found.points(row).astype({"significant": np.uint8, "segment": np.uint8})
        _write_surface(found.mean.shell(each.which), dict(points.items()), folder / name)
    for contrast, ends in found.shapes.items():
        low, high = ends.values()
        files += _write_shapes(low, high, folder / "shapes", prefixes[contrast])
    return files


def _rounded(table: pd.DataFrame) -> pd.DataFrame:
    """To six figures, since an effect for each unit of a target may be of any size."""
    floats = table.select_dtypes(float)
    return table.assign(**floats.map(lambda value: float(f"{value:.6g}")))


def _write_shapes(low: Shells, high: Shells, folder: Path, prefix: str) -> list[Path]:
    """Each surface at both ends, with the shift to the other end, and a series for each phase that plays the two."""
    files = []
    for phase in low.phases:
        steps = []
        for time, (end, own, other) in enumerate((("low", low, high), ("high", high, low))):
            for part, (surface, shell) in enumerate(own.at(phase).items()):
                steps.append(Step(time, part, surface, folder / f"{prefix}{end}_{phase}_{surface}.vtp"))
                _write_surface(shell, {"shift_mm": (other[phase, surface] - shell).reshape(-1, 3)}, steps[-1].path)
        write_series(steps, series := folder / f"{prefix}morph_{phase}.pvd")
        files += [*(step.path for step in steps), series]
    return files


def _write_surface(shell: np.ndarray, of_points: Mapping[str, np.ndarray | pd.Series], path: Path) -> None:
    import pyvista
    from vtkmodules.vtkIOXML import vtkXMLPolyDataWriter

    surface = pyvista.PolyData.from_regular_faces(shell.reshape(-1, 3).astype(np.float32), FACES)
    for name, values in of_points.items():
        surface.point_data[name] = np.asarray(values)
    write_vtk(vtkXMLPolyDataWriter(), surface, path)
