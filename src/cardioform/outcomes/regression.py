"""Logistic and Cox regression on standardised features."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from cardioform.outcomes.features import code_columns
from cardioform.outcomes.likelihood import Cox, logistic, maximise
from cardioform.outcomes.truth import Truth

_UNUSED = 0.03
"""A component of the code whose SD is under this share of the widest one's is noise."""
FREE = 1e-6
"""The ridge of a coefficient with no prior. It keeps collinear columns from breaking the fit."""


@dataclass(frozen=True, eq=False)
class Linear:
    """A scorer that is linear in the standardised `columns`."""

    columns: list[str]
    mean: np.ndarray
    scale: np.ndarray
    coefficients: np.ndarray
    intercept: float = 0.0

    def __call__(self, features: pd.DataFrame) -> np.ndarray:
        return self.standardise(features) @ self.coefficients + self.intercept

    def standardise(self, features: pd.DataFrame) -> np.ndarray:
        return (_values(features, self.columns) - self.mean) / self.scale


def used_columns(features: pd.DataFrame) -> list[str]:
    """Those that vary, less any components that the shape model does not use."""
    values = features.to_numpy(float)
    spread, code = values.std(axis=0), features.columns.isin(code_columns(features))
    least = np.where(code, _UNUSED * spread[code].max(initial=0), 0) + 1e-10 * np.abs(values).max(axis=0, initial=0)
    return list(features.columns[spread > least])


def regress(features: pd.DataFrame, truth: Truth, ridge: float = 1.0) -> tuple[Linear, np.ndarray]:
    """Logistic regression, or Cox regression if the truth has times, and the covariance of its coefficients."""
    columns = used_columns(features)
    values = _values(features, columns)
    mean, scale = values.mean(axis=0), values.std(axis=0)
    x, prior = (values - mean) / scale, np.full(len(columns), ridge)
    if truth.time is not None:
        coefficients, covariance = maximise(Cox(x, truth.event, truth.time), prior)
        return Linear(columns, mean, scale, coefficients), covariance
    likelihood = logistic(np.column_stack([x, np.ones(len(x))]), truth.event, truth.log_odds)
    coefficients, covariance = maximise(likelihood, np.append(prior, FREE))
    return Linear(columns, mean, scale, coefficients[:-1], float(coefficients[-1])), covariance[:-1, :-1]


def _values(features: pd.DataFrame, columns: list[str]) -> np.ndarray:
    return (features if list(features) == columns else features[columns]).to_numpy(float)


def recalibrate(scores: np.ndarray, truth: Truth, ridge: float) -> tuple[float, float]:
    """The slope and shift that fit scores to these outcomes (Platt scaling). `ridge` draws them towards 1 and 0."""
    x = np.column_stack([scores, np.ones(len(scores))])
    slope, shift = maximise(logistic(x, truth.event, scores + truth.log_odds), np.full(2, ridge))[0]
    return 1 + float(slope), float(shift)
