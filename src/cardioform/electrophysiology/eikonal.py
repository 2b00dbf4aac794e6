"""The anisotropic Eikonal equation on tetrahedra and triangles.

The time is linear in each element. A node's time is the earliest arrival, in a straight line, from any point of the
opposite face of any of its elements. An element is described by the squared travel times along its edges alone, so
one solver serves any anisotropy, and a triangle is a tetrahedron whose fourth node is never reached.
"""

from typing import cast

import numba
import numpy as np

from cardioform.anatomy.elements import between, dot, incidence, row

_EDGES = np.array([[0, 1], [0, 2], [1, 2], [0, 3], [1, 3], [2, 3]])
_EDGE_OF = np.array([[0, 0, 1, 3], [0, 0, 2, 4], [1, 2, 0, 5], [3, 4, 5, 0]], np.uint8)
# Typed as floats, and float32 so that the compiled arithmetic stays in single precision.
_NEVER, _ZERO = cast(tuple[float, float], (np.float32(1e9), np.float32(0)))
_BAND, _TOLERANCE = 0.1, 0.002  # as shares of the time along a typical edge
_compiled = numba.njit(cache=True, fastmath=True, error_model="numpy")
# Left as a call, a kernel rounds one way when it has just been compiled, and another when it comes from the cache.
_inlined = numba.njit(fastmath=True, error_model="numpy", forceinline=True)


def tissue_edges(
    nodes: np.ndarray, tets: np.ndarray, fibre: np.ndarray, sheet: np.ndarray, speeds_mm_ms: tuple[float, float, float]
) -> np.ndarray:
    """Squared travel times (m, 6), given the speeds along the fibre, the sheet and their normal."""
    along, through, across = (float(speed) ** -2 for speed in speeds_mm_ms)
    return _squared_times(nodes, tets, fibre, sheet, along, through, across)


def layer_edges(nodes: np.ndarray, faces: np.ndarray, speed_mm_ms: float) -> np.ndarray:
    """Squared travel times (k, 3) in a conducting surface."""
    edges = nodes[faces[:, _EDGES[:3, 0]]] - nodes[faces[:, _EDGES[:3, 1]]]
    return np.einsum("ijk,ijk->ij", edges, edges) / speed_mm_ms**2


