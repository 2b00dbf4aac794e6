"""From a Heart to a checked tetrahedral mesh, if memory holds it."""

import math
from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import psutil

from cardioform.anatomy.elements import boundary
from cardioform.anatomy.frame import transform
from cardioform.anatomy.heart import SURFACES, Heart
from cardioform.anatomy.surface import fit_shells
from cardioform.anatomy.tetmesh import Solid, Surface, TetMesh
from cardioform.errors import CardioformError, check_range
from cardioform.meshing.coordinates import annotate
from cardioform.meshing.fibres import Fibres
from cardioform.meshing.quality import element_quality, pinched_nodes, topology_fault
from cardioform.meshing.stuffing import Lattice
from cardioform.meshing.wall import RV_WALL_MM, Wall, build_wall

SIZE_MM = 1.5
SIZES_MM = (0.1, 3.0)
RV_WALLS_MM = (1.5, 12.0)
_SIDE_PER_EDGE = 1.1  # the lattice's cube, over the mean edge that it gives
_LOCAL_REPAIRS = 12
# Each further attempt rounds crevices more, by a factor, and lowers the basal plane, in millimetres.
_ATTEMPTS = ((1.0, 0), (1.3, 0), (1.7, 1), (2.1, 3), (1.3, 6), (2.6, 6), (1.7, 10), (3.0, 15))


def mesh_heart(
    heart: Heart,
    size_mm: float = SIZE_MM,
    phase: str = "ED",
    *,
    rv_wall_mm: float | None = None,
    fibres: Fibres | None = None,
    coordinates: bool = False,
) -> tuple[TetMesh, dict[str, float]]:
    """The wall of a `heart` at one `phase`, in the heart frame, with edges of `size_mm` on average.

    Args:
        rv_wall_mm: The thickness of the RV's free wall, at least twice `size_mm`. By default it is 3, or that least.
        fibres: Their rule and angles.
        coordinates: Add Cobiveco's and UVC's, if the heart has an RV.

    Returns:
        The mesh, and its measures: counts, quality, and the millilitres that repair added and the basal cut
        removed.
    """
    check_size(size_mm, rv_wall_mm)
    surfaces = SURFACES if "rv_endo" in heart.surfaces else ("lv_endo", "lv_epi")
    shells = fit_shells(heart.select([phase], surfaces)).at(phase)
    solid, measures = mesh_shells(shells, size_mm, rv_wall_mm)
    return annotate(solid, shells["lv_endo"], np.eye(4), heart.to_source, fibres, coordinates), measures


def mesh_shells(
    shells: Mapping[str, np.ndarray], size_mm: float, rv_wall_mm: float | None = None
) -> tuple[Solid, dict[str, float]]:
    """Tetrahedra that fill the wall of the shells lv_endo, lv_epi and, if given, rv_endo, and their measures."""
    thinnest_mm = thinnest_wall_mm(size_mm)
    for rounding, lower_mm in _ATTEMPTS:
        wall = build_wall(shells, thinnest_mm, rounding * thinnest_mm / 2, lower_mm, rv_wall_mm)
        affordable_jobs(wall.measures["wall_ml"], size_mm)
        solid, quality, fault = _stuff(wall, size_mm)
        if not (fault := fault or topology_fault(solid, len(shells) - 1)):
            counts = {"nodes": len(solid.nodes), "elements": len(solid.tets)}
            return replace(solid, nodes=transform(wall.frame, solid.nodes)), counts | quality | wall.measures
    raise CardioformError(f"These surfaces do not form ventricles, even after repair: {fault}. Check the points.")


def thinnest_wall_mm(size_mm: float) -> float:
    """No element may reach from one side of a wall to the other."""
    return max(RV_WALL_MM, 2 * size_mm)


def check_size(size_mm: float, rv_wall_mm: float | None = None) -> None:
    if not SIZES_MM[0] <= size_mm <= SIZES_MM[1]:
        raise CardioformError(f"Expected an element size from {SIZES_MM[0]} to {SIZES_MM[1]:g} mm, got {size_mm:g}.")
    if rv_wall_mm is not None:
        check_range("the RV wall's thickness in mm", rv_wall_mm, *RV_WALLS_MM)
        if rv_wall_mm < 2 * size_mm:
            raise CardioformError(
                f"An RV wall of {rv_wall_mm:g} mm is too thin for elements of {size_mm:g} mm. "
                f"Use a --size of {rv_wall_mm / 2:g} or less."
            )


def _stuff(wall: Wall, size_mm: float) -> tuple[Solid, dict[str, float], str | None]:
    """Fill the wall, adding a little tissue wherever the boundary is pinched or an element is poor."""
    lattice = Lattice.sample(wall.grid, wall.depth, _SIDE_PER_EDGE * size_mm)
    for _ in range(_LOCAL_REPAIRS):
        nodes, tets, on_surface, on_top = lattice.stuff()
        faces, face_tets = boundary(tets, on_surface | on_top)
        quality, poor = element_quality(nodes, tets)
        flawed = np.concatenate([pinched_nodes(faces, len(nodes)), tets[poor].ravel()])
        if not len(flawed):
            break
        lattice.thicken(nodes[flawed], 0.1 * size_mm)
    surface = np.zeros(len(nodes), np.uint8)
    surface[faces] = Surface.BASE
    sides = (surface > 0) & ~on_top
    surface[sides] = wall.surface_at(nodes[sides])
    return Solid(nodes, tets, surface, faces, face_tets), quality, "the wall is pinched" if len(flawed) else None


_ELEMENTS_PER_CUBE = 9.8  # in a cube whose side is the element size
_BYTES_PER_ELEMENT = 200
_WORKER_BYTES = 400e6


def affordable_jobs(wall_ml: float, size_mm: float) -> int:
    """How many such walls can be meshed and simulated at once. If not even one, that is an error."""
    needed = _BYTES_PER_ELEMENT * _ELEMENTS_PER_CUBE * 1000 * wall_ml / size_mm**3
    free = psutil.virtual_memory().available
    if needed > free:
        fitting = math.ceil(100 * size_mm * (needed / free) ** (1 / 3)) / 100
        raise CardioformError(
            f"Elements of {size_mm:g} mm in {wall_ml:.0f} mL of wall need about {needed / 1e9:.1f} GB of memory, and "
            f"{free / 1e9:.1f} GB is free. Use a --size of {fitting:g} or more."
        )
    return max(int(free / (needed + _WORKER_BYTES)), 1)
