"""Virtual hearts."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice

import numpy as np

from cardioform.anatomy.measures import measure_shells
from cardioform.anatomy.shell import Shells
from cardioform.anatomy.thickness import clearance_mm, thicknesses
from cardioform.errors import CardioformError
from cardioform.shape.codes import decode_shells
from cardioform.shape.conditions import Condition
from cardioform.shape.point_vae import PointVAE

LOWEST_RATE = 0.005
"""Hearts that are rarer than this lie outside what the model has learnt."""
FEWEST_LIKE = 5
_CROSSING_MM = 0.5
"""How far the RV may dip into the LV's wall, which it lies against."""
_HIGHEST_EF_PCT = 92


@dataclass(frozen=True)
class CodeDistribution:
    """A normal distribution: `mean + standard normal @ root`."""

    mean: np.ndarray
    root: np.ndarray

    @classmethod
    def prior(cls, latent: int) -> "CodeDistribution":
        return cls(np.zeros(latent), np.eye(latent))

    @classmethod
    def like(cls, codes: np.ndarray) -> "CodeDistribution":
        """With the mean and covariance of a cohort's codes. No draw starts from any one subject."""
        if len(codes) < FEWEST_LIKE:
            raise CardioformError(f"Expected at least {FEWEST_LIKE} hearts to imitate, got {len(codes)}.")
        variances, axes = np.linalg.eigh(np.atleast_2d(np.cov(codes.T)))
        return cls(codes.mean(axis=0), axes * np.sqrt(variances.clip(0)) @ axes.T)


def check_rate(model: PointVAE, distribution: CodeDistribution, conditions: Sequence[Condition]) -> None:
    """Stop, with the acceptance rate, if a trial finds acceptable hearts to be rarer than `LOWEST_RATE`."""
    needed = 3
    trial = islice(_draws(model, distribution, np.random.default_rng(0), conditions), round(needed / LOWEST_RATE))
    if (found := len(list(islice((code for code in trial if code is not None), needed)))) < needed:
        raise CardioformError(
            f"The acceptance rate is {found * LOWEST_RATE / needed:.2%} ({found} of {needed / LOWEST_RATE:.0f} draws), "
            f"under the limit of {LOWEST_RATE:.1%}. Loosen --where, or steer with --like."
        )


def draw_code(
    model: PointVAE, distribution: CodeDistribution, rng: np.random.Generator, conditions: Sequence[Condition] = ()
) -> tuple[np.ndarray, int]:
    """The first code drawn whose heart is valid and meets the conditions, and the number of draws that it took."""
    most = round(100 / LOWEST_RATE)
    for tries, code in enumerate(islice(_draws(model, distribution, rng, conditions), most), start=1):
        if code is not None:
            return code, tries
    raise CardioformError(f"None of {most} draws gave a valid heart that meets the conditions.")


def _draws(
    model: PointVAE, distribution: CodeDistribution, rng: np.random.Generator, conditions: Sequence[Condition]
) -> Iterator[np.ndarray | None]:
    """Endless codes, with None for each that is rejected."""
    while True:
        code = (distribution.mean + rng.standard_normal(model.config.latent) @ distribution.root).astype(np.float32)
        shells = decode_shells(model, code)
        measures = measure_shells(shells)
        if any(condition.measure not in measures for condition in conditions):
            measures |= thicknesses(shells)
        wanted = all(condition.holds(measures[condition.measure]) for condition in conditions)
        yield code if wanted and is_valid(shells) else None


def is_valid(shells: Shells) -> bool:
    """Whether both ventricles contract but keep a cavity, and no surface crosses the LV's outer one."""
    measures = measure_shells(shells)
    if any(measures[name] <= 0 or measures[name] >= _HIGHEST_EF_PCT for name in ("lv_ef_pct", "rv_ef_pct")):
        return False
    for phase in shells.phases if "lv_epi" in shells.surfaces else ():
        own = shells.at(phase)
        if "lv_endo" in own and clearance_mm(own["lv_epi"], own["lv_endo"]).max() > 0:
            return False
        if "rv_endo" in own and clearance_mm(own["lv_epi"], own["rv_endo"]).min() < -_CROSSING_MM:
            return False
    return True
