"""The base of the heart: valves in long-axis outlines, the plane through them, and shells that end there."""

import numpy as np

from cardioform.anatomy.contours import Contour, Contours
from cardioform.anatomy.neighbours import nearest
from cardioform.anatomy.rings import area_vector, cut_spokes
from cardioform.anatomy.shell import RINGS
from cardioform.anatomy.slices import SHORT_AXIS
from cardioform.reconstruction.stack import base_height, column

Curves = dict[str, np.ndarray]
Base = tuple[np.ndarray, np.ndarray]
"""A point of a plane and its unit normal, which points away from the apex."""

_NO_WALL_MM = 0.9  # a wall this thin is the valve's edge
_CORNER_MM = 2.5  # of outline beside the valve, which rounds off and is dropped
_TILT_LEVER_MM = 5.0  # valve points must spread further than this to set a tilt


def opened(loops: Curves, normal: np.ndarray) -> tuple[Curves, Curves]:
    """A long-axis view's outlines without their edge across the valve, and the two ends of each valve.

    The mitral valve is where the cavity has no wall. The RV has no wall anywhere, so its valve is the stretch of
    outline that faces the same way as the mitral valve.
    """
    if not {"lv_endo", "lv_epi"} <= loops.keys():
        return {}, {}
    endo, epi = loops["lv_endo"], loops["lv_epi"]
    between = np.concatenate([epi, (epi + np.roll(epi, 1, axis=0)) / 2])
    bare = _longest_run(nearest(between, endo)[0] < _NO_WALL_MM)
    if len(bare) < 5:
        # The mask closes the valve with wall. Its blunter end is the base.
        along = (endo - endo.mean(axis=0)) @ (axis := np.linalg.eigh(np.cov(endo.T))[1][:, -1])
        axis = axis * np.sign(np.sum(along > along.max() - 12) - np.sum(along < along.min() + 12) + 0.5)
        bare = _longest_run(_outward(endo, normal) @ axis > 0.75)
    mitral = _straight(endo[bare])
    up = np.cross(mitral[1] - mitral[0], normal)
    up *= np.sign(up @ (mitral[0] - endo.mean(axis=0))) / np.linalg.norm(up)
    valves = {"lv_endo": mitral}
    curves = {name: _below(loops[name], mitral, normal) for name in ("lv_endo", "lv_epi")}
    if (rv := loops.get("rv_endo")) is not None:
        axis = mitral.mean(axis=0) - endo[np.linalg.norm(endo - mitral.mean(axis=0), axis=1).argmax()]
        facing = _outward(rv, normal) @ (up + axis / np.linalg.norm(axis)) / 2 > 0.72
        if len(lid := _longest_run(facing)) >= 5:
            valves["rv_endo"] = _straight(rv[lid])
            curves["rv_endo"] = _below(rv, valves["rv_endo"], normal)
    return {name: curve for name, curve in curves.items() if len(curve) > 4}, valves


def _outward(loop: np.ndarray, normal: np.ndarray) -> np.ndarray:
    """The unit normals of a loop within its plane."""
    outward = np.cross(np.roll(loop, -1, axis=0) - np.roll(loop, 1, axis=0), normal)
    return outward * np.sign(area_vector(loop) @ normal) / np.linalg.norm(outward, axis=1, keepdims=True)


def _longest_run(chosen: np.ndarray) -> np.ndarray:
    """The indices of the longest unbroken stretch of a loop's chosen points."""
    order = np.roll(np.arange(len(chosen)), -int(chosen.argmin()))
    runs = np.split(order, np.flatnonzero(~chosen[order]))
    return max(runs, key=len)[1:]


def _straight(points: np.ndarray) -> np.ndarray:
    """The two ends of the line that fits these points."""
    slope, start = np.polyfit(np.linspace(0, 1, len(points)), points, 1)
    return np.stack([start, start + slope])


def _below(loop: np.ndarray, valve: np.ndarray, normal: np.ndarray) -> np.ndarray:
    up = np.cross(valve[1] - valve[0], normal)
    depth = (loop - valve[0]) @ up / np.linalg.norm(up)
    return loop[_longest_run(depth * np.sign(depth.mean()) > _CORNER_MM)]


def base_kind(contours: Contours, cavity: str) -> str:
    """What ends a cavity at ED, as subjects.csv says it."""
    seen, estimated = _valves(contours, contours.key_phases[0], cavity)
    return "valve plane" if seen else "estimated" if estimated else "last slice"


def _valves(contours: Contours, phase: str, cavity: str) -> tuple[list[Contour], list[Contour]]:
    """Those that long-axis views show, and any estimate from the short axis."""
    valves = [valve for valve in contours.valves if (valve.phase, valve.surface) == (phase, cavity)]
    estimated = [valve for valve in valves if contours.planes[valve.plane].view == SHORT_AXIS]
    return [valve for valve in valves if valve not in estimated], estimated


def bases(contours: Contours, phase: str, surfaces: tuple[str, ...]) -> list[Base]:
    """Where each surface ends, in the stack's frame: at its valve, or else half a spacing beyond its last slice."""
    found: list[Base] = []
    level = np.array([0.0, 0, 1])
    for surface in surfaces:
        cavity = "lv_endo" if surface == "lv_epi" else surface
        seen, estimated = _valves(contours, phase, cavity)
        if points := [valve.points for valve in seen or estimated]:
            # The RV's valve is seen in one view. Its outflow, far from that view, ends where the short axis says.
            # Failing that, it takes half of the LV's tilt.
            if surface == "rv_endo" and seen and estimated:
                view, outline = contours.planes[seen[0].plane], estimated[0].points
                points.append(outline[[np.abs((outline - view.origin) @ view.normal).argmax()]])
            expected = level + found[0][1] if surface == "rv_endo" else level
            found.append(_valve_plane(np.concatenate(points), expected / np.linalg.norm(expected)))
        else:
            found.append((level * base_height(contours, column(contours, phase, surface)), level))
    return found


def _valve_plane(points: np.ndarray, expected: np.ndarray) -> Base:
    """The plane through the points, which keeps the `expected` normal's tilt in any direction that they leave open."""
    centre = points.mean(axis=0)
    heights = (points - centre) @ expected
    flat = points - centre - np.outer(heights, expected)
    normal = expected - np.linalg.solve(flat.T @ flat + _TILT_LEVER_MM**2 * np.eye(3), flat.T @ heights)
    return centre, normal / np.linalg.norm(normal)


def ended(shell: np.ndarray, base: Base) -> np.ndarray:
    """The shell with each spoke cut off at the plane, or carried on to it."""
    point, normal = base
    axis = shell[-1].mean(axis=0) - shell[RINGS // 2].mean(axis=0)
    slope = shell[-1] - shell[-4]
    # Carried straight on, a flaring or closing wall would run away or cross itself. It turns towards the axis.
    onward = 0.5 * slope / np.linalg.norm(slope, axis=1, keepdims=True) + 0.5 * axis / np.linalg.norm(axis)
    onward += np.outer(np.maximum(0.4 - onward @ normal, 0), normal)
    longer = np.concatenate([shell, [shell[-1] + 300 * onward]])
    return cut_spokes(longer, (longer - point) @ normal)
