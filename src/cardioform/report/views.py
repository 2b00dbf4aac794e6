"""The directions from which a heart is seen, and where its walls are named."""

from collections.abc import Sequence
from contextlib import suppress
from numbers import Real

import numpy as np

from cardioform.errors import CardioformError

WALLS = {"Septal": 0, "Anterior": 90, "Lateral": 180, "Inferior": 270}
"""Each wall's angle about the long axis, in degrees."""
VIEWS = {wall.lower(): (angle, 25) for wall, angle in WALLS.items()} | {"apex": (90, -90), "base": (270, 90)}
"""Where the eye is: its angle about the long axis, and its elevation towards the base."""
View = str | tuple[float, float]
_PAD_MM, _LABEL_MM = 5, 10
"""How far a name stands off the heart, and half its length."""


def view_matrix(view: View) -> np.ndarray:
    """Rows that point right, up and towards the eye, in the heart frame."""
    around, up = np.radians(_angles(view))
    right = np.array([-np.sin(around), np.cos(around), 0])
    eye = np.array([np.cos(around) * np.cos(up), np.sin(around) * np.cos(up), np.sin(up)])
    return np.array([right, np.cross(eye, right), eye])


def _angles(view: View) -> tuple[float, float]:
    """From a name, a pair, or a pair as a command gives it: `135:10`."""
    parts = VIEWS.get(view.lower(), view.split(":")) if isinstance(view, str) else view
    with suppress(TypeError, ValueError):
        around, up = map(float, parts)
        if np.isfinite([around, up]).all():
            return around, up
    raise CardioformError(f"Expected a view to be {', '.join(VIEWS)}, or two angles in degrees, got {view!r}.")


def listed_views(views: View | Sequence[View]) -> list[View]:
    """One view or several, as a list."""
    if isinstance(views, str) or _is_pair(views) or not (isinstance(views, Sequence) and views):
        return [views]  # type: ignore[list-item]
    return list(views)  # type: ignore[arg-type]


def view_title(view: View) -> str:
    if not (isinstance(view, str) and view.lower() in VIEWS):
        return "From {:g}°, {:g}°".format(*_angles(view))
    return f"From the {view.lower()}" if view.lower() in ("apex", "base") else f"{view.capitalize()} view"


def wall_labels(
    lv: np.ndarray, rv: np.ndarray | None, view: np.ndarray, septum: bool, cut: bool
) -> list[tuple[str, np.ndarray, bool]]:
    """The name of each wall in sight, its place in the picture in millimetres, and whether it runs upwards.

    `lv` and `rv` are points (n, 3) in the heart frame. A wall that faces the eye is named on itself, and one that is
    seen edge on, beside itself. `septum` says whether that can be seen through the RV, and `cut` that the near
    wall is gone.
    """
    walls = [(name, angle, lv) for name, angle in WALLS.items() if septum or name != "Septal"]
    labels = []
    for name, angle, points in [*walls, *([] if rv is None else [("RV", 0, rv)])]:
        outward = np.array([np.cos(np.radians(angle)), np.sin(np.radians(angle)), 0])
        middle, seen = (points.min(axis=0) + points.max(axis=0)) / 2, view @ outward
        place = (view @ (middle + outward * ((points - middle) @ outward).max()))[:2]
        if abs(seen[2]) < 0.75 and seen[2] > -0.35:
            away = seen[:2] / np.linalg.norm(seen[:2])
            along, aside = ((points @ view[:2].T - place) @ np.array([away, [-away[1], away[0]]]).T).T
            place += away * (along[abs(aside) <= abs(aside).min() + _LABEL_MM].max() + _PAD_MM)
            labels.append((name, place, bool(abs(away[0]) > 0.7)))
        elif seen[2] > 0 and not cut and not (name == "RV" and septum):
            labels.append((name, place, False))
    return labels


def _is_pair(angles: object) -> bool:
    sized = isinstance(angles, Sequence | np.ndarray) and len(angles) == 2
    return sized and all(isinstance(angle, Real) for angle in angles)  # type: ignore[attr-defined]
