"""Carrying a field from one heart to another, by Cobiveco's coordinates."""

import numba
import numpy as np

from cardioform.anatomy.elements import between, cell_means, cross, dot, incidence
from cardioform.anatomy.neighbours import nearest
from cardioform.anatomy.tetmesh import TetMesh
from cardioform.errors import CardioformError
from cardioform.meshing.universal import with_coordinates

_RADIUS_MM, _DEPTH_MM = 60.0, 6.0  # of a typical ventricle, laid flat as a disc
_MOST_STEPS = 8


def carry_field(values: np.ndarray, source: TetMesh, target: TetMesh) -> np.ndarray:
    """The `values` of `source`, at the places in `target` that have the same Cobiveco coordinates.

    Args:
        values: One row for each node of `source`, or for each element. The result is laid out likewise. Floats at
            nodes are interpolated. Integers and booleans are labels, and take the nearest value. Vectors are carried
            component by component, and are not turned.
        source, target: Meshes of both ventricles. Coordinates are computed for one that has none.
    """
    values = np.asarray(values)
    if not values.ndim or len(values) not in (len(source.nodes), len(source.tets)):
        raise CardioformError(
            f"Expected a value for each of the source's {len(source.nodes):,} nodes or {len(source.tets):,} elements, "
            f"got an array of shape {values.shape}."
        )
    of_nodes = len(values) == len(source.nodes)
    elements, weights = locate(with_coordinates(source), with_coordinates(target), of_nodes)
    if not of_nodes:
        return values[elements]
    corners = source.tets[elements]
    if values.dtype.kind not in "fc":
        return values[corners[np.arange(len(corners)), weights.argmax(axis=1)]]
    weights = weights.reshape(*weights.shape, *[1] * (values.ndim - 1))
    # A corner of no weight does not pass on its NaN.
    return (weights * np.where(weights > 0, values[corners], 0)).sum(axis=1)


def locate(source: TetMesh, target: TetMesh, of_nodes: bool) -> tuple[np.ndarray, np.ndarray]:
    """For each node or element of `target`, the element of `source` at that place, and the weights of its corners."""
    right = target.coordinates["cobiveco_tv"]
    right = (right if of_nodes else cell_means(right, target.tets)) > 0.5
    elements, weights = np.empty(len(right), np.int64), np.empty((len(right), 4))
    start, members = incidence(source.tets, len(source.nodes))
    for side in (False, True):
        places, wanted = _laid_flat(source, side), _laid_flat(target, side)
        wanted = (wanted if of_nodes else cell_means(wanted, target.tets))[right == side]
        own = (source.coordinates["cobiveco_tv"] == side) & (np.diff(start) > 0)
        seeds = np.flatnonzero(own)[nearest(places[own], wanted)[1]].astype(source.tets.dtype)
        elements[right == side], weights[right == side] = _walk(places, own, source.tets, start, members, wanted, seeds)
    return elements, weights


def _laid_flat(mesh: TetMesh, right: bool) -> np.ndarray:
    """One ventricle as a thick disc, with no seam or pole. The other continues it beyond the septal surface."""
    tv, tm, rt, ab = (mesh.coordinates[f"cobiveco_{name}"].astype(float) for name in ("tv", "tm", "rt", "ab"))
    radius, angle = _RADIUS_MM * ab, 2 * np.pi * rt
    return np.column_stack([radius * np.cos(angle), radius * np.sin(angle), _DEPTH_MM * np.where(tv == right, tm, -tm)])


@numba.njit(cache=True, fastmath=True, error_model="numpy")
def _walk(
    places: np.ndarray,
    own: np.ndarray,
    tets: np.ndarray,
    start: np.ndarray,
    members: np.ndarray,
    wanted: np.ndarray,
    seeds: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """From each seed, search the elements around the best one so far, until one holds the point or none is nearer."""
    elements, weights = np.zeros(len(wanted), np.int64), np.zeros((len(wanted), 4))
    seen, trial = np.full(len(tets), -1, np.int64), np.empty(4)
    for point in range(len(wanted)):
        best, around = 1e30, seeds[point : point + 1]
        for _ in range(_MOST_STEPS):
            before = best
            for node in around:
                for slot in range(start[node], start[node + own[node]]):
                    tet = members[slot]
                    if seen[tet] != point and best > 1e-10:
                        seen[tet] = point
                        miss = _weigh(places, tets, tet, wanted[point], trial)
                        if miss < best:
                            best, elements[point] = miss, tet
                            weights[point] = trial
            if best <= 1e-10 or best == before:
                break
            around = tets[elements[point]]
    return elements, weights


@numba.njit(cache=True, fastmath=True, error_model="numpy")
def _weigh(places: np.ndarray, tets: np.ndarray, tet: int, point: np.ndarray, weights: np.ndarray) -> float:
    """Set the corners' weights for a point, none negative, and return the squared distance by which they miss it."""
    home = tets[tet, 0]
    u, v, w = (
        between(places, home, tets[tet, 1]),
        between(places, home, tets[tet, 2]),
        between(places, home, tets[tet, 3]),
    )
    way = (point[0] - places[home, 0], point[1] - places[home, 1], point[2] - places[home, 2])
    volume = dot(u, cross(v, w))
    scale = 1 / volume if abs(volume) > 1e-12 else 0.0
    b, c, d = scale * dot(way, cross(v, w)), scale * dot(way, cross(w, u)), scale * dot(way, cross(u, v))
    a, b, c, d = max(1 - b - c - d, 0.0), max(b, 0.0), max(c, 0.0), max(d, 0.0)
    scale = 1 / (a + b + c + d)
    weights[0], weights[1], weights[2], weights[3] = a * scale, b * scale, c * scale, d * scale
    miss = 0.0
    for i in range(3):
        miss += (scale * (b * u[i] + c * v[i] + d * w[i]) - way[i]) ** 2
    return miss
