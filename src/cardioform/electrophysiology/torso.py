"""Where the ten electrodes are."""

from dataclasses import dataclass

import numpy as np

from cardioform.anatomy.body import PLAUSIBLE
from cardioform.anatomy.ecg import ELECTRODES
from cardioform.anatomy.elements import unit
from cardioform.anatomy.frame import transform
from cardioform.anatomy.tetmesh import Surface, TetMesh
from cardioform.errors import CardioformError, check_choice, check_range

REFERENCE_MM = np.array(
    [
        [-106, 175, 38, 171],
        [168, 68, 226, 228],
        [-29, -136, -215, 219],
        [200, -205, -75, 236],
        [115, 31, -6, 51],
        [86, 39, -31, 43],
        [65, 35, -57, 50],
        [45, 26, -83, 59],
        [-55, 31, -85, 72],
        [-113, 25, -17, 84],
    ],
    float,
)
"""x, y, z in the heart frame and the distance to the heart of each electrode of one real subject (DTI004 in Camps et
al., doi:10.1016/j.media.2024.103361)."""
HEIGHT_CM, WEIGHT_KG = PLAUSIBLE["height_cm"], PLAUSIBLE["weight_kg"]
_REFERENCE_KG_PER_CM = 70 / 170  # the build that the default torso is taken to have
_LEAST_DEFAULT_MM = 30.0  # from the heart to any electrode of the default torso
_NEAREST_MM, _LEAST_LIMB_MM = (5, 150), 50


@dataclass(frozen=True, eq=False)
class Torso:
    """The default torso for a body of this size, or else the user's own `electrodes` or torso `surface`.

    Attributes:
        height_cm, weight_kg: The body's size, which scales the default torso if both are given.
        electrodes: (10, 3), in the order of `ELECTRODES`.
        surface: Triangles, as (k, 3 corners, 3).
        coordinates: What those two are given in: `source`, the input's own world coordinates, or `heart`, the heart
            frame.
    """

    height_cm: float | None = None
    weight_kg: float | None = None
    electrodes: np.ndarray | None = None
    surface: np.ndarray | None = None
    coordinates: str = "source"

    def __post_init__(self) -> None:
        for name, bounds in (("height_cm", HEIGHT_CM), ("weight_kg", WEIGHT_KG)):
            if getattr(self, name) is not None:
                check_range(name, getattr(self, name), *bounds)
        check_choice("coordinates", self.coordinates, ("source", "heart"))
        if self.electrodes is not None and self.surface is not None:
            raise CardioformError("Expected either electrodes or a torso surface, got both.")
        if self.electrodes is not None and (
            np.shape(self.electrodes) != (10, 3) or not np.isfinite(self.electrodes).all()
        ):
            raise CardioformError(f"Expected x, y and z for each of the electrodes {', '.join(ELECTRODES)}.")

    @property
    def label(self) -> str:
        """How outputs describe these electrodes."""
        if self.electrodes is not None:
            return "given"
        if self.surface is not None:
            return "on the given torso"
        return "default torso, body-sized" if self.height_cm and self.weight_kg else "default torso"

    def place(self, mesh: TetMesh) -> tuple[np.ndarray, np.ndarray]:
        """The electrodes in the mesh's coordinates, and each one's distance from the epicardium in mm."""
        to_heart = np.linalg.inv(mesh.frame)
        epi = transform(to_heart, mesh.nodes[np.isin(mesh.surface, [Surface.EPI, Surface.BASE])])
        given = to_heart @ np.linalg.inv(mesh.to_source) if self.coordinates == "source" else np.eye(4)
        rays = unit(REFERENCE_MM[:, :3])
        if self.electrodes is not None:
            placed = transform(given, np.asarray(self.electrodes, float))
        elif self.surface is not None:
            placed = rays * _last_hits(rays, transform(given, self.surface))[:, None]
        else:
            placed = rays * _clear_of(epi, rays, np.maximum(self._girth() * REFERENCE_MM[:, 3], _LEAST_DEFAULT_MM))
        clearance = np.array([np.linalg.norm(epi - electrode, axis=1).min() for electrode in placed])
        if not _NEAREST_MM[0] <= clearance.min() <= _NEAREST_MM[1] or clearance[:3].min() < _LEAST_LIMB_MM:
            raise CardioformError(
                f"The nearest electrode is {clearance.min():.0f} mm from the heart, and the nearest limb electrode "
                f"{clearance[:3].min():.0f} mm. Check that they are in millimetres, in {self.coordinates} coordinates."
            )
        if (unit(placed) * rays)[ELECTRODES.index("V1") :].sum() < 0:
            raise CardioformError(
                "The chest electrodes lie behind the heart. If the positions are LPS, as DICOM's are, head their "
                "columns l, p, s."
            )
        return transform(mesh.frame, placed), clearance

    def _girth(self) -> float:
        """The body's width over the reference's, as for cylinders of one density."""
        if self.height_cm and self.weight_kg:
            return float(np.sqrt(self.weight_kg / self.height_cm / _REFERENCE_KG_PER_CM))
        return 1.0


def _clear_of(points: np.ndarray, rays: np.ndarray, gaps: np.ndarray) -> np.ndarray:
    """How far along each ray from the origin a ball of its gap last touches the points, as a column."""
    along = rays @ points.T
    room = gaps[:, None] ** 2 + along**2 - np.einsum("ij,ij->i", points, points)
    return np.where(room >= 0, along + np.sqrt(np.abs(room)), 0).max(axis=1, keepdims=True)


def _last_hits(rays: np.ndarray, triangles: np.ndarray) -> np.ndarray:
    """How far along each ray from the origin it last crosses a triangle."""
    cones = np.cross(np.roll(triangles, -1, axis=1), np.roll(triangles, -2, axis=1))
    volumes = np.einsum("ij,ij->i", triangles[:, 0], cones[:, 0])
    distances = []
    for name, ray in zip(ELECTRODES, rays, strict=True):
        shares = cones @ ray * np.sign(volumes)[:, None]
        hit = (shares.min(axis=1) >= 0) & (shares.sum(axis=1) > 0)
        if not hit.any():
            raise CardioformError(
                f"The torso surface has no skin in the direction of {name}. Give one that is closed, in millimetres "
                "and around the heart, or give the electrodes' positions."
            )
        distances.append((np.abs(volumes[hit]) / shares[hit].sum(axis=1)).max())
    return np.array(distances)
