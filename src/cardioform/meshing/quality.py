"""The checks that every mesh passes before it is handed out."""

import numba
import numpy as np
from scipy import sparse

from cardioform.anatomy.elements import between, cross, dot, incidence
from cardioform.anatomy.tetmesh import Solid, Surface

DIHEDRAL_DEG = (8.0, 165.0)


def element_quality(nodes: np.ndarray, tets: np.ndarray) -> tuple[dict[str, float], np.ndarray]:
    """Measures of the whole mesh, and the elements that are inverted or have a dihedral angle out of bounds."""
    volume, edge, low, high = _shapes(nodes, tets)
    widest, narrowest = np.cos(np.radians(DIHEDRAL_DEG[::-1]))
    measures = {
        "volume_ml": float(volume.sum(dtype=np.float64)) / 1000,
        "mean_edge_mm": edge,
        "min_dihedral_deg": float(np.degrees(np.arccos(min(high.max(), 1)))),
        "max_dihedral_deg": float(np.degrees(np.arccos(max(low.min(), -1)))),
    }
    return measures, np.flatnonzero((volume <= 0) | (low < widest) | (high > narrowest))


def element_volumes(nodes: np.ndarray, tets: np.ndarray) -> np.ndarray:
    """In mm³, negative for an inverted element."""
    return _shapes(nodes, tets)[0]


def pinched_nodes(faces: np.ndarray, count: int) -> np.ndarray:
    """The nodes at which the boundary is not a manifold: their faces do not form one closed fan."""
    return np.flatnonzero(_pinched(faces, *incidence(faces, count)))


def topology_fault(solid: Solid, cavities: int) -> str | None:
    """What is wrong with a solid whose boundary is a manifold, unless it is a ball with cups open at the base."""
    count, tags = len(solid.nodes), solid.face_surface
    corners = solid.surface[solid.faces]
    if ((corners != tags[:, None]) & (corners != Surface.BASE)).any():
        return "two surfaces touch"
    graph = sparse.coo_array(
        (np.ones(2 * len(tags), bool), (solid.faces[:, :2].ravel(), solid.faces[:, 1:].ravel())), (count, count)
    )
    on_boundary = np.count_nonzero(solid.surface)
    if sparse.csgraph.connected_components(graph, directed=False)[0] - (count - on_boundary) != 1:
        return "the wall is in pieces, or encloses a cavity"
    if on_boundary - len(tags) / 2 != 2:
        return "the wall has a tunnel or a bridge"
    # On a sphere, the faces and the inner nodes of a patch give its rim's length if it is a disc.
    for surface in list(Surface)[1 : cavities + 2]:
        faces = solid.faces[tags == surface]
        rim = np.unique(faces[solid.surface[faces] == Surface.BASE])
        if not len(rim) or len(faces) != 2 * np.count_nonzero(solid.surface == surface) + len(rim) - 2:
            return f"{surface.name.lower()} is not one cup, open at the base"
    return None


@numba.njit(cache=True, fastmath=True, error_model="numpy")
def _shapes(nodes: np.ndarray, tets: np.ndarray) -> tuple[np.ndarray, float, np.ndarray, np.ndarray]:
    """Each element's volume, the mean edge, and the lowest and highest cosines of each one's dihedral angles."""
    volume, low, high = np.empty((3, len(tets)), np.float32)
    length = 0.0
    for tet in range(len(tets)):
        o, p, q, r = tets[tet, 0], tets[tet, 1], tets[tet, 2], tets[tet, 3]
        u, v, w = between(nodes, o, p), between(nodes, o, q), between(nodes, o, r)
        for edge in (u, v, w, between(nodes, p, q), between(nodes, p, r), between(nodes, q, r)):
            length += np.sqrt(np.float32(dot(edge, edge)))
        a, b, c = cross(v, w), cross(w, u), cross(u, v)
        d = (-a[0] - b[0] - c[0], -a[1] - b[1] - c[1], -a[2] - b[2] - c[2])
        sa, sb = 1 / np.sqrt(np.float32(dot(a, a))), 1 / np.sqrt(np.float32(dot(b, b)))
        sc, sd = 1 / np.sqrt(np.float32(dot(c, c))), 1 / np.sqrt(np.float32(dot(d, d)))
        ab, ac, ad = dot(a, b) * sa * sb, dot(a, c) * sa * sc, dot(a, d) * sa * sd
        bc, bd, cd = dot(b, c) * sb * sc, dot(b, d) * sb * sd, dot(c, d) * sc * sd
        volume[tet], low[tet], high[tet] = dot(u, a) / 6, -max(ab, ac, ad, bc, bd, cd), -min(ab, ac, ad, bc, bd, cd)
    return volume, length / (6 * len(tets)), low, high


@numba.njit(cache=True)
def _pinched(faces: np.ndarray, start: np.ndarray, members: np.ndarray) -> np.ndarray:
    pinched = np.zeros(len(start) - 1, np.bool_)
    following = np.zeros(len(start) - 1, np.int32)
    for node in range(len(pinched)):
        size, begin = start[node + 1] - start[node], 0
        for face in members[start[node] : start[node + 1]]:
            corner = 0 if faces[face, 0] == node else 1 if faces[face, 1] == node else 2
            begin = faces[face, corner - 2]
            following[begin] = faces[face, corner - 1]
        at = begin
        for walked in range(1, size + 1):
            at = following[at]
            pinched[node] |= (at == begin) != (walked == size)
    return pinched
