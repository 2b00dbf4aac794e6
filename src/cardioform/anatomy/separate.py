"""Keeping a heart's surfaces apart."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
from scipy import ndimage

from cardioform.anatomy.neighbours import nearest
from cardioform.anatomy.shell import Shells, normals
from cardioform.anatomy.thickness import offsets

MIN_WALL_MM = 1.0
_NARROWEST_RV_MM, _DEEPEST_FOLD_MM = 2.0, 6.0
Shortfall = tuple[np.ndarray, np.ndarray]
"""How far each vertex has to move, and in which direction."""


def separate(shells: Shells, unfold: bool = False) -> Shells:
    """With the LV's cavity at least `MIN_WALL_MM` inside `lv_epi`, and the RV outside it.

    `unfold` also moves the RV's free wall off its septal side. A blend of smooth modes can put one through the other.
    """
    shells = replace(shells, vertices=shells.vertices.copy())
    rules = [("lv_endo", _thin_wall), ("rv_endo", _inside_lv)]
    if unfold:
        rules.append(("rv_endo", _folded))
    for phase in shells.phases:
        for name, shortfall in rules:
            if shells.has(phase, name) and shells.has(phase, "lv_epi"):
                _push(shells[phase, name], partial(shortfall, shells[phase, "lv_epi"]))
    return shells


def _thin_wall(epi: np.ndarray, lv: np.ndarray) -> Shortfall:
    clearance, outward = offsets(epi, lv)
    return MIN_WALL_MM + clearance, -outward


def _inside_lv(epi: np.ndarray, rv: np.ndarray) -> Shortfall:
    clearance, outward = offsets(epi, rv)
    return -clearance, outward


def _folded(epi: np.ndarray, rv: np.ndarray) -> Shortfall:
    own, outward, short = normals(rv), offsets(epi, rv)[1], np.zeros(rv.shape[:2])
    facing = (own * outward).sum(axis=-1)
    if (free := facing > 0.5).any() and (septal := facing < -0.5).any():
        distance, across = nearest(rv[septal], rv[free])
        behind = ((rv[free] - rv[septal][across]) * own[septal][across]).sum(axis=-1)
        opposed = (own[free] * own[septal][across]).sum(axis=-1) < -0.7
        short[free] = (behind + _NARROWEST_RV_MM) * opposed * (distance < _DEEPEST_FOLD_MM)
    return short, outward * (facing > 0)[..., None]


def _push(shell: np.ndarray, shortfall: Callable[[np.ndarray], Shortfall]) -> None:
    for _ in range(3):
        short, direction = shortfall(shell)
        if short.max() < 0.05:
            return
        # Widened and then smoothed, the push covers every shortfall and leaves no crease.
        modes = ("nearest", "wrap")
        push = ndimage.maximum_filter(np.maximum(short, 0), 5, mode=modes)[..., None] * direction
        move = ndimage.gaussian_filter(push, 1.2, mode=modes, axes=(0, 1))
        move[0] = move[0].mean(axis=0)
        move[..., 2] *= np.linspace(1, 0, len(shell))[:, None]  # the rim stays in its plane
        shell += move
