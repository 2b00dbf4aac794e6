"""The Chamfer distance between two shells as if both were densely sampled, without sampling them.

A vertex's distance to the other shell is taken to the tangent plane of its nearest vertex there, plus any overhang
beyond the rim. The nearest vertex is found by walking downhill from the vertex with the same index, which needs
no tree.
"""

import numba
import numpy as np
import torch
from torch import Tensor

from cardioform.anatomy.elements import Vector, cross, dot
from cardioform.anatomy.shell import RINGS, SPOKES

FLOOR_MM = 0.6
"""About the distance between two samplings of one surface. It also rounds off the loss at zero."""
TETHER = 0.03
"""The weight of the distance between vertices of the same index, which keeps a shell from sliding into folds."""


def shell_distance(shells: Tensor, targets: np.ndarray) -> Tensor:
    """Millimetres, with a gradient, for each of a stack of `shells` (..., RINGS, SPOKES, 3)."""
    terms = distance_terms(shells.detach().float().cpu().numpy(), targets)
    value, gradient = (torch.from_numpy(term).to(shells.device) for term in terms[:2])
    return value + ((shells - shells.detach()) * gradient).sum(dim=(-3, -2, -1))


def distance_terms(shells: np.ndarray, targets: np.ndarray, curvature: bool = False) -> tuple[np.ndarray, ...]:
    """The distances, their gradient and, if asked for, each vertex's 3 x 3 block of the Gauss-Newton matrix."""
    a, b = (np.ascontiguousarray(stack, np.float32).reshape(-1, RINGS, SPOKES, 3) for stack in (shells, targets))
    value, gradient = np.zeros(len(a), np.float32), np.zeros_like(a)
    blocks = np.zeros((*a.shape, 3 if curvature else 0), np.float32)
    for n in range(len(a)):
        value[n] = _accumulate(a[n], b[n], gradient[n], blocks[n])
    return (
        value.reshape(shells.shape[:-3]),
        gradient.reshape(shells.shape),
        blocks.reshape(*shells.shape, blocks.shape[-1]),
    )


@numba.njit(cache=True, fastmath=True, inline="always")
def _step(a: np.ndarray, i: int, j: int, b: np.ndarray, k: int, m: int) -> Vector:
    return a[i, j, 0] - b[k, m, 0], a[i, j, 1] - b[k, m, 1], a[i, j, 2] - b[k, m, 2]


@numba.njit(cache=True, fastmath=True, inline="always")
def _tangents(shell: np.ndarray, i: int, j: int) -> tuple[Vector, Vector]:
    """Around and up. Their cross product is the outward normal, as long as four times the vertex's area."""
    around = _step(shell, i, (j + 1) % SPOKES, shell, i, (j + SPOKES - 1) % SPOKES)
    return around, _step(shell, min(i + 1, RINGS - 1), j, shell, i - 1, j)


@numba.njit(cache=True, fastmath=True, inline="always")
def _walk(source: np.ndarray, i: int, j: int, other: np.ndarray, k: int, m: int) -> tuple[int, int]:
    gap = _step(source, i, j, other, k, m)
    best, moved = dot(gap, gap), True
    while moved:
        moved = False
        for up, around in ((1, 0), (-1, 0), (0, 1), (0, SPOKES - 1)):
            ring, spoke = min(max(k + up, 1), RINGS - 1), (m + around) % SPOKES
            gap = _step(source, i, j, other, ring, spoke)
            if dot(gap, gap) < best * 0.9999:
                best, k, m, moved = dot(gap, gap), ring, spoke, True
    return k, m


@numba.njit(cache=True, fastmath=True, error_model="numpy")
def _accumulate(shell: np.ndarray, target: np.ndarray, gradient: np.ndarray, blocks: np.ndarray) -> float:
    total, areas = 0.0, np.zeros((RINGS, SPOKES))
    for forward in (True, False):
        source, other = (shell, target) if forward else (target, shell)
        for i in range(1, RINGS):
            for j in range(SPOKES):
                normal = cross(*_tangents(source, i, j))
                areas[i, j] = np.sqrt(dot(normal, normal))
        half = 0.5 / areas.sum()
        for j in range(SPOKES):
            for i in range(1, RINGS):
                share = areas[i, j] * half
                k, m = _walk(source, i, j, other, i, j)
                gap = _step(source, i, j, other, k, m)
                around, up = _tangents(other, k, m)
                normal = cross(around, up)
                beyond = cross(normal, around)
                off = dot(gap, normal) / (dot(normal, normal) + 1e-12)
                over = max(dot(gap, beyond), 0.0) / (dot(beyond, beyond) + 1e-12) if k == RINGS - 1 else 0.0
                distance = np.sqrt(off * dot(gap, normal) + over * dot(gap, beyond) + FLOOR_MM**2)
                total += share * distance
                ring, spoke, sign = (i, j, 1.0) if forward else (k, m, -1.0)
                slip = _step(shell, i, j, target, i, j)
                tether = TETHER * share / np.sqrt(dot(slip, slip) + FLOOR_MM**2)
                total += tether * (dot(slip, slip) + FLOOR_MM**2)
                for p in range(3):
                    gradient[ring, spoke, p] += sign * share / distance * (off * normal[p] + over * beyond[p])
                    gradient[i, j, p] += tether * slip[p]
                if blocks.shape[3]:
                    flat = share / distance / (dot(normal, normal) + 1e-12)
                    edge = share / distance / (dot(beyond, beyond) + 1e-12) if over > 0 else 0.0
                    for p in range(3):
                        blocks[i, j, p, p] += tether
                        for q in range(3):
                            blocks[ring, spoke, p, q] += flat * normal[p] * normal[q] + edge * beyond[p] * beyond[q]
    return total
