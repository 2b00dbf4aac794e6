"""Virtual hearts."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice

import numpy as np

from cardioform.anatomy.measures import clearance_mm, named, thicknesses, volumes
from cardioform.errors import CardioformError
from cardioform.shape.codes import decode_shells
from cardioform.shape.conditions import Condition
from cardioform.shape.vae import PointVAE

LOWEST_RATE = 0.005
"""Hearts that are rarer than this lie outside what the model has learnt."""
FEWEST_LIKE = 5
_CROSSING_MM = 0.5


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
    config = model.config
    while True:
        code = (distribution.mean + rng.standard_normal(config.latent) @ distribution.root).astype(np.float32)
        shells = named(decode_shells(model, code), config.phases, config.surfaces)
        measures = volumes(shells)
        if any(condition.measure not in measures for condition in conditions):
            measures |= thicknesses(shells)
        wanted = all(condition.holds(measures[condition.measure]) for condition in conditions)
        yield code if wanted and is_valid(shells) else None


def is_valid(shells: dict[tuple[str, str], np.ndarray]) -> bool:
    """Whether both ventricles contract but keep a cavity, and no surface crosses the LV's outer one."""
    measures = volumes(shells)
    if any(measures[name] <= 0 or measures[name] >= 92 for name in ("lv_ef_pct", "rv_ef_pct")):
        return False
    for (phase, surface), shell in shells.items():
        if surface in ("lv_endo", "rv_endo") and (phase, "lv_epi") in shells:
            outside = clearance_mm(shells[phase, "lv_epi"], shell)
            if outside.max() > 0 if surface == "lv_endo" else outside.min() < -_CROSSING_MM:
                return False
    return True
