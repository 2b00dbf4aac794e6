"""When the wave reaches each node of a mesh."""

import numpy as np

from cardioform.anatomy.tetmesh import Surface, TetMesh
from cardioform.electrophysiology.conduction import Conduction
from cardioform.electrophysiology.eikonal import layer_edges, solve, tissue_edges


def activate(mesh: TetMesh, conduction: Conduction, factors: np.ndarray) -> tuple[np.ndarray, dict[str, int]]:
    """Each node's activation time in ms, NaN if it has none, and each root's node.

    The fast layer is the endocardial surface itself. It has no thickness, so the element size does not change it.
    """
    speeds = (conduction.fibre_cm_s / 100, conduction.transmural_cm_s / 100, conduction.normal_cm_s / 100)
    parts = [_slowed(mesh.tets, tissue_edges(mesh.nodes, mesh.tets, mesh.fibre, mesh.sheet, speeds), factors)]
    if conduction.endocardial_cm_s:
        inner = mesh.face_surface >= Surface.LV_ENDO
        edges = layer_edges(mesh.nodes, mesh.faces[inner], conduction.endocardial_cm_s / 100)
        parts.append(_slowed(mesh.faces[inner], edges, factors[mesh.face_tets[inner]]))
    alive = np.zeros(len(mesh.nodes), bool)
    alive[mesh.faces[factors[mesh.face_tets] > 0]] = True
    roots = {name: root.node(mesh, alive) for name, root in conduction.roots.items()}
    start_ms = np.full(len(mesh.nodes), np.inf)
    np.minimum.at(start_ms, list(roots.values()), [root.delay_ms for root in conduction.roots.values()])
    return solve(start_ms, *parts), roots


def _slowed(cells: np.ndarray, squared: np.ndarray, factors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    if factors.min() == 1:
        return cells, squared
    living = factors > 0
    return cells[living], squared[living] / factors[living, None] ** 2
