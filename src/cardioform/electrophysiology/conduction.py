"""How the ventricles conduct: speeds, roots, scar and ischaemia."""

from dataclasses import dataclass, field

import numpy as np

from cardioform.anatomy.elements import cell_means
from cardioform.anatomy.tetmesh import Surface, TetMesh
from cardioform.errors import CardioformError, check_choice, check_range

_WALLS = {"lv": (Surface.LV_ENDO, 0), "rv_septum": (Surface.RV_ENDO, 0), "rv_free_wall": (Surface.RV_ENDO, 1)}
_LENGTH_PER_DEG = 0.006  # a degree around a typical LV, as a share of its length
_ISCHAEMIC_SLOWING = 0.25


@dataclass(frozen=True)
class Root:
    """A site of earliest activation, which fires at `delay_ms`.

    It is the endocardial node of `wall` (`lv`, `rv_septum` or `rv_free_wall`) that is nearest to `apex_base`, from 0
    to 1, and to `rotation_deg`, which is 0 at mid-septum and 90 at the anterior wall.
    """

    wall: str
    apex_base: float
    rotation_deg: float
    delay_ms: float = 0.0

    def __post_init__(self) -> None:
        check_choice("a root's wall", self.wall, _WALLS)
        check_range("apex_base", self.apex_base, 0, 1)
        check_range("rotation_deg", self.rotation_deg, -360, 360)
        check_range("delay_ms", self.delay_ms, 0, 1000)

    @staticmethod
    def near(mesh: TetMesh, node: int) -> "Root":
        """The root at this endocardial node."""
        wall = (
            "lv" if mesh.surface[node] == Surface.LV_ENDO else "rv_free_wall" if mesh.ventricle[node] else "rv_septum"
        )
        return Root(wall, round(float(mesh.apex_base[node]), 3), round(float(mesh.rotation_deg[node]), 1))

    def node(self, mesh: TetMesh, alive: np.ndarray | bool = True) -> int:
        surface, ventricle = _WALLS[self.wall]
        nodes = np.flatnonzero((mesh.surface == surface) & (mesh.ventricle == ventricle) & alive)
        if not len(nodes):
            raise CardioformError(f"A root is on the wall {self.wall}, where this mesh has no living endocardium.")
        turn = (mesh.rotation_deg[nodes] - self.rotation_deg + 180) % 360 - 180
        return int(nodes[np.hypot(mesh.apex_base[nodes] - self.apex_base, _LENGTH_PER_DEG * turn).argmin()])


@dataclass(frozen=True)
class Lesion:
    """A part of the wall."""

    segments: tuple[int, ...]
    depth: tuple[float, float] = (0.0, 1.0)

    def __post_init__(self) -> None:
        if not self.segments or any(segment not in range(1, 18) for segment in self.segments):
            raise CardioformError(f"Expected a lesion's segments to be from 1 to 17, got {list(self.segments)}.")
        for depth in self.depth:
            check_range("a lesion's depth", depth, 0, 1)
        if len(self.depth) != 2 or self.depth[0] >= self.depth[1]:
            raise CardioformError(f"Expected a lesion's depth as [from, to], such as [0, 0.5], got {list(self.depth)}.")

    def elements(self, mesh: TetMesh) -> np.ndarray:
        elements = np.flatnonzero(np.isin(mesh.aha, self.segments))
        depth = cell_means(mesh.transmural, mesh.tets[elements])
        return elements[(depth >= self.depth[0]) & (depth <= self.depth[1])]


@dataclass(frozen=True)
class Scar(Lesion):
    """The tissue of these AHA `segments` within a transmural `depth`, from 0 at the endocardium to 1.

    It conducts at `speed_factor` times the healthy speed, and 0 makes it dead. Its living cells, and less and less
    those within `border_mm` of it, have a longer and lower action potential.
    """

    speed_factor: float = 0.0
    border_mm: float = 8.0

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.speed_factor != 0:
            check_range("a speed_factor other than 0", self.speed_factor, 0.01, 1)
        check_range("border_mm", self.border_mm, 0, 30)


@dataclass(frozen=True)
class Ischaemia(Lesion):
    """The tissue of these AHA `segments` within a transmural `depth`, acutely ischaemic with a `severity` up to 1.

    It conducts more slowly, and its action potential is shorter and lower.
    """

    severity: float = 1.0

    def __post_init__(self) -> None:
        super().__post_init__()
        check_range("severity", self.severity, 0, 1)

    @property
    def speed_factor(self) -> float:
        return 1 - _ISCHAEMIC_SLOWING * self.severity


ROOTS = {
    "lv_septum": Root("lv", 0.75, -30, 0),
    "lv_anterior": Root("lv", 0.5, 120, 8),
    "lv_posterior_septal": Root("lv", 0.3, 300, 21),
    "lv_posterior_lateral": Root("lv", 0.6, 210, 24),
    "rv_septum": Root("rv_septum", 0.45, 25, 6),
    "rv_anterior": Root("rv_free_wall", 0.65, 55, 5),
    "rv_posterior": Root("rv_free_wall", 0.5, -45, 32),
}
"""The seven homologous sites of a healthy heart, as chosen by benchmarks/roots.py."""


@dataclass(frozen=True)
class Conduction:
    """How a heart conducts. The defaults are those of a healthy one.

    Attributes:
        fibre_cm_s, transmural_cm_s, normal_cm_s: The speeds along the fibres, through the wall, and square to both.
        endocardial_cm_s: The speed of the fast layer. 0 removes it.
        roots, scar, ischaemia: Each `Root` by name, any `Scar`, and any `Ischaemia`.
        strength_mv: The jump in potential across the wave front, which scales the whole ECG.
        upstroke_ms: The SD of the Gaussian over which each node's voltage rises.
    """

    fibre_cm_s: float = 67.0
    transmural_cm_s: float = 30.0
    normal_cm_s: float = 17.0
    endocardial_cm_s: float = 120.0
    roots: dict[str, Root] = field(default_factory=ROOTS.copy)
    scar: tuple[Scar, ...] = ()
    ischaemia: tuple[Ischaemia, ...] = ()
    strength_mv: float = 28.0
    upstroke_ms: float = 2.5

    def __post_init__(self) -> None:
        for name in ("fibre_cm_s", "transmural_cm_s", "normal_cm_s"):
            check_range(name, getattr(self, name), 2, 500)
        if self.endocardial_cm_s != 0:
            check_range("an endocardial_cm_s other than 0", self.endocardial_cm_s, 5, 1000)
        check_range("strength_mv", self.strength_mv, 1, 200)
        check_range("upstroke_ms", self.upstroke_ms, 0.5, 10)
        if not self.roots:
            raise CardioformError("Expected at least one root, got none.")

    @property
    def label(self) -> str:
        """How outputs describe this conduction."""
        return "healthy default" if self == Conduction() else "custom"

    def speed_factors(self, mesh: TetMesh) -> np.ndarray:
        """Each element's share of the healthy speed. Where lesions overlap, the slowest holds."""
        factors = np.ones(len(mesh.tets), np.float32)
        lesions: tuple[Scar | Ischaemia, ...] = (*self.scar, *self.ischaemia)
        for lesion in lesions:
            elements = lesion.elements(mesh)
            factors[elements] = np.minimum(factors[elements], lesion.speed_factor)
        return factors
