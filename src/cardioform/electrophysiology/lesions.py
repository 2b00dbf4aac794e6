"""Scar and ischaemia, and the ways to say where in the wall they lie."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass

import numpy as np

from cardioform.anatomy.aha import segment_centre
from cardioform.anatomy.elements import cell_means
from cardioform.anatomy.frame import transform
from cardioform.anatomy.neighbours import nearest
from cardioform.anatomy.slices import MYOCARDIUM, SHORT_AXIS, Slice
from cardioform.anatomy.tetmesh import Region, TetMesh
from cardioform.errors import CardioformError, check_choice, check_range

TERRITORIES = {"lad": (1, 2, 7, 8, 13, 14, 17), "rca": (3, 4, 9, 10, 15), "lcx": (5, 6, 11, 12, 16)}
"""The AHA segments of each coronary artery (Cerqueira et al., 2002)."""
_LAD_IN_RV_DEG = (40, 180)  # the RCA has the rest of the RV's free wall
_DRAWN_SHARE = (0.3, 0.9)
_RIPPLES, _RIPPLE_MM, _ROUGHNESS = 6, 40.0, 0.25  # the outline of a drawn scar
_LENGTH_PER_DEG = 0.006  # a degree around a typical LV, as a share of its length
_ISCHAEMIC_SLOWING = 0.25
_PLACES = ("segments", "centre", "nodes", "territory", "labelled")


def node_at(mesh: TetMesh, nodes: np.ndarray, apex_base: float, rotation_deg: float) -> int:
    """Which of `nodes` is nearest to these coordinates."""
    turn = (mesh.rotation_deg[nodes] - rotation_deg + 180) % 360 - 180
    return int(nodes[np.hypot(mesh.apex_base[nodes] - apex_base, _LENGTH_PER_DEG * turn).argmin()])


@dataclass(frozen=True)
class Lesion:
    """A part of the wall."""

    segments: tuple[int, ...] = ()
    depth: tuple[float, float] = (0.0, 1.0)
    _: KW_ONLY
    centre: tuple[float, float] | None = None
    radius_mm: float | None = None
    nodes: tuple[int, ...] = ()
    territory: str | None = None
    share: float | None = None
    seed: int = 0
    ventricle: str = "lv"
    labelled: bool = False

    def __post_init__(self) -> None:
        if len(given := [name for name in _PLACES if getattr(self, name)]) != 1:
            raise CardioformError(
                f"Expected a lesion to have one of {', '.join(_PLACES)}, got {' and '.join(given) or 'none'}."
            )
        if any(segment not in range(1, 18) for segment in self.segments):
            raise CardioformError(f"Expected a lesion's segments to be from 1 to 17, got {list(self.segments)}.")
        for depth in self.depth:
            check_range("a lesion's depth", depth, 0, 1)
        if len(self.depth) != 2 or self.depth[0] >= self.depth[1]:
            raise CardioformError(f"Expected a lesion's depth as [from, to], such as [0, 0.5], got {list(self.depth)}.")
        if not all(isinstance(node, int | np.integer) and node >= 0 for node in self.nodes):
            raise CardioformError("Expected a lesion's nodes to be whole numbers, counted from 0.")
        if not isinstance(self.labelled, bool):
            raise CardioformError(f"Expected labelled to be true or false, got {self.labelled!r}.")
        check_choice("a lesion's ventricle", self.ventricle, ("lv", "rv", "both"))
        if self.centre:
            if not isinstance(self.centre, tuple | list) or len(self.centre) != 2:
                raise CardioformError(f"Expected a centre as [apex_base, rotation_deg], got {self.centre!r}.")
            check_range("a centre's apex_base", self.centre[0], 0, 1)
            check_range("a centre's rotation_deg", self.centre[1], -360, 360)
            check_range("the radius_mm about a centre", self.radius_mm, 1, 150)
        if self.territory:
            check_choice("a territory", self.territory, TERRITORIES)
            if type(self.seed) is not int or self.seed < 0:
                raise CardioformError(f"Expected a seed to be a whole number from 0, got {self.seed!r}.")
            if self.share is not None:
                check_range("a share of the territory", self.share, 0.01, 1)
        for name, used, needs in (
            ("radius_mm", self.radius_mm is not None and not self.centre, "centre"),
            ("share or seed", (self.share is not None or self.seed) and not self.territory, "territory"),
            ("ventricle", self.ventricle != "lv" and not (self.centre or self.territory), "centre or a territory"),
        ):
            if used:
                raise CardioformError(f"A lesion's {name} goes with a {needs}, and this one has {given[0]}.")

    def elements(self, mesh: TetMesh) -> np.ndarray:
        """The indices of the mesh's elements that it holds."""
        if self.labelled:
            raise CardioformError("A labelled lesion needs the subject's masks. Give the cohort, or call in_masks.")
        if self.segments:
            elements = np.flatnonzero(np.isin(mesh.aha, self.segments))
        elif self.nodes:
            elements = self._among_nodes(mesh)
        else:
            elements = self._in_disc(mesh) if self.centre else self._drawn(mesh)
        depth = cell_means(mesh.transmural, mesh.tets[elements])
        return elements[(depth >= self.depth[0]) & (depth <= self.depth[1])]

    def nearness(self, mesh: TetMesh, border_mm: float) -> np.ndarray:
        """At each node: 1 in the lesion, falling to 0 across its border. With no border it is 0 everywhere."""
        inside = np.flatnonzero(np.bincount(mesh.tets[self.elements(mesh)].ravel()))
        nearness = np.zeros(len(mesh.nodes))
        if border_mm and len(inside):
            own = mesh.nodes[inside]
            near = ((mesh.nodes > own.min(0) - border_mm) & (mesh.nodes < own.max(0) + border_mm)).all(axis=1)
            nearness[near] = np.maximum(1 - nearest(own, mesh.nodes[near])[0] / border_mm, 0)
        return nearness

    def in_masks(self, mesh: TetMesh, slices: Sequence[Slice], phase: str = "ED") -> tuple[int, ...]:
        """The LV's nodes whose nearest pixel of myocardium, within a slice's spacing, is labelled as scar."""
        stack = [piece for piece in slices if (piece.view, piece.phase) == (SHORT_AXIS, phase)]
        if not any(piece.scar is not None and piece.scar.any() for piece in stack):
            return ()
        places, scarred = [], []
        for piece in stack:
            wall = piece.labels == MYOCARDIUM
            places.append(transform(mesh.frame @ piece.to_world, np.pad(np.argwhere(wall), [(0, 0), (0, 1)])))
            scarred.append(np.zeros(wall.sum(), bool) if piece.scar is None else piece.scar[wall])
        left = np.flatnonzero(mesh.ventricle == 0)
        distance, pixel = nearest(np.vstack(places), mesh.nodes[left])
        seen = distance <= np.linalg.norm(stack[0].to_world[:3, 2])
        return tuple(left[seen & np.concatenate(scarred)[pixel]].tolist())

    def _among_nodes(self, mesh: TetMesh) -> np.ndarray:
        if max(self.nodes) >= len(mesh.nodes):
            raise CardioformError(f"A lesion has node {max(self.nodes)}, and the mesh's last is {len(mesh.nodes) - 1}.")
        listed = np.zeros(len(mesh.nodes), np.float32)
        listed[list(self.nodes)] = 1
        corners = cell_means(listed, mesh.tets)
        # Every other element that is half listed is taken, so that the lesion neither grows nor shrinks.
        elements = np.flatnonzero((corners > 0.5) | ((corners == 0.5) & (listed[mesh.tets.min(axis=1)] > 0)))
        if not (corners > 0.5).any():
            raise CardioformError("No element has three of a lesion's nodes. Check that they are of this mesh.")
        return elements

    def _in_ventricle(self, mesh: TetMesh) -> np.ndarray:
        right = mesh.region == Region.RV
        return {"lv": ~right, "rv": right, "both": np.ones_like(right)}[self.ventricle]

    def _in_disc(self, mesh: TetMesh) -> np.ndarray:
        assert self.centre
        assert self.radius_mm
        nodes = np.flatnonzero((mesh.ventricle == (self.ventricle == "rv")) & (np.abs(mesh.transmural - 0.5) < 0.3))
        if not len(nodes):
            raise CardioformError(f"A lesion is in the {self.ventricle.upper()}, where this mesh has no wall.")
        away = np.linalg.norm(mesh.nodes - mesh.nodes[node_at(mesh, nodes, *self.centre)], axis=1)
        return np.flatnonzero((cell_means(away, mesh.tets) <= self.radius_mm) & self._in_ventricle(mesh))

    def _drawn(self, mesh: TetMesh) -> np.ndarray:
        """The share of the territory that is nearest to a drawn point, by a distance that ripples."""
        assert self.territory
        rng, segments = np.random.default_rng(self.seed), TERRITORIES[self.territory]
        supplied = np.isin(mesh.aha, segments)
        if self.territory != "lcx":
            turn = mesh.rotation_deg[mesh.tets[:, 0]]
            front = (turn > _LAD_IN_RV_DEG[0]) & (turn < _LAD_IN_RV_DEG[1])
            supplied |= (mesh.region == Region.RV) & (front == (self.territory == "lad"))
        if not len(elements := np.flatnonzero(supplied & self._in_ventricle(mesh))):
            raise CardioformError(f"The {self.territory.upper()} supplies none of this {self.ventricle.upper()}.")
        # An infarct starts far along its artery, so never in a basal segment.
        height, angle = segment_centre(int(rng.choice([segment for segment in segments if 6 < segment < 17])))
        nodes = np.flatnonzero(np.bincount(mesh.tets[elements].ravel()))
        middle = nodes[np.abs(mesh.transmural[nodes] - 0.5) < 0.3]
        centre = node_at(mesh, middle, height + rng.uniform(-0.15, 0.15), angle + rng.uniform(-30, 30))
        offsets = (mesh.nodes - mesh.nodes[centre]) @ mesh.frame[:3, :3]
        ripple = np.sin(offsets @ rng.normal(0, np.pi / _RIPPLE_MM, (3, _RIPPLES)) + rng.uniform(0, 7, _RIPPLES))
        away = np.linalg.norm(offsets, axis=1) * np.exp(_ROUGHNESS * ripple.sum(axis=1) / np.sqrt(_RIPPLES))
        away, drawn = cell_means(away, mesh.tets[elements]), rng.uniform(*_DRAWN_SHARE)
        return elements[away <= np.quantile(away, self.share or drawn)]


