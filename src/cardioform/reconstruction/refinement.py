"""Surfaces and slice poses together, against the subject's own contours.

Each surface is its start, plus modes of the population if there are any, plus a smooth Gaussian displacement field.
Each plane has a rigid pose that all phases share. With the contour points matched to vertices, their distances are
linear in all of these, so the most probable fit is a few Cholesky factorisations. Matching and solving alternate.
"""

from dataclasses import dataclass
from functools import cache

import numpy as np
from scipy.linalg import cho_factor, cho_solve, solve_triangular
from scipy.spatial.transform import Rotation

from cardioform.anatomy.contours import Contours, area_vector, evenly
from cardioform.anatomy.neighbours import nearest
from cardioform.anatomy.shell import RINGS, SPOKES, normals
from cardioform.anatomy.slices import SHORT_AXIS


@dataclass(frozen=True)
class Prior:
    """Standard deviations, and the distances over which they are correlated."""

    shift_mm: float = 2.5
    through_mm: float = 2.0
    tilt_degrees: float = 1.6
    broad_mm: float = 3.0
    broad_reach_mm: float = 40.0
    fine_mm: float = 0.8
    fine_reach_mm: float = 14.0
    rv_factor: float = 1.5
    noise_mm: float = 0.4
    drawn_mm: float = 0.4
    drawn_reach_mm: float = 12.0
    step_mm: float = 5.0
    leniency: tuple[float, ...] = (5, 3, 1.5, 1, 1)
    """The noise's factor in each round: early matches are rough."""


@dataclass(frozen=True, eq=False)
class _Samples:
    """Points of one surface at one phase, with their planes, outward normals within those, and error covariance."""

    points: np.ndarray
    planes: np.ndarray
    outward: np.ndarray
    covariance: np.ndarray


def refine(
    starts: np.ndarray,
    contours: Contours,
    phases: tuple[str, ...],
    surfaces: tuple[str, ...],
    poses: np.ndarray,
    modes: np.ndarray | None = None,
    hold_poses: bool = False,
    prior: Prior | None = None,
) -> tuple[np.ndarray, np.ndarray]:
    """The shells (phase, surface, RINGS, SPOKES, 3) and a pose for each plane, given first guesses at both.

    `modes` (surface, vertex, 3, mode) are the displacements at one standard deviation.
    """
    prior = prior or Prior()
    modes = np.zeros((len(surfaces), RINGS * SPOKES, 3, 0), np.float32) if modes is None else modes
    samples = {(p, s): _sample(contours, phases[p], surfaces[s], prior) for p, s in np.ndindex(starts.shape[:2])}
    pivots = np.array([plane.normal * (plane.origin @ plane.normal) for plane in contours.planes])
    spread = np.array([_pose_spread(plane.view, prior) for plane in contours.planes])
    turns = Rotation.from_matrix(poses[:, :3, :3])
    motion = np.hstack([poses[:, :3, 3] + turns.apply(pivots) - pivots, turns.as_rotvec()])  # (plane, 6)
    free, count = 0 if hold_poses else motion.size, modes.shape[-1]
    kernel, shells = _kernel(prior), starts.copy()
    for leniency in prior.leniency:
        # The shared unknowns, in standard deviations: all poses, then each phase's weights of the modes.
        precision, pull, solved = np.eye(free + count * len(phases)), np.zeros(free + count * len(phases)), []
        rotations = Rotation.from_rotvec(motion[:, 3:]).as_matrix()
        for (p, s), sample in samples.items():
            arms = np.einsum("nij,nj->ni", rotations[sample.planes], sample.points - pivots[sample.planes])
            points = arms + (pivots + motion[:, :3])[sample.planes]
            vertex, normal, doubt = _match(shells[p, s], points, sample.outward, leniency)
            gaps = np.einsum("ni,ni->n", points - starts[p, s].reshape(-1, 3)[vertex], normal)
            design = np.zeros((len(points), free + count))
            design[:, free:] = np.einsum("ni,nim->nm", normal.astype(np.float32), modes[s, vertex])
            if free:
                levers = np.hstack([normal, np.cross(arms, normal)])
                gaps -= np.einsum("ni,ni->n", levers, motion[sample.planes])
                np.put_along_axis(design, 6 * sample.planes[:, None] + np.arange(6), -levers * spread[sample.planes], 1)
            scale = prior.rv_factor**2 if surfaces[s] == "rv_endo" else 1
            rows = kernel[vertex]
            covariance = scale * rows[:, vertex] * (normal @ normal.T) + sample.covariance
            covariance[np.diag_indices(len(points))] += (leniency * prior.noise_mm) ** 2 + doubt
            root = cho_factor(covariance, lower=True, overwrite_a=True, check_finite=False)[0]
            white = solve_triangular(root, np.column_stack([design, gaps]), lower=True, check_finite=False)
            used, products = np.r_[:free, free + p * count : free + (p + 1) * count], white.T @ white
            precision[np.ix_(used, used)] += products[:-1, :-1]
            pull[used] += products[:-1, -1]
            solved.append((p, s, used, root, white, scale * normal, rows))
        unknown = cho_solve(cho_factor(precision, check_finite=False), pull, check_finite=False)
        motion = unknown[:free].reshape(-1, 6) * spread if free else motion
        for p, s, used, root, white, normal, rows in solved:
            forces = solve_triangular(root, white @ np.r_[-unknown[used], 1], lower=True, trans=1, check_finite=False)
            field = rows.T @ (forces[:, None] * normal).astype(np.float32)
            field += (modes[s].reshape(field.size, count) @ unknown[used[free:]].astype(np.float32)).reshape(-1, 3)
            shells[p, s] = starts[p, s] + field.reshape(RINGS, SPOKES, 3)
    poses = np.tile(np.eye(4), (len(motion), 1, 1))
    poses[:, :3, :3] = Rotation.from_rotvec(motion[:, 3:]).as_matrix()
    poses[:, :3, 3] = motion[:, :3] + pivots - np.einsum("nij,nj->ni", poses[:, :3, :3], pivots)
    return shells, poses


