"""Writing a cloud or a triangle surface as VTP or PLY."""

from pathlib import Path

import numpy as np

from cardioform.errors import CardioformError
from cardioform.formats.atomic import atomic


def write_polydata(points: np.ndarray, faces: np.ndarray | None, path: Path, ras: bool = False) -> None:
    """The suffix chooses the format. `ras` labels the coordinates as RAS for 3D Slicer, which otherwise assumes LPS."""
    from vtkmodules.util.numpy_support import numpy_to_vtk
    from vtkmodules.vtkCommonCore import vtkPoints, vtkStringArray
    from vtkmodules.vtkCommonDataModel import vtkCellArray, vtkPolyData
    from vtkmodules.vtkIOPLY import vtkPLYWriter
    from vtkmodules.vtkIOXML import vtkXMLPolyDataWriter

    data, nodes, cells = vtkPolyData(), vtkPoints(), vtkCellArray()
    nodes.SetData(numpy_to_vtk(np.ascontiguousarray(points, np.float32), deep=True))
    corners = np.arange(len(points))[None] if faces is None else faces
    cells.SetData(corners.shape[1], numpy_to_vtk(corners.astype(np.int32).ravel(), deep=True))
    data.SetPoints(nodes)
    (data.SetVerts if faces is None else data.SetPolys)(cells)
    if path.suffix == ".ply":
        writer = vtkPLYWriter()
        if ras:
            writer.AddComment("SPACE=RAS")
    else:
        writer = vtkXMLPolyDataWriter()
        writer.SetCompressorTypeToNone()
        writer.EncodeAppendedDataOff()
        if ras:
            space = vtkStringArray()
            space.SetName("SPACE")
            space.InsertNextValue("RAS")
            data.GetFieldData().AddArray(space)
    with atomic(path) as partial:
        writer.SetFileName(str(partial))
        writer.SetInputData(data)
        # The PLY writer does not notice a full disk, but its file is then shorter than the data.
        least = 12 * len(points) + (0 if faces is None else 13 * len(faces))
        if not writer.Write() or writer.GetErrorCode() or len(partial.read_bytes().split(b"end_header\n")[-1]) < least:
            raise CardioformError(f"{path.name} could not be written. Check that the disk has room.")
