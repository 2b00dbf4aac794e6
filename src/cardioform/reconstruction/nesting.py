"""Keeping the surfaces in their order: the endocardium inside the epicardium, and the RV outside it."""

import numpy as np
from scipy import ndimage

from cardioform.anatomy.neighbours import nearest
from cardioform.anatomy.shell import normals

THINNEST_WALL_MM = 2.0
_SEPTAL_GAP_MM = 0.15


def nested(shells: np.ndarray, surfaces: tuple[str, ...]) -> np.ndarray:
    """One phase's shells, with the outer of each pair pushed clear of the inner."""
    named = dict(zip(surfaces, shells, strict=True))
    for inner, outer, gap in (("lv_endo", "lv_epi", THINNEST_WALL_MM), ("lv_epi", "rv_endo", _SEPTAL_GAP_MM)):
        if inner in named and outer in named:
            named[outer] = _pushed(named[outer], named[inner], gap)
    return np.stack(list(named.values()))


def _pushed(shell: np.ndarray, obstacle: np.ndarray, gap_mm: float) -> np.ndarray:
    rim = shell[-1] - shell[-1].mean(axis=0)
    up = np.linalg.eigh(rim.T @ rim)[1][:, 0]
    towards_base = obstacle[-1].mean(axis=0) - obstacle[0, 0]
    # Nothing stands in the way above the obstacle's rim.
    above = (shell - obstacle[-1].mean(axis=0)) @ (up * np.sign(up @ towards_base))
    reach = np.clip(1.5 - above / 6, 0, 1)
    vertices, outward = obstacle.reshape(-1, 3), normals(obstacle).reshape(-1, 3)
    for spread in (1.2, 0.7, 0):
        index = nearest(vertices, shell.reshape(-1, 3))[1].reshape(shell.shape[:-1])
        normal = outward[index]
        distance = ((shell - vertices[index]) * normal).sum(axis=-1)
        push = (np.maximum(gap_mm - distance, 0) * reach)[..., None] * normal
        # Smoothing carries the far wall of a thin RV along with the near one, and leaves no crease.
        push = ndimage.gaussian_filter(push, (spread, spread, 0), mode=("nearest", "wrap", "nearest"))
        push[0] = push[0].mean(axis=0)
        push[-1] -= np.outer(push[-1] @ up, up)
        shell, reach = shell + push, np.floor(reach)
    return shell
