"""A TetMesh as the named arrays that its files hold."""

from collections.abc import Mapping

import numpy as np

from cardioform.anatomy.elements import boundary
from cardioform.anatomy.tetmesh import COORDINATES, Surface, TetMesh

OF_NODES = ("surface", "apex_base", "transmural", "rotation_deg", "ventricle")
OF_ELEMENTS = ("region", "aha", "fibre", "sheet")
MATRICES = ("frame", "to_source")
Arrays = Mapping[str, np.ndarray]


def named_arrays(mesh: TetMesh) -> tuple[dict[str, np.ndarray], dict[str, np.ndarray], dict[str, np.ndarray]]:
    """Those of the nodes, of the elements, and of the whole mesh."""
    of_nodes, of_elements, matrices = (
        {name: getattr(mesh, name) for name in names} for names in (OF_NODES, (*OF_ELEMENTS, "normal"), MATRICES)
    )
    return of_nodes | mesh.coordinates, of_elements, matrices


def restored_mesh(
    nodes: np.ndarray, tets: np.ndarray, of_nodes: Arrays, of_elements: Arrays, matrices: Arrays
) -> TetMesh | None:
    """The mesh of `named_arrays`, or None if one is missing or the nodes have been moved."""
    groups = ((of_nodes, OF_NODES), (of_elements, OF_ELEMENTS), (matrices, MATRICES))
    if not all(name in data for data, names in groups for name in names):
        return None
    own = {name: np.array(data[name]) for data, names in groups for name in names}
    if not _in_its_frame(nodes, own):
        return None
    whole = all(name in of_nodes for name in COORDINATES)
    coordinates = {name: np.array(of_nodes[name]) for name in COORDINATES if whole}
    faces, face_tets = boundary(tets, np.ones(len(nodes), bool))
    return TetMesh(nodes=nodes, tets=tets, faces=faces, face_tets=face_tets, coordinates=coordinates, **own)


def _in_its_frame(nodes: np.ndarray, own: Arrays) -> bool:
    """Whether the nodes still lie where the stored frame says: a viewer's transform moves them and leaves it."""
    lv = own["surface"] == Surface.LV_ENDO
    x, y, z = ((nodes[lv] - own["frame"][:3, 3]) @ own["frame"][:3, :3]).T
    turned = np.cos(np.arctan2(y, x) - np.radians(own["rotation_deg"][lv]))
    return bool(lv.any() and np.median(turned) > 0.98 and 20 < np.ptp(z) < 200 and abs(z.mean()) < 15)
