"""From single slices, as a scanner acquires them, to stacks."""

from collections.abc import Sequence

import numpy as np
from scipy import ndimage

from cardioform.anatomy.cine import Cine
from cardioform.errors import CardioformError

MIN_SLICES = 3
_PARALLEL = np.cos(np.radians(4))
_SAME_PLACE_MM = 2.0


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
    normal, through = planes[0].normal, np.mean([plane.centres_mm[0] for plane in planes], axis=0)
    heights = np.array([(p.centres_mm[0] - through) @ p.normal / (normal @ p.normal) for p in planes])
    apart = np.abs(heights[:, None] - heights)
    kept = ~np.triu(apart < _SAME_PLACE_MM, 1).any(axis=1)
    # A stray slice, or a stack that was planned again, overlaps its neighbours. The worst goes first, then the oldest.
    overlap = apart < 0.7 * min(np.linalg.norm(plane.poses[0, :3, 2]) for plane in planes)
    while (clashes := kept * (overlap & kept).sum(axis=1)).max() > 1:
        kept[clashes.argmax()] = False
    return [planes[index] for index in heights.argsort() if kept[index]]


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
    gaps = np.diff(stack.centres_mm @ middle.normal)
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
