"""From a mesh to its activation times and its QRS complex."""

from dataclasses import dataclass

import numpy as np

from cardioform.anatomy.ecg import ECG
from cardioform.anatomy.elements import boundary
from cardioform.anatomy.tetmesh import Surface, TetMesh
from cardioform.electrophysiology.activation import activate
from cardioform.electrophysiology.conduction import Conduction
from cardioform.electrophysiology.potentials import node_weights, potentials_mv
from cardioform.electrophysiology.torso import Torso
from cardioform.errors import CardioformError

# A body's surface raises potentials above those of an unbounded conductor. These gains, of the limb leads and of the
# chest leads, match the amplitudes of the subject who gave the default torso.
_GAINS = np.repeat([4.6, 1.4], [2, 6])[:, None]


@dataclass(frozen=True, eq=False)
class Simulation:
    activation_ms: np.ndarray
    """At each node; NaN where the wave never comes."""
    ecg: ECG
    roots: dict[str, int]
    """Each root's node."""
    speed_factor: np.ndarray
    """Each element's share of the healthy speed."""
    electrodes: np.ndarray
    """(10, 3), in the mesh's coordinates."""
    clearance_mm: np.ndarray
    """Each electrode's distance from the heart."""

    @property
    def qrs_ms(self) -> float:
        """From the first activation to the last."""
        return float(np.nanmax(self.activation_ms) - np.nanmin(self.activation_ms))


def simulate(mesh: TetMesh, conduction: Conduction | None = None, torso: Torso | None = None) -> Simulation:
    """One beat's activation and QRS complex; by default, with healthy conduction in the default torso."""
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