@dataclass(frozen=True)
class Scar(Lesion):
    """Scar within a transmural `depth`, from 0 at the endocardium to 1. One of the first five attributes places it.

    Attributes:
        segments: These AHA segments.
        centre, radius_mm: Within that radius of the mid-wall point at (`apex_base`, `rotation_deg`).
        nodes: The elements most of whose nodes are these, counted from 0.
        territory, share, seed: Drawn at random where the `lad`, `lcx` or `rca` supplies. By default the share of
            that territory is drawn too, from 0.3 to 0.9.
        labelled: Where the subject's masks have a scar label. `in_masks` gives those nodes.
        ventricle: For a centre or a territory: the `lv` with the septum, the `rv`'s free wall, or `both`.
        speed_factor: Its share of the healthy speed. 0 makes it dead.
        border_mm, border_speed_factor: The border zone's width, and its share of the healthy speed. Living cells in
            the scar, and less and less those across its border, have a longer and lower action potential.

    >>> scar = cf.Scar(centre=(0.5, 180), radius_mm=20, depth=(0, 0.5), border_speed_factor=0.5)
    """

    speed_factor: float = 0.0
    border_mm: float = 8.0
    border_speed_factor: float = 1.0

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.speed_factor != 0:
            check_range("a speed_factor other than 0", self.speed_factor, 0.01, 1)
        check_range("border_mm", self.border_mm, 0, 30)
        check_range("border_speed_factor", self.border_speed_factor, 0.01, 1)

    def with_border(self, mesh: TetMesh) -> np.ndarray:
        """Which elements are in the scar or in its border zone."""
        return (self.nearness(mesh, self.border_mm) > 0)[mesh.tets].all(axis=1)


@dataclass(frozen=True)
class Ischaemia(Lesion):
    """Tissue that is acutely ischaemic, with a `severity` up to 1, placed by the same attributes as a `Scar`.

    It conducts more slowly, and its action potential is shorter and lower. Those attributes are `segments`, `depth`,
    `centre`, `radius_mm`, `nodes`, `territory`, `share`, `seed`, `ventricle` and `labelled`.
    """

    severity: float = 1.0

    def __post_init__(self) -> None:
        super().__post_init__()
        check_range("severity", self.severity, 0, 1)

    @property
    def speed_factor(self) -> float:
        return 1 - _ISCHAEMIC_SLOWING * self.severity
