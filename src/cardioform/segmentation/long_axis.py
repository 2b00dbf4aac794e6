"""Two- and four-chamber views: which planes they are, where to look in them, and whether to believe their masks."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from cardioform.anatomy.cine import Cine
from cardioform.anatomy.frame import frame_from_landmarks, plane_normal, transform
from cardioform.anatomy.slices import LV, MYOCARDIUM, RV, widening
from cardioform.segmentation.predict import window_over
from cardioform.segmentation.window import Window, to_mm

TURNS_DEG = {"2ch": (72, 100, 140), "4ch": (-40, -15, 18)}
"""The least, usual and greatest angle of each view about the long axis, from the RV towards the anterior wall.
The three-chamber view lies between them."""
_OFF_AXIS_MM = 13.0
_OFF_AXIS_DEG = 25.0
_STEP_MM = 0.5


@dataclass(frozen=True, eq=False)
class Axes:
    """What a short-axis stack shows of the heart's place."""

    to_world: np.ndarray
    """From a frame at the LV's centre, with +z to the base and +x to the RV."""
    points_mm: np.ndarray
    """A sample of the labelled voxels, in that frame."""
    labels: np.ndarray


def heart_axes(stack: Cine, labels: np.ndarray) -> Axes:
    """From a stack's labels, which must hold an LV and an RV."""
    index = np.argwhere(labels)[::7]
    kinds = labels[tuple(index.T)]
    poses = stack.poses[index[:, 0], :3]
    points = np.einsum("nak,nk->na", poses[..., :2], index[:, 1:]) + poses[..., 3]
    heights = stack.centres_mm @ stack.normal
    areas = [(labels == LV).sum((1, 2)), (labels > 0).sum((1, 2))]
    upward = stack.normal * (1 if sum(widening(heights, area) for area in areas) >= 0 else -1)
    origin = points[kinds == LV].mean(0)
    # Towards the base the RV leans forward to its outflow, so its direction is taken lower down.
    rv = points[kinds == RV]
    rv = rv[rv @ upward <= np.median(rv @ upward) + 1]
    to_world = frame_from_landmarks(origin, upward, rv.mean(0) - origin)
    return Axes(to_world, transform(np.linalg.inv(to_world), points), kinds)


def turn_deg(plane: Cine, axes: Axes) -> float | None:
    """The plane's angle about the long axis, from -40 to 140, or None if it does not run through the LV's length."""
    normal = plane.normal @ axes.to_world[:3, :3]
    distance_mm = (plane.centres_mm[0] - axes.to_world[:3, 3]) @ plane.normal
    if abs(distance_mm) > _OFF_AXIS_MM or abs(normal[2]) > np.sin(np.radians(_OFF_AXIS_DEG)):
        return None
    return float((np.degrees(np.arctan2(-normal[0], normal[1])) + 40) % 180 - 40)


def choose_plane(view: str, planes: Sequence[Cine], axes: Axes) -> Cine | None:
    """The plane that best fits the view. Of near equals, the last acquired."""
    least, usual, greatest = TURNS_DEG[view]
    misfits = {}
    for plane in planes:
        if (turn := turn_deg(plane, axes)) is not None and least <= turn <= greatest:
            distance_mm = abs((plane.centres_mm[0] - axes.to_world[:3, 3]) @ plane.normal)
            misfits[plane] = abs(turn - usual) + 2 * distance_mm
    return next((plane for plane in reversed(misfits) if misfits[plane] < min(misfits.values()) + 8), None)


def long_window(view: str, plane: Cine, axes: Axes, step_mm: float) -> Window:
    """The window over the ventricles, as the stack places them, heading to the base."""
    to_pixels = np.linalg.solve(plane.poses[0], axes.to_world)
    shown = axes.points_mm[(axes.labels != RV) | (view == "4ch")]
    points_mm = to_mm(transform(to_pixels, shown)[:, :2], plane.images, plane.pixel_mm)
    heading = to_pixels[:2, 2] * plane.pixel_mm
    ends = points_mm.mean(0) + np.outer([-55, 55], heading)
    return window_over(np.vstack([points_mm, ends]), points_mm.mean(0), np.arctan2(heading[1], heading[0]), step_mm)


def agreement(stack: Cine, short: np.ndarray, plane: Cine, long: np.ndarray, at_ed: np.ndarray) -> tuple[float, float]:
    """Dice of two views' masks along the lines where their planes meet: for the LV and for the RV.

    The LV's is the lower of the cavity's, and that of the cavity with its wall. Slices that the ventricle has
    left since ED do not count, nor does the one beyond each end: the stack cannot tell how much of them is
    ventricle, which is what a long axis is for.
    """
    reach_mm = float(np.linalg.norm(plane.pixel_mm * long.shape[1:]))
    along = np.cross(stack.normal, plane.normal)
    pairs = []
    for pose, piece in zip(stack.poses, short, strict=True):
        normal = plane_normal(pose)
        through = [normal @ pose[:3, 3], plane.normal @ plane.centres_mm[0], along @ plane.centres_mm[0]]
        start = np.linalg.lstsq(np.stack([normal, plane.normal, along]), np.array(through))[0]
        line = start + np.arange(-reach_mm / 2, reach_mm / 2, _STEP_MM)[:, None] * along
        pairs.append([_look_up(piece, pose, line), _look_up(long[0], plane.poses[0], line)])
    lines = np.array(pairs)

    def dice(*labels: int) -> float:
        present = (short == labels[0]).any((1, 2))
        reached = ndimage.binary_dilation(present | (at_ed == labels[0]).any((1, 2)))
        a, b = np.isin(lines[present | ~reached], labels).swapaxes(0, 1)
        return float(2 * (a & b).sum() / max(a.sum() + b.sum(), 1))

    return min(dice(LV), dice(LV, MYOCARDIUM)), dice(RV)


def _look_up(labels: np.ndarray, pose: np.ndarray, points_mm: np.ndarray) -> np.ndarray:
    return ndimage.map_coordinates(labels, transform(np.linalg.inv(pose), points_mm)[:, :2].T, order=0)
