"""From single slices, as a scanner acquires them, to stacks."""

from collections.abc import Sequence

import numpy as np
from scipy import ndimage

from cardioform.anatomy.cine import Cine
from cardioform.errors import CardioformError

MIN_SLICES = 3
_PARALLEL = np.cos(np.radians(4))
_REPLANNED = np.cos(np.radians(25))
_SAME_PLACE_MM = 2.0
_FEWEST_IN_PASS, _FAR_APART_MM = 4, 50


def parallel_sets(planes: Sequence[Cine]) -> list[list[Cine]]:
    """The planes, grouped by direction and protocol."""
    sets: list[list[Cine]] = []
    for plane in planes:
        alike = (s for s in sets if s[0].protocol == plane.protocol and abs(s[0].normal @ plane.normal) > _PARALLEL)
        if found := next(alike, None):
            found.append(plane)
        else:
            sets.append([plane])
    return sets


def latest_at_each_place(planes: Sequence[Cine]) -> list[Cine]:
    """Parallel planes in order of position. A slice is repeated because it was poor, so the last one counts."""
    heights = _heights(planes, planes[0])
    apart = np.abs(heights[:, None] - heights)
    kept = ~np.triu(apart < _SAME_PLACE_MM, 1).any(axis=1)
    # A stray slice, or a stack that was planned again, overlaps its neighbours. The worst goes first, then the oldest.
    overlap = apart < 0.7 * min(np.linalg.norm(plane.poses[0, :3, 2]) for plane in planes)
    while (clashes := kept * (overlap & kept).sum(axis=1)).max() > 1:
        kept[clashes.argmax()] = False
    return [planes[index] for index in heights.argsort() if kept[index]]


def passes(planes: Sequence[Cine]) -> list[list[Cine]]:
    """Parallel planes, in order of acquisition, parted where the whole stack was acquired again or elsewhere."""
    heights = _heights(planes, planes[0])
    thickness_mm = min(np.linalg.norm(plane.poses[0, :3, 2]) for plane in planes)
    clash = np.abs(heights[:, None] - heights) < 0.7 * thickness_mm
    for start in range(_FEWEST_IN_PASS, len(planes) - _FEWEST_IN_PASS + 1):
        before, after = heights[:start], heights[start:]
        again = clash[start, :start].any() and clash[start:, :start].any(axis=0).mean() >= 0.7
        apart_mm = max(after.min() - before.max(), before.min() - after.max())
        if again or apart_mm > _FAR_APART_MM:
            return [list(planes[:start]), *passes(planes[start:])]
    return [list(planes)]


def with_replanned(stack: Sequence[Cine], others: Sequence[Cine]) -> list[Cine]:
    """The stack, with the slices that were planned again at another angle and that fill a gap or go on from an end."""
    stack, middle = list(stack), stack[len(stack) // 2]
    spacing_mm = np.median(np.abs(np.diff(_heights(stack, middle)))) if len(stack) > 1 else 10.0
    near = [
        p for p in others if p.protocol == middle.protocol and _REPLANNED < abs(p.normal @ middle.normal) <= _PARALLEL
    ]
    while near:
        gaps = np.abs(_heights(near, middle)[:, None] - _heights(stack, middle)).min(axis=1) / spacing_mm
        if not len(fitting := np.flatnonzero((gaps > 0.7) & (gaps < 1.6))):
            break
        stack.append(near.pop(fitting[-1]))
    return [stack[index] for index in _heights(stack, middle).argsort()]


def _heights(planes: Sequence[Cine], like: Cine) -> np.ndarray:
    """Where each plane crosses the line through the middle of one, along its normal."""
    return np.array([(p.centres_mm[0] - like.centres_mm[0]) @ p.normal / (like.normal @ p.normal) for p in planes])


def assemble(planes: Sequence[Cine]) -> Cine:
    """One cine from planes in order of position, with frames matched by their place in the cycle."""
    if len(planes) < MIN_SLICES:
        raise CardioformError(f"The short-axis stack has {len(planes)} slices. Expected {MIN_SLICES} or more.")
    middle = planes[len(planes) // 2]
    timing = sorted(planes, key=lambda plane: len(plane.images))[len(planes) // 2]
    images, poses = zip(*(_on_grid(plane, middle) for plane in planes), strict=True)
    matched = [frames[plane.frames_at(timing.cycle)] for plane, frames in zip(planes, images, strict=True)]
    names, beats_ms = tuple(plane.names[0] for plane in planes), [p.beat_ms for p in planes if p.beat_ms]
    beat_ms = float(np.median(beats_ms)) if beats_ms else None
    stack = Cine(np.stack(matched, 1), np.stack(poses), timing.cycle, names, beat_ms=beat_ms)
    gaps = np.diff(_heights(planes, middle))
    # Missing slices only widen gaps, so the lower quartile is the planned spacing.
    stack.poses[:, :3, 2] = middle.normal * np.sign(gaps[0]) * np.quantile(np.abs(gaps), 0.25, method="lower")
    return stack


def gap_warnings(stack: Cine) -> list[str]:
    spacing = np.linalg.norm(stack.poses[0, :3, 2])
    return [
        f"A short-axis slice is missing between series {below} and {above}: they are {gap:.1f} mm apart, "
        f"and the others {spacing:.1f} mm."
        for below, above, gap in zip(
            stack.names, stack.names[1:], np.abs(np.diff(stack.centres_mm @ stack.normal)), strict=False
        )
        if gap > 1.5 * spacing
    ]


def _on_grid(plane: Cine, like: Cine) -> tuple[np.ndarray, np.ndarray]:
    """The plane's frames and pose, with its pixels laid out as those of `like`. It stays in its own plane.

    Only a slice with another pixel size or an odd turn is interpolated. Any other moves by whole pixels.
    """
    shape = like.images.shape[2:]
    mapping = np.linalg.solve(plane.poses[0], like.poses[0])
    mapping[2], mapping[:, 2] = [0, 0, 1, 0], [0, 0, 1, 0]
    if np.abs(mapping[:2, :2] - np.rint(mapping[:2, :2])).max() < 0.02:
        centre = (np.array(shape) - 1) / 2
        mapping[:2, 3] += (mapping[:2, :2] - np.rint(mapping[:2, :2])) @ centre
        mapping = np.rint(mapping)
    frames = plane.images[:, 0]
    if frames.shape[1:] != shape or not np.array_equal(mapping, np.eye(4)):
        frames = np.stack(
            [ndimage.affine_transform(f, mapping[:2, :2], mapping[:2, 3], shape, order=1) for f in frames]
        )
    return frames, plane.poses[0] @ mapping
