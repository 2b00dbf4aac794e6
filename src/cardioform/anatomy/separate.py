"""Keeping a heart's surfaces apart."""

from collections.abc import Sequence

import numpy as np
from scipy import ndimage

from cardioform.anatomy.measures import offsets

MIN_WALL_MM = 1.0


def separate(shells: np.ndarray, surfaces: Sequence[str]) -> np.ndarray:
    """Shells (phase, surface, ...) with the LV cavity at least `MIN_WALL_MM` inside `lv_epi`, and the RV outside it."""
    shells = shells.copy()
    if "lv_epi" not in surfaces:
        return shells
    for phase in shells:
        epi = phase[surfaces.index("lv_epi")]
        for name, side, gap in (("lv_endo", -1, MIN_WALL_MM), ("rv_endo", 1, 0.0)):
            if name in surfaces:
                _push(phase[surfaces.index(name)], epi, side, gap)
    return shells


def _push(shell: np.ndarray, epi: np.ndarray, side: int, gap: float) -> None:
    for _ in range(3):
        clearance, outward = offsets(epi, shell)
        short = np.maximum(gap - side * clearance, 0)
        if short.max() < 0.05:
            return
        # Widened and then smoothed, the push covers every shortfall and leaves no crease.
        modes = ("nearest", "wrap")
        push = side * ndimage.maximum_filter(short, 5, mode=modes)[..., None] * outward
        move = ndimage.gaussian_filter(push, 1.2, mode=modes, axes=(0, 1))
        move[0] = move[0].mean(axis=0)
        move[..., 2] *= np.linspace(1, 0, len(shell))[:, None]  # the rim stays in its plane
        shell += move
