"""Frozen models that take a subject's features to a risk."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from scipy.special import expit, logit

from cardioform.errors import CardioformError
from cardioform.outcomes.features import code_columns
from cardioform.outcomes.stats.curves import time_grid
from cardioform.outcomes.stats.labels import Truth
from cardioform.outcomes.stats.regression import Cox, Linear, regress

if TYPE_CHECKING:
    from cardioform.outcomes.multi_objective import Branches


@dataclass(frozen=True, eq=False)
class Predictor:
    branches: "Branches"
    prevalence: float

    def read(self, features: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
        """The codes that the scores are read from, and the scores."""
        return self.branches.read(features)

    def risk(self, scores: np.ndarray, prevalence: float) -> np.ndarray:
        return expit(scores + logit(check_prevalence(prevalence)))


@dataclass(frozen=True, eq=False)
class Survival:
    linear: Linear
    baseline: np.ndarray
    """Years, and the cumulative hazard by then: shape (2, steps). Even steps keep any subject's own time out of it."""

    @classmethod
    def fit(cls, features: pd.DataFrame, truth: Truth) -> "Survival":
        """On the code, with times in years."""
        assert truth.time is not None
        linear, years = regress(features[code_columns(features)], truth)[0], time_grid(truth.time, 41)
        cox = Cox(linear.standardise(features), truth.event, truth.time)
        return cls(linear, np.stack([years, cox.cumulative_hazard(linear.coefficients, years)]))

    def read(self, features: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
        return features[code_columns(features)].to_numpy(float), self.linear(features)

    def risk(self, scores: np.ndarray, horizon_years: float | None) -> np.ndarray:
        longest = self.baseline[0, -1]
        if horizon_years is None or not 0 < horizon_years <= longest + 1e-9:
            raise CardioformError(f"Give a --horizon of up to {longest:g} years, the follow-up that this model had.")
        return -np.expm1(-np.interp(horizon_years, *self.baseline) * np.exp(scores))


def check_prevalence(prevalence: float) -> float:
    if not 0 < prevalence < 1:
        raise CardioformError(f"Expected a prevalence between 0 and 1, such as 0.03 for 3%, got {prevalence:g}.")
    return prevalence
