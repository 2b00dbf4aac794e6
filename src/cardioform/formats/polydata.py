"""Writing a cloud or a triangle surface as VTP or PLY."""

from pathlib import Path

import numpy as np

from cardioform.formats.atomic import atomic
from cardioform.formats.vtk import write_vtk


def write_polydata(points: np.ndarray, faces: np.ndarray | None, path: Path, ras: bool = False) -> None:
    """The suffix chooses the format. `ras` labels the coordinates as RAS for 3D Slicer, which otherwise assumes LPS."""
    (_write_ply if path.suffix == ".ply" else _write_vtp)(np.ascontiguousarray(points, "<f4"), faces, path, ras)


def _write_ply(points: np.ndarray, faces: np.ndarray | None, path: Path, ras: bool) -> None:
    """VTK's own writer would leave a short file on a full disk, and report success."""
    triangles = np.zeros(0 if faces is None else len(faces), [("count", "u1"), ("corners", "<i4", 3)])
    triangles["count"], triangles["corners"] = 3, 0 if faces is None else faces
    header = [
        *("ply", "format binary_little_endian 1.0", *["comment SPACE=RAS"] * ras),
        *(f"element vertex {len(points)}", "property float x", "property float y", "property float z"),
        *(f"element face {len(triangles)}", "property list uchar int vertex_indices", "end_header\n"),
    ]
    with atomic(path) as partial:
        partial.write_bytes("\n".join(header).encode() + points.tobytes() + triangles.tobytes())


def _write_vtp(points: np.ndarray, faces: np.ndarray | None, path: Path, ras: bool) -> None:
    from vtkmodules.util.numpy_support import numpy_to_vtk
    from vtkmodules.vtkCommonCore import vtkPoints, vtkStringArray
    from vtkmodules.vtkCommonDataModel import vtkCellArray, vtkPolyData
    from vtkmodules.vtkIOXML import vtkXMLPolyDataWriter

    data, nodes, cells = vtkPolyData(), vtkPoints(), vtkCellArray()
    nodes.SetData(numpy_to_vtk(points, deep=True))
    corners = np.arange(len(points))[None] if faces is None else faces
    cells.SetData(corners.shape[1], numpy_to_vtk(corners.astype(np.int32).ravel(), deep=True))
    data.SetPoints(nodes)
    (data.SetVerts if faces is None else data.SetPolys)(cells)
    if ras:
        space = vtkStringArray()
        space.SetName("SPACE")
        space.InsertNextValue("RAS")
        data.GetFieldData().AddArray(space)
    write_vtk(vtkXMLPolyDataWriter(), data, path)
