"""Reading and writing any file through VTK."""

import logging
import warnings
from pathlib import Path
from typing import Any

import numpy as np

from cardioform.errors import CardioformError
from cardioform.formats.atomic import atomic


def read_vtk(path: Path) -> Any:
    """The file's data set, which has points."""
    import pyvista

    # VTK only warns of a file that is cut short, and logs its path.
    disabled = logging.root.manager.disable
    logging.disable(logging.ERROR)
    try:
        with pyvista.vtk_verbosity("off"), warnings.catch_warnings(action="error", category=UserWarning):
            data = pyvista.read(path)
    except (OSError, ValueError, RuntimeError, UserWarning) as error:
        raise CardioformError(f"{path.name} is missing, truncated, or not a mesh that VTK can read.") from error
    finally:
        logging.disable(disabled)
    if not getattr(data, "n_points", 0):
        raise CardioformError(f"{path.name} is empty, truncated or corrupt.")
    return data


def read_triangles(path: Path) -> np.ndarray:
    """The triangles (k, 3 corners, 3) of any surface that VTK reads."""
    surface = read_vtk(path).extract_surface(algorithm="dataset_surface").triangulate()
    if not len(surface.faces):
        raise CardioformError(f"Expected a surface of triangles in {path.name}, got none.")
    return np.array(surface.points, np.float64)[surface.regular_faces]


def write_vtk(writer: Any, data: Any, path: Path) -> None:
    """With one of VTK's XML writers. Python writes the bytes, since VTK's own says nothing clear of a full disk."""
    writer.SetInputData(data)
    # Compression would take longer than a simulation, to save a third.
    writer.SetCompressorTypeToNone()
    writer.EncodeAppendedDataOff()
    writer.WriteToOutputStringOn()
    writer.Write()
    content = writer.GetOutputString()
    with atomic(path) as partial:
        partial.write_bytes(content if isinstance(content, bytes) else content.encode())