def _pose_spread(view: str, prior: Prior) -> np.ndarray:
    through = prior.through_mm if view == SHORT_AXIS else prior.shift_mm
    return np.array([prior.shift_mm, prior.shift_mm, through, *[np.radians(prior.tilt_degrees)] * 3])


def _sample(contours: Contours, phase: str, surface: str, prior: Prior) -> _Samples:
    points, planes, outward = [], [], []
    for curve in contours.find(phase, surface):
        plane = contours.planes[curve.plane]
        points.append(evenly(curve.points, plane.view == SHORT_AXIS, prior.step_mm))
        planes.append(np.full(len(points[-1]), curve.plane))
        facing = plane.normal * np.sign(area_vector(curve.points) @ plane.normal)
        outward.append(np.cross(np.gradient(points[-1], axis=0), facing))
    at, on, out = (np.concatenate(part) for part in (points, planes, outward))
    # Whoever draws a contour errs the same way along a stretch of it.
    squares = (at**2).sum(axis=1)
    near = np.exp((2 * at @ at.T - squares - squares[:, None]) / (2 * prior.drawn_reach_mm**2))
    covariance = prior.drawn_mm**2 * near * (on[:, None] == on)
    return _Samples(at, on, out / (np.linalg.norm(out, axis=1, keepdims=True) + 1e-9), covariance)


def _match(
    shell: np.ndarray, points: np.ndarray, outward: np.ndarray, leniency: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each point's vertex, the normal there, and the variance in mm² that doubt about the match adds."""
    vertices = shell.reshape(-1, 3)
    # Looking from a little outside finds the right wall where the RV is thin.
    vertex = nearest(vertices, points + 0.6 * leniency * outward)[1]
    normal, offset = normals(shell).reshape(-1, 3)[vertex], points - vertices[vertex]
    gap = np.einsum("ni,ni->n", offset, normal)
    beyond_rim = (vertex >= (RINGS - 1) * SPOKES) * np.maximum((offset**2).sum(axis=1) - gap**2 - 6, 0)
    wrong_wall = np.einsum("ni,ni->n", normal, outward) < 0
    return vertex, normal, (gap**2 / (4 * leniency)) ** 2 + beyond_rim + 100 * wrong_wall


@cache
def _kernel(prior: Prior) -> np.ndarray:
    """The covariance of the displacements of any two vertices, by their distance on a typical ventricle."""
    along_mm = np.linspace(0, 100, RINGS)
    angle = np.minimum(along_mm / 32, np.pi / 2)
    radius, z = 32 * np.sin(angle), along_mm - 32 * (angle + np.cos(angle))
    across = 2 * np.multiply.outer(np.outer(radius, radius), 1 - np.cos(np.arange(SPOKES) * 2 * np.pi / SPOKES))
    distance = np.sqrt((np.subtract.outer(radius, radius) ** 2 + np.subtract.outer(z, z) ** 2)[..., None] + across)
    table = np.zeros(distance.shape, np.float32)
    for size, reach in ((prior.broad_mm, prior.broad_reach_mm), (prior.fine_mm, prior.fine_reach_mm)):
        scaled = np.sqrt(5) * distance / reach
        table += size**2 * (1 + scaled + scaled**2 / 3) * np.exp(-scaled)  # Matérn 5/2
    apart = np.subtract.outer(np.arange(SPOKES), np.arange(SPOKES))
    return table[:, :, apart].transpose(0, 2, 1, 3).reshape(RINGS * SPOKES, -1)
