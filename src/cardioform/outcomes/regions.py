"""Which regions of a heart drove its score: how far the score falls when one region is made like the controls'."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from cardioform.anatomy.aha import SEGMENT_NAMES, aha_segments
from cardioform.anatomy.shell import Shells, normals, vertex_areas
from cardioform.outcomes.features import THICKNESS, code_columns, log_thickness
from cardioform.outcomes.stats.labels import Labels, Scorer

REGIONS = {f"segment_{number:02}": name for number, name in SEGMENT_NAMES.items()} | {"rv": "right ventricle"}
"""The column of each region, and its name."""
_RV_SEGMENTS = 8
"""About how many LV segments, with both their surfaces, have the area of the RV's endocardium."""


def vertex_regions(shells: np.ndarray, surfaces: Sequence[str]) -> np.ndarray:
    """The place in `REGIONS` of each vertex of one phase's shells."""
    lv_endo = shells[list(surfaces).index("lv_endo")]
    of_lv = np.array([surface.startswith("lv") for surface in surfaces])
    return np.where(of_lv[:, None, None], aha_segments(shells, lv_endo) - 1, len(REGIONS) - 1)


def code_effects(decode: Callable[[np.ndarray], Shells], latent: int) -> np.ndarray:
    """Quadratic forms (region, latent, latent): how far a change of code moves each region, squared and by area."""
    middle = decode(np.zeros(latent))
    shells, surfaces = middle.vertices, middle.surfaces
    outward = normals(shells)
    moves = np.stack(
        [(np.subtract(decode(step), decode(-step)) * outward).sum(axis=-1).ravel() for step in np.eye(latent) / 2]
    )
    area = vertex_areas(shells).ravel()
    region = np.stack([vertex_regions(phase, surfaces) for phase in shells]).ravel()
    return np.stack([(moves * area)[:, region == r] @ moves[:, region == r].T for r in range(len(REGIONS))])


@dataclass(frozen=True, eq=False)
class Typical:
    """The mean code and log wall thickness of the controls, or for survival of everyone. Either may be empty."""

    code: np.ndarray
    thickness: np.ndarray

    @classmethod
    def of(cls, features: pd.DataFrame, labels: Labels) -> "Typical":
        controls = features[~labels.event] if labels.time is None else features
        thickness = log_thickness(controls).mean(axis=0) if set(THICKNESS) <= set(controls) else np.empty(0)
        return cls(controls[code_columns(controls)].to_numpy(float).mean(axis=0), thickness)


def contributions(scorer: Scorer, features: pd.DataFrame, typical: Typical, effects: np.ndarray | None) -> pd.DataFrame:
    """For each subject, what each of the `REGIONS` adds to its score.

    A segment gets the typical thickness scaled to the rest of this heart's wall, so that a wall that is thick
    everywhere blames no segment. The code is changed by what best undoes its departure in that region alone.
    """
    code, score, added = code_columns(features), scorer(features), {}
    for index, region in enumerate(REGIONS):
        changed = features.copy()
        if effects is not None and code:
            share = effects[index] @ np.linalg.pinv(effects.sum(axis=0), rtol=1e-6, hermitian=True)
            changed[code] -= (features[code].to_numpy() - typical.code) @ share
        if typical.thickness.size and index < len(SEGMENT_NAMES):
            wall = log_thickness(features)
            wall[..., index] = typical.thickness[:, index] + np.median(wall - typical.thickness, axis=2)
            changed[THICKNESS] = np.exp(wall).reshape(len(wall), -1)
        added[region] = score - scorer(changed)
    return pd.DataFrame(added, features.index)


def drivers(added: pd.DataFrame) -> pd.Series:
    """The name of the region that raises each subject's score most for its size, or nothing if none raises it."""
    each = added[list(REGIONS)].assign(rv=added["rv"] / _RV_SEGMENTS)
    return each.idxmax(axis=1).map(REGIONS).where(each.max(axis=1) > 0, "")