def solve(start_ms: np.ndarray, *parts: tuple[np.ndarray, np.ndarray]) -> np.ndarray:
    """Arrival times, NaN where the wave never comes.

    `start_ms` is infinite at every node but the sources. Each part is tetrahedra or triangles, and their edges' times.
    """
    count, total = len(start_ms), sum(len(cells) for cells, _ in parts)
    elements, squared, at = np.full((total, 4), count, np.int32), np.ones((total, 6), np.float32), 0
    for cells, edges in parts:
        elements[at : at + len(cells), : cells.shape[1]] = cells
        squared[at : at + len(cells), : edges.shape[1]] = edges
        at += len(cells)
    typical = np.sqrt(np.median(squared[:: total // 1000 + 1, 0]))
    times = np.append(np.minimum(start_ms, _NEVER), -_NEVER).astype(np.float32)
    _march(times, elements, squared, *incidence(elements, count + 1), _BAND * typical, _TOLERANCE * typical)
    return np.where(times < _NEVER, times, np.nan)[:-1]


@_compiled
def _squared_times(
    nodes: np.ndarray,
    tets: np.ndarray,
    fibre: np.ndarray,
    sheet: np.ndarray,
    along: float,
    through: float,
    across: float,
) -> np.ndarray:
    squared = np.empty((len(tets), 6), np.float32)
    for tet in range(len(tets)):
        f, s = row(fibre, tet), row(sheet, tet)
        for edge in range(6):
            e = between(nodes, tets[tet, _EDGES[edge, 0]], tets[tet, _EDGES[edge, 1]])
            squared[tet, edge] = (
                across * dot(e, e) + (along - across) * dot(e, f) ** 2 + (through - across) * dot(e, s) ** 2
            )
    return squared


@_compiled
def _march(
    times: np.ndarray,
    elements: np.ndarray,
    squared: np.ndarray,
    start: np.ndarray,
    members: np.ndarray,
    band: float,
    tolerance: float,
) -> None:
    """Pass on the times of the earliest waiting nodes, a narrow band at a time.

    Anisotropy lets a later node improve an earlier one, which then waits again.
    """
    known, waits = np.full(len(times), _NEVER), np.zeros(len(times), np.bool_)
    waiting, due, count = np.empty(len(times), np.int32), np.empty(len(times), np.int32), 0
    for node in range(len(times) - 1):
        if times[node] < _NEVER:
            waiting[count], waits[node] = node, True
            count += 1
    while count:
        earliest, kept, taken = _NEVER, 0, 0
        for slot in range(count):
            earliest = min(earliest, times[waiting[slot]])
        for slot in range(count):
            node = waiting[kept] = due[taken] = waiting[slot]
            taken += times[node] <= earliest + band
            kept += times[node] > earliest + band
        count = kept
        for node in due[:taken]:
            now = known[node] = times[node]
            waits[node] = False
            for slot in range(start[node], start[node + 1]):
                e = members[slot]
                v = (elements[e, 1] == node) + 2 * (elements[e, 2] == node) + 3 * (elements[e, 3] == node)
                a, b, c = elements[e, v ^ 1], elements[e, v ^ 2], elements[e, v ^ 3]
                # The Gram matrix of the edges from this node to the other three.
                aa, bb, cc = (
                    squared[e, _EDGE_OF[v, v ^ 1]],
                    squared[e, _EDGE_OF[v, v ^ 2]],
                    squared[e, _EDGE_OF[v, v ^ 3]],
                )
                ab = np.float32(0.5) * (aa + bb - squared[e, _EDGE_OF[v ^ 1, v ^ 2]])
                bc = np.float32(0.5) * (bb + cc - squared[e, _EDGE_OF[v ^ 2, v ^ 3]])
                ca = np.float32(0.5) * (cc + aa - squared[e, _EDGE_OF[v ^ 3, v ^ 1]])
                ta, tb, tc = known[a] - now, known[b] - now, known[c] - now
                for _ in range(3):
                    best = times[a] - now
                    if best > min(_ZERO, tb, tc):
                        arrival = _arrival(best, aa, ab, ca, bb, bc, cc, tb, tc)
                        if arrival < best:
                            times[a] = now + arrival
                            if not waits[a] and arrival < ta - tolerance:
                                waiting[count], waits[a] = a, True
                                count += 1
                    a, b, c, ta, tb, tc = b, c, a, tb, tc, ta
                    aa, bb, cc, ab, bc, ca = bb, cc, aa, bc, ca, ab


@_inlined
def _arrival(
    best: float, aa: float, ab: float, ac: float, bb: float, bc: float, cc: float, tb: float, tc: float
) -> float:
    """The earliest arrival at a from the face (0, b, c), or anything not below `best` if that cannot be beaten.

    The times at the face's corners are 0, `tb` and `tc`. Its far edge was tried when b or c passed its time on.
    """
    if tb * tb < bb and tc * tc < cc:
        area = bb * cc - bc * bc
        foot_b, foot_c = cc * ab - bc * ac, bb * ac - bc * ab
        slope_b, slope_c = cc * tb - bc * tc, bb * tc - bc * tb
        height, slack = aa * area - ab * foot_b - ac * foot_c, area - tb * slope_b - tc * slope_c
        if slack > 0 and height > 0:
            root = np.sqrt(height * slack)
            lowest = tb * foot_b + tc * foot_c + root
            if lowest >= best * area:
                return best
            b, c = foot_b * slack - slope_b * root, foot_c * slack - slope_c * root
            if min(b, c) >= 0 and b + c <= area * slack:
                return lowest / area
    return min(np.sqrt(aa), _from_edge(aa, ab, bb, tb), _from_edge(aa, ac, cc, tc))


@_inlined
def _from_edge(aa: float, ab: float, bb: float, tb: float) -> float:
    slack = bb - tb * tb
    if slack <= 0:
        return _NEVER
    root = np.sqrt(max(aa * bb - ab * ab, _ZERO) * slack)
    share = ab * slack - tb * root
    return (tb * ab + root) / bb if 0 <= share <= bb * slack else _NEVER
