"""Which of a study's stacks is the short axis, and what its masks measure."""

from collections.abc import Sequence

import numpy as np

from cardioform.anatomy.cine import Cine
from cardioform.anatomy.slices import LV, MYOCARDIUM, RV, widening
from cardioform.errors import CardioformError
from cardioform.segmentation.masks import opening
from cardioform.segmentation.network import Segmenter
from cardioform.segmentation.predict import Prediction, find_heart, predict
from cardioform.segmentation.stacks import (
    MIN_SLICES,
    assemble,
    latest_at_each_place,
    parallel_sets,
    passes,
    with_replanned,
)

_ROUND = 1.6
"""The greatest ratio of the axes of an LV that is cut across."""
_RIVAL = 0.8


def choose_stack(model: Segmenter, planes: Sequence[Cine]) -> tuple[Cine, list[str]]:
    """The stack that shows the longest run of LV as a round pool inside a ring, and a warning if it has a rival.

    A stack is acquired again because it was poor, so of two that are about as good the later counts.
    """
    sets = [latest_at_each_place(own) for found in parallel_sets(planes) for own in passes(found)]
    sets = [with_replanned(found, planes) for found in sets if len(found) > 1] or sets
    distinct = {frozenset(found): found for found in sets if len(found) >= MIN_SLICES}
    stacks = [assemble(found) for found in sorted(distinct.values(), key=lambda own: max(map(planes.index, own)))]
    if not stacks:
        raise CardioformError(
            f"The study has no short-axis stack: at most {max(map(len, sets))} of its {len(planes)} cine slices are "
            f"parallel. Expected {MIN_SLICES} or more."
        )
    merits = [_merit(model, stack) if len(stacks) > 1 else 1 for stack in stacks]
    *others, chosen = (stack for stack, merit in zip(stacks, merits, strict=True) if merit >= _RIVAL * max(merits))
    return chosen, [
        f"The study has another short-axis stack, in series {' '.join(other.names)}. To use it, give --series."
        for other in others
        if max(merits) and not set(other.names) & set(chosen.names)
    ]


def rings(labels: np.ndarray, pixel_mm: np.ndarray) -> int:
    """How many slices of a stack show a round LV that muscle encloses."""
    count = 0
    for piece, gap in zip(labels, opening(labels).sum((1, 2)), strict=True):
        if len(pool := np.argwhere(piece == LV)) > 8 and gap < 4:
            short, long = np.linalg.eigvalsh(np.cov((pool * pixel_mm).T))
            count += bool(long < _ROUND**2 * short)
    return count


def volumes_ml(cine: Cine, labels: np.ndarray) -> np.ndarray:
    """Of the LV, the myocardium and the RV. Each slice reaches half way to its neighbours."""
    depths_mm = np.abs(np.gradient(cine.centres_mm @ cine.normal))
    counts = np.array([[np.count_nonzero(piece == label) for piece in labels] for label in (LV, MYOCARDIUM, RV)])
    return counts @ depths_mm * cine.pixel_mm.prod() / 1000


def lv_areas(found: Sequence[Prediction], apex_first: bool) -> np.ndarray:
    """The LV's pixels in each frame and slice. The slices are in the stack's own order, unless `apex_first`."""
    areas = np.array([[np.count_nonzero(piece == LV) for piece in frame.labels] for frame in found], float)
    return areas[:, ::-1] if apex_first and widening(np.arange(areas.shape[1]), areas.mean(axis=0)) < 0 else areas


def certainty_of(found: Sequence[Prediction]) -> float:
    """The lower expected Dice of ED and ES, less what speaks against their volumes.

    That is blood of which the network is unsure, whole slices included, and a wall whose volume changes more than in
    sound masks. The sizes are from ACDC's 80 training patients, with their images spoilt in several ways.
    """
    lv, wall = (np.array([np.count_nonzero(one.labels == label) for one in found]) + 1 for label in (LV, MYOCARDIUM))
    unsure = 2 * np.mean([one.doubtful for one in found]) / lv[0]
    change = abs(np.log(wall[-1] / wall[0]) - 0.25 * (1 - lv[-1] / lv[0]))
    doubt = 0.3 * max(unsure - 0.1, 0) + 0.4 * max(change - 0.08, 0)
    return float(max(min(one.certainty for one in found) - doubt, 0))


def _merit(model: Segmenter, stack: Cine) -> float:
    if (window := find_heart(model, stack.images[0], stack.pixel_mm)) is None:
        return 0.0
    found = predict(model, stack.images[0], stack.pixel_mm, window)
    return rings(found.labels, stack.pixel_mm) * float(np.linalg.norm(stack.poses[0, :3, 2])) * found.certainty**2
