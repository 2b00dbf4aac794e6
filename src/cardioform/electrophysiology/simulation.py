"""From a mesh to its activation times and its QRS complex."""

from dataclasses import dataclass

import numpy as np

from cardioform.anatomy.ecg import ECG
from cardioform.anatomy.elements import boundary
from cardioform.anatomy.tetmesh import Surface, TetMesh
from cardioform.electrophysiology.conduction import Conduction
from cardioform.electrophysiology.eikonal import layer_edges, solve, tissue_edges
from cardioform.electrophysiology.potentials import node_weights, potentials_mv
from cardioform.electrophysiology.torso import Torso
from cardioform.errors import CardioformError

# A body's surface raises potentials above those of an unbounded conductor. These gains, of the limb leads and of the
# chest leads, match the amplitudes of the subject who gave the default torso.
_GAINS = np.repeat([4.6, 1.4], [2, 6])[:, None]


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


@dataclass(frozen=True, eq=False)
class Simulation:
    """What `simulate` gives.

    Attributes:
        activation_ms: At each node; NaN where the wave never comes.
        ecg: The QRS complex.
        roots: Each root's node.
        speed_factor: Each element's share of the healthy speed.
        electrodes: (10, 3), in the mesh's coordinates.
        clearance_mm: Each electrode's distance from the heart.
    """

    activation_ms: np.ndarray
    ecg: ECG
    roots: dict[str, int]
    speed_factor: np.ndarray
    electrodes: np.ndarray
    clearance_mm: np.ndarray

    @property
    def qrs_ms(self) -> float:
        """From the first activation to the last."""
        return float(np.nanmax(self.activation_ms) - np.nanmin(self.activation_ms))


def simulate(mesh: TetMesh, conduction: Conduction | None = None, torso: Torso | None = None) -> Simulation:
    """One beat's activation and QRS complex in a `mesh`, by default with healthy `conduction` in the default `torso`.

    >>> heart = cf.generate_cohort(1, "virtual").heart("virtual000001")
    >>> mesh, measures = cf.mesh_heart(heart, size_mm=3)
    >>> 50 < cf.simulate(mesh).qrs_ms < 150
    True
    """
    check_biventricular(mesh)
    conduction = conduction or Conduction()
    electrodes, clearance_mm = (torso or Torso()).place(mesh)
    factors = conduction.speed_factors(mesh)
    activation_ms, roots = activate(mesh, conduction, factors)
    faces, reached = mesh.faces, np.isfinite(activation_ms)
    if factors.min() == 0 or not reached.all():
        faces = boundary(mesh.tets[(factors > 0) & reached[mesh.tets].all(axis=1)], reached)[0]
    used, weights = node_weights(mesh.nodes, faces, electrodes)
    potentials = potentials_mv(weights, activation_ms[used], float(np.nanmax(activation_ms)))
    ecg = ECG(_GAINS * ECG.from_potentials(potentials).independent_mv)
    return Simulation(activation_ms, ecg, roots, factors, electrodes, clearance_mm)


def check_biventricular(mesh: TetMesh) -> None:
    if not (mesh.surface == Surface.RV_ENDO).any():
        raise CardioformError("An ECG needs both ventricles, and this heart has no RV.")
