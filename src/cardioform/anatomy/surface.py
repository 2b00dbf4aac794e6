"""Cloud to surface: the shell through a set of unordered points."""

import numpy as np
from scipy import ndimage

from cardioform.anatomy.frame import frame_from_landmarks
from cardioform.anatomy.heart import Heart
from cardioform.anatomy.neighbours import nearest
from cardioform.anatomy.rim import end_at_rim, opening_normal, pooled
from cardioform.anatomy.shell import RINGS, SPOKES, Shells, normals
from cardioform.anatomy.wrap import wrap
from cardioform.errors import CardioformError

MIN_POINTS = 200
_CELLS = 32
"""Across a cloud, in the grid that finds its rough outline."""
_WORST_RESIDUAL_CELLS = 2.3
"""A surface lies about 1 from its rough outline, and a solid of 2,000 points or more over 2.7."""


def fit_shells(heart: Heart) -> Shells:
    """The smooth surfaces through each cloud of a `heart`.

    >>> heart = cf.generate_cohort(1, "virtual").heart("virtual000001")
    >>> cf.fit_shells(heart)["ED", "rv_endo"].shape
    (32, 64, 3)
    """
    shells = np.full((*heart.points.shape[:2], RINGS, SPOKES, 3), np.nan)
    for phase, surface in np.ndindex(heart.points.shape[:2]):
        try:
            if heart.has(heart.phases[phase], heart.surfaces[surface]):
                shells[phase, surface] = fit_shell(heart.points[phase, surface])
        except CardioformError as error:
            raise CardioformError(f"{heart.surfaces[surface]} at {heart.phases[phase]}: {error}") from error
    return Shells(shells, heart.phases, heart.surfaces)


def fit_shell(cloud: np.ndarray) -> np.ndarray:
    """The shell through a cup-shaped cloud of shape (n, 3), whose opening faces within about 45 degrees of +z."""
    points = np.asfortranarray(cloud, np.float64)  # NumPy reduces over the points far faster in this order
    if len(points) < MIN_POINTS:
        raise CardioformError(f"Expected at least {MIN_POINTS} points on a surface, got {len(points)}.")
    extent = np.ptp(points, axis=0)
    if extent.min() <= 0.05 * extent.max():
        raise CardioformError("The points do not form a cup-shaped surface: they are flat, or some lie far away.")
    cell = float(extent.prod() ** (1 / 3)) / _CELLS
    spacing = 1.6 * _CELLS * cell / np.sqrt(len(points))  # a cup's area is about 2.5 times its size squared

    rotation = frame_from_landmarks(np.zeros(3), opening_normal(points, cell), np.array([1.0, 0, 0]))[:3, :3]
    points = (rotation.T @ points.T).T
    lift = np.array([0, 0, points[:, 2].max()])
    points -= lift
    centres, counts = pooled(points, cell)

    shell = wrap(centres, cell, max(1.5 * cell, 2.2 * spacing))
    width = max(0.6 * cell, 0.9 * spacing)
    residual = np.average(nearest(shell.reshape(-1, 3), centres)[0], weights=counts)
    if not residual < _WORST_RESIDUAL_CELLS * max(cell, spacing):
        raise CardioformError(
            f"The points do not form a cup-shaped surface: they lie {residual:.1f} mm from their outline, on average."
        )
    shell = _settle(end_at_rim(_settle(shell, centres, counts, width), points), centres, counts, width)
    return (shell + lift) @ rotation.T


def _settle(shell: np.ndarray, points: np.ndarray, counts: np.ndarray, width: float) -> np.ndarray:
    """Smooth the shell over `width`, then move it along its normals onto the points."""
    radius = np.linalg.norm(shell - np.roll(shell, 1, axis=1), axis=2).sum(axis=1) / (2 * np.pi)
    damping = np.exp(-0.5 * (np.arange(SPOKES // 2 + 1) * width / (radius[:, None] + 1e-9)) ** 2)[..., None]
    rings_wide = width / np.linalg.norm(np.diff(shell, axis=0), axis=2).mean()

    def around(field: np.ndarray) -> np.ndarray:
        return np.fft.irfft(np.fft.rfft(field, axis=1) * damping, axis=1)

    def spread(field: np.ndarray) -> np.ndarray:
        return ndimage.gaussian_filter1d(around(field), rings_wide, axis=0)

    shell = around(shell)
    shell[1:-1] += min(rings_wide**2 / 2, 0.25) * np.diff(shell, 2, axis=0)
    outward = normals(shell)
    vertex = nearest(shell.reshape(-1, 3), points)[1]
    # Flat triangles sag below each vertex's tangent plane. It is the triangles that should pass through the points.
    bend = np.roll(shell, 1, axis=1) + np.roll(shell, -1, axis=1) - 2 * shell
    bend[1:-1] += np.diff(shell, 2, axis=0)
    weight, *moments = (np.bincount(vertex, w, RINGS * SPOKES) for w in (counts, *(points.T * counts)))
    weight, moment = weight.reshape(RINGS, SPOKES, 1), np.stack(moments, axis=1).reshape(shell.shape)
    support = spread(weight)
    support = np.maximum(support, 0) + 0.05 * support.mean(axis=1, keepdims=True) + 1e-9
    for _ in range(2):
        offset = spread(np.einsum("ijk,ijk->ij", moment - weight * (shell + bend / 8), outward)[..., None]) / support
        offset[0] = offset[0].mean()
        shell = shell + offset * outward
    return shell
