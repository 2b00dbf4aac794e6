"""Breath-hold shifts of the short-axis slices, from the stack alone."""

import numpy as np

from cardioform.anatomy.contours import Contours
from cardioform.anatomy.rings import area_mm2

_SHIFT_MM = 3.0
_BEND_MM, _BEND_LENGTH_MM = 1.2, 30.0
_SLOPE = 0.3


def slice_shifts(contours: Contours) -> np.ndarray:
    """For each plane, the 4x4 translation that puts its slice back, given contours in the stack's frame.

    The centres of a surface's sections lie on a gently bent line. What they leave it by in every phase and surface of
    one slice is that slice's shift; the posterior mean of this Gaussian model separates the two.
    """
    curves = [c for c in contours.find(short=True) if c.surface != "rv_endo" and c.phase in contours.key_phases]
    centres = np.array([curve.points.mean(axis=0) for curve in curves])
    radii = np.sqrt([area_mm2(curve.points) / np.pi for curve in curves])
    z = centres[:, 2]
    on_plane = np.equal.outer([curve.plane for curve in curves], np.arange(len(contours.planes)))
    phases, surfaces = np.array([(curve.phase, curve.surface) for curve in curves]).T
    same_phase, same_surface = phases[:, None] == phases, surfaces[:, None] == surfaces
    line = 20**2 + _SLOPE**2 * np.outer(z, z)
    bend = _BEND_MM**2 * np.exp(-0.5 * (np.subtract.outer(z, z) / _BEND_LENGTH_MM) ** 2)
    shape = (line + bend) * (1 + 0.5 * same_phase + 0.5 * (same_phase & same_surface))
    # The small sections at the apex say less about where the slice is.
    noise = np.diag((0.7 + 8 / radii) ** 2)
    covariance = shape + noise + _SHIFT_MM**2 * (on_plane @ on_plane.T)
    poses = np.tile(np.eye(4), (len(contours.planes), 1, 1))
    poses[:, :2, 3] = -(_SHIFT_MM**2) * on_plane.T @ np.linalg.solve(covariance, centres[:, :2])
    return poses
