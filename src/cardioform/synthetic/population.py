"""An endless population of hearts, made by blending and deforming a few."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from cardioform.anatomy.aha import polar, segment_centre
from cardioform.anatomy.frame import heart_frame, transform
from cardioform.anatomy.heart import SURFACES
from cardioform.errors import CardioformError


@dataclass(frozen=True, eq=False)
class Population:
    """Draws hearts like `shells`, of shape (subject, phase, surface, RINGS, SPOKES, 3), in the heart frame.

    The first phase is ED. Nothing but the shapes is used, so no diagnosis can leak. `strength` scales every change
    but the blend, and `valve_share` is the share of hearts whose base is tilted as a valve plane can be.
    `recombined_share` of the hearts mix several subjects region by region. That keeps the cohort's whole variance and
    stops a network from memorising its subjects, but the surfaces of such a heart may cross.
    `variety` scales further changes, which help a shape model with unseen hearts and may also make surfaces cross.
    """

    shells: np.ndarray
    surfaces: Sequence[str] = SURFACES
    strength: float = 1.0
    valve_share: float = 0.25
    recombined_share: float = 0.0
    variety: float = 0.0

    def __post_init__(self) -> None:
        if "lv_endo" not in self.surfaces:
            raise CardioformError(f"Expected lv_endo among the surfaces, got {', '.join(self.surfaces)}.")

    def draw(self, rng: np.random.Generator) -> np.ndarray:
        """The float32 shells (phase, surface, RINGS, SPOKES, 3) of one new heart, in its own heart frame."""
        recombine = self.recombined_share and rng.random() < self.recombined_share
        shells = self._recombine(rng) if recombine else self._blend(rng)
        endo = self.surfaces.index("lv_endo")
        rv = self.surfaces.index("rv_endo") if "rv_endo" in self.surfaces else None
        if "lv_epi" in self.surfaces:
            self._remodel(shells, endo, self.surfaces.index("lv_epi"), rng)
        if self.variety:
            self._vary(shells, endo, rv, rng)
        self._move_base(shells, endo, rv, rng)
        shells = self._warp(shells, rng)
        to_heart = np.linalg.inv(heart_frame(shells[0, endo], None if rv is None else shells[0, rv]))
        if rv is None:
            to_heart = np.block([[np.eye(3), to_heart[:3, :3].T @ to_heart[:3, 3:]], [np.eye(4)[3:]]])
        return transform(to_heart.astype(np.float32), shells.reshape(-1, 3)).reshape(shells.shape)

    @cached_property
    def _mean(self) -> np.ndarray:
        return np.asarray(self.shells.mean(axis=0, dtype=np.float64), np.float32)

    def _blend(self, rng: np.random.Generator) -> np.ndarray:
        first, second = rng.integers(len(self.shells), size=2)
        share = np.float32(rng.uniform(0, 0.5))
        return np.asarray((1 - share) * self.shells[first] + share * self.shells[second], np.float32)

    def _recombine(self, rng: np.random.Generator) -> np.ndarray:
        """The mean plus four subjects' departures from it, weighted by smooth fields, and part of a fifth's motion."""
        *parents, mover = (
            np.asarray(self.shells[n], np.float32) - self._mean for n in rng.integers(len(self.shells), size=5)
        )
        waves, offsets, levels = (
            rng.normal(0, sd, (4, n)).astype(np.float32) for sd, n in ((1 / 45, 3), (9, 1), (0.87, 1))
        )
        weights = levels + 0.7 * np.sin(waves @ self._mean[0].reshape(-1, 3).T + offsets)
        weights = np.repeat(weights / np.sqrt(4 * np.mean(weights**2)), 3, axis=1).reshape(4, *self._mean.shape[1:])
        change = sum((weight * parent for weight, parent in zip(weights, parents, strict=True)), np.zeros_like(mover))
        change[1:] = (
            change[0] + 0.87 * (change[1:] - change[0]) + float(rng.choice([-0.5, 0.5])) * (mover[1:] - mover[0])
        )
        return self._mean + change

    def _remodel(self, shells: np.ndarray, endo: int, epi: int, rng: np.random.Generator) -> None:
        """Change the wall's thickness and the strength of contraction, everywhere and sometimes in one region."""
        thinning, weakness = self.strength * (1 + 0.7 * self.variety) * rng.normal(0, [0.08, 0.06])
        patch = np.zeros((1, 1, 1), np.float32)
        if rng.random() < 0.3:
            patch = _patch(shells[0, endo], rng.uniform(0, 0.9), rng.uniform(0, 360), rng.uniform(1, 2))
        local = self.strength * rng.uniform(0, [0.35, 0.7])
        shells[1:, ..., :2] += float(weakness) * (shells[0] - shells[1:])[..., :2]
        for surface in (endo, epi):
            shells[1:, surface, ..., :2] += local[1] * patch * (shells[0, surface] - shells[1:, surface])[..., :2]
        shells[:, endo] += (thinning + local[0] * patch) * (shells[:, epi] - shells[:, endo])

    def _vary(self, shells: np.ndarray, endo: int, rv: int | None, rng: np.random.Generator) -> None:
        """Move the heart as it beats, the cavity within its wall and the RV around the LV, and bend them all."""

        def normal(sd: float, *shape: int) -> np.ndarray:
            return (self.variety * sd * rng.standard_normal(shape)).astype(np.float32)

        if rv is not None:
            x, y, z = np.moveaxis(shells[:, rv], -1, 0)
            radius, around, up = np.hypot(x, y), np.arctan2(y, x), z / 40
            free = (radius - np.median(radius[:, -8].min(axis=1))).clip(0) / 30
            bulge, turn = normal(3, 2), normal(0.08, 3)
            radius += free * (bulge[0] * around + bulge[1] * up)
            around += turn[0] * around + turn[1] * up + turn[2] * free
            x[:], y[:] = radius * np.cos(around), radius * np.sin(around)
            z += normal(2, 1) * (1 - up)
        shells[:, endo] += normal(0.7, 3)
        shells += _contraction(shells[:, endo]).reshape(-1, 1, 1, 1, 1) * normal(1.5, 3)
        points = shells.reshape(-1, 3)
        points += (points * points) @ normal(1 / 50**2, 3, 3) + (points * points[:, [1, 2, 0]]) @ normal(
            1 / 50**2, 3, 3
        )

    def _move_base(self, shells: np.ndarray, endo: int, rv: int | None, rng: np.random.Generator) -> None:
        """Raise, lower and tilt the rims, as the luck of slicing or a valve plane does, while the apex stays."""
        phases, surfaces = shells.shape[:2]
        lift = np.repeat(rng.normal(0, 2, (phases, 1)), surfaces, axis=1)
        if rv is not None:
            lift[:, rv] += rng.normal(0, 2.5, phases)
        if phases > 2:  # Through a beat, the change follows the contraction, and does not jump from phase to phase.
            lift = lift[0] + np.outer(_contraction(shells[:, endo]), lift[1] - lift[0])
        tilt = rng.normal(0, 0.12 if rng.random() < self.valve_share else 0.02, 2)
        apex, rim = shells[:, endo, 0, 0, 2], shells[:, endo, -1, :, 2].mean(axis=1)
        for phase in range(phases):
            x, y, z = np.moveaxis(shells[phase], -1, 0)
            height = np.clip((z - apex[phase]) / (rim[phase] - apex[phase]), 0, None)
            shift = (self.strength * lift[phase, :, None, None]).astype(np.float32)
            z += height**2 * (shift + float(tilt[0]) * x + float(tilt[1]) * y)

    def _warp(self, shells: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """One smooth deformation of space for all phases and surfaces, so that they cannot come to cross."""
        points = shells.reshape(-1, 3)
        size, elongation = np.exp(self.strength * rng.normal(0, [0.055, 0.035]))
        stretch = size * np.diag([1 / elongation, 1 / elongation, elongation]) + self.strength * rng.normal(
            0, 0.02, (3, 3)
        )
        waves = rng.normal(0, 1 / 35, (3, 6)).astype(np.float32)
        amplitudes = (self.strength * rng.normal(0, 0.6, (6, 3)) * [1, 1, 0.3]).astype(np.float32)
        ripples = np.sin(points @ waves + rng.uniform(0, 2 * np.pi, 6).astype(np.float32)) @ amplitudes
        return ((points + ripples) @ stretch.astype(np.float32)).reshape(shells.shape)


def _contraction(lv_endo: np.ndarray) -> np.ndarray:
    """How far each phase is from the first, from 0 to 1."""
    moved = np.abs(lv_endo - lv_endo[0]).mean(axis=(1, 2, 3))
    return moved / (moved.max() + 1e-9)


def thin_segment(shells: np.ndarray, segment: int, fraction: float) -> np.ndarray:
    """A copy of a heart's shells (LV endocardium, then epicardium, first) with one of AHA segments 1 to 16 thinned.

    The endocardium moves out by `fraction` of the wall at every phase. The change fades across the segment's border.
    """
    thinned = shells.copy()
    for phase in thinned:
        phase[0] += (
            fraction
            * _patch(phase[0], *segment_centre(segment), width=1 if segment < 13 else 1.5)
            * (phase[1] - phase[0])
        )
    return thinned


def _patch(lv_endo: np.ndarray, height: float, angle: float, width: float) -> np.ndarray:
    """Weights (RINGS, SPOKES, 1): 1 over a flat-topped region about `width` segments wide, falling to 0 around it."""
    heights, angles = polar(lv_endo, lv_endo)
    across = ((angles - angle + 180) % 360 - 180) / (38 * width)
    weights = np.exp(-(across**4) - ((heights - height) / (0.19 * np.sqrt(width))) ** 4)
    weights[0] = weights[0].mean()
    return weights[..., None].astype(np.float32)
