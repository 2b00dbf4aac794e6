"""How the heart moved between breath-holds: a rigid motion for each plane, and how large one is likely to be."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.spatial.transform import Rotation

from cardioform.anatomy.contours import Contours
from cardioform.anatomy.slices import SHORT_AXIS

_SPREAD = np.array([2.5, 2.5, 2.0, *np.radians([1.6, 1.6, 1.6])])
# With no long-axis view, only the shape that is expected speaks for a tilt or for a shift across the slices.
_SPREAD_OF_STACK = np.array([2.5, 2.5, 0.7, *np.radians([0.7, 0.7, 0.7])])


@dataclass(frozen=True, eq=False)
class Motion:
    """For each plane, a shift and a rotation vector (plane, 6) about its pivot, and their standard deviations."""

    values: np.ndarray
    spread: np.ndarray
    pivots: np.ndarray

    @classmethod
    def of(cls, contours: Contours, poses: np.ndarray) -> "Motion":
        """From a 4x4 matrix for each plane, in the stack's frame."""
        pivots = np.array([plane.normal * (plane.origin @ plane.normal) for plane in contours.planes])
        turns = Rotation.from_matrix(poses[:, :3, :3])
        values = np.hstack([poses[:, :3, 3] + turns.apply(pivots) - pivots, turns.as_rotvec()])
        spread = _SPREAD_OF_STACK if contours.views == (SHORT_AXIS,) else _SPREAD
        return cls(values, np.tile(spread, (len(pivots), 1)), pivots)

    @cached_property
    def rotations(self) -> np.ndarray:
        return Rotation.from_rotvec(self.values[:, 3:]).as_matrix()

    def apply(self, points: np.ndarray, planes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The points of these planes once moved, and their offsets from the pivots."""
        arms = np.einsum("nij,nj->ni", self.rotations[planes], points - self.pivots[planes])
        return arms + (self.pivots + self.values[:, :3])[planes], arms

    def matrices(self) -> np.ndarray:
        poses = np.tile(np.eye(4), (len(self.values), 1, 1))
        poses[:, :3, :3] = self.rotations
        poses[:, :3, 3] = self.apply(np.zeros(3), np.arange(len(poses)))[0]
        return poses
