"""openCARP's text files: micrometres, and nodes numbered from 0."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv

from cardioform.anatomy.tetmesh import Surface, TaggedMesh, TetMesh
from cardioform.errors import CardioformError
from cardioform.formats.atomic import atomic
from cardioform.formats.meshes.arrays import OF_NODES, Arrays

_SURFACE_FILES = {surface: f"{surface.name.lower()}.vtx" for surface in Surface}


def carp_files(pts: Path) -> list[Path]:
    """The files of the mesh whose nodes are in `pts`."""
    return [pts.with_suffix(f".{ending}") for ending in ("pts", "elem", "lon", *_SURFACE_FILES.values())]


def write_carp(mesh: TetMesh, pts: Path, tags: np.ndarray, fields: Arrays) -> None:
    """Write nodes, elements with their `tags`, fibres with their sheets, each surface, and each field as a .dat."""
    _, elem, lon, *lists = carp_files(pts)
    write_points(mesh.nodes, pts)
    _write(elem, len(mesh.tets), [pa.repeat("Tt", len(mesh.tets)), *mesh.tets.T, tags])
    _write(lon, 2, [*mesh.fibre.round(5).T, *mesh.sheet.round(5).T])
    for surface, path in zip(Surface, lists, strict=True):
        write_nodes(np.flatnonzero(mesh.surface == surface), path)
        faces = mesh.faces[mesh.face_surface == surface]
        _write(path.with_suffix(".surf"), len(faces), [pa.repeat("Tr", len(faces)), *faces.T])
    coordinates = {name: getattr(mesh, name) for name in OF_NODES[1:]} | mesh.coordinates
    for name, values in ({name: own.round(5) for name, own in coordinates.items()} | dict(fields)).items():
        _write(pts.with_suffix(f".{name}.{'dat' if values.ndim == 1 else 'vec'}"), None, np.atleast_2d(values.T))


def write_points(points_mm: np.ndarray, path: Path) -> None:
    _write(path, len(points_mm), (1000 * points_mm).round(2).T)


def write_nodes(nodes: np.ndarray, path: Path) -> None:
    _write(path, f"{len(nodes)}\nintra", [nodes])


def read_carp(pts: Path) -> TaggedMesh:
    """Read what `write_carp` writes. The fibres may be absent."""
    _, elem, lon, *lists = carp_files(pts)
    nodes, elements = _read(pts, 1, float, 3) / 1000, _read(elem, 1, int, 4, kind="Tt")
    surface = np.zeros(len(nodes), np.uint8)
    for tag, path in reversed(list(zip(Surface, lists, strict=True))):
        listed = _read(path, 2, int, 1)
        if listed.min() < 0 or listed.max() >= len(nodes):
            raise CardioformError(f"Expected nodes 0 to {len(nodes) - 1} in {path.name}.")
        surface[listed] = tag
    if not lon.exists():
        return TaggedMesh(nodes, elements, surface)
    vectors = _read(lon, 1, float, 6)
    return TaggedMesh(nodes, elements, surface, vectors[:, :3], vectors[:, 3:] if vectors.shape[1] == 6 else None)


def _write(path: Path, header: object, columns: Iterable[np.ndarray]) -> None:
    table = pa.table({str(index): column for index, column in enumerate(columns)})
    with atomic(path) as partial, partial.open("wb") as file:
        file.write(b"" if header is None else f"{header}\n".encode())
        pa.csv.write_csv(table, file, pa.csv.WriteOptions(include_header=False, delimiter=" ", quoting_style="none"))


def _read(path: Path, header_lines: int, dtype: type, columns: int, kind: str | None = None) -> np.ndarray:
    try:
        table = pd.read_csv(path, sep=r"\s+", header=None, skiprows=header_lines, comment="#")
        if kind and (table.pop(0) != kind).any():
            raise CardioformError(f"Expected only tetrahedra ({kind}) in {path.name}.")
        return table.iloc[:, :columns].astype(dtype).to_numpy()
    except CardioformError:
        raise
    except (OSError, ValueError) as error:
        raise CardioformError(f"{path.name} is missing, or is not in openCARP's text format.") from error
