"""Logistic and Cox regression on standardised features."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import expit

from cardioform.outcomes.features import code_columns
from cardioform.outcomes.stats.labels import Truth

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


Likelihood = Callable[[np.ndarray], tuple[float, np.ndarray, np.ndarray]]
"""From coefficients to the log likelihood, its gradient and the information matrix."""


def maximise(likelihood: Likelihood, ridge: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The best coefficients under normal priors of precision `ridge`, and their covariance."""
    best, step, best_value = np.zeros(len(ridge)), np.zeros(len(ridge)), -np.inf
    for _ in range(200):
        trial = best + step
        with np.errstate(all="ignore"):
            value, gradient, information = likelihood(trial)
        value -= ridge @ trial**2 / 2
        if not (np.isfinite(value) and value >= best_value - 1e-9):
            step = step / 2
            continue
        best, best_value, covariance = trial, value, np.linalg.inv(information + np.diag(ridge))
        step = covariance @ (gradient - ridge * best)
        if np.abs(step).max(initial=0) < 1e-6:
            break
    return best + step, covariance


def logistic(x: np.ndarray, event: np.ndarray, offset: np.ndarray | float = 0.0) -> Likelihood:
    def likelihood(coefficients: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
        logit = x @ coefficients + offset
        chance = expit(logit)
        value = (event * logit - np.logaddexp(0, logit)).sum()
        return value, (event - chance) @ x, (x.T * (chance * (1 - chance))) @ x

    return likelihood


class Cox:
    """Cox's partial likelihood, with Efron's handling of ties."""

    def __init__(self, x: np.ndarray, event: np.ndarray, time: np.ndarray) -> None:
        order = np.argsort(time)
        self.x, time, self.events = x[order], time[order], np.flatnonzero(event[order])
        self.event_times = time[self.events]
        self.first_at_risk = np.searchsorted(time, self.event_times)
        self.events_passed = np.searchsorted(self.event_times, time, side="right")
        _, self.tie_starts, self.tie, sizes = np.unique(self.event_times, True, True, True)
        self.gone = (np.arange(len(self.events)) - self.tie_starts[self.tie]) / sizes[self.tie]

    def __call__(self, coefficients: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
        hazard = np.exp(self.x @ coefficients)
        total, mean = self._risk_sets(hazard)
        # Summing over subjects, each weighted by its share of every risk set, needs no matrix for each event.
        share = np.append(0, np.cumsum(1 / total))[self.events_passed]
        share[self.events] -= np.add.reduceat(self.gone / total, self.tie_starts)[self.tie]
        information = (self.x.T * (hazard * share)) @ self.x - mean.T @ mean
        return np.log(hazard[self.events] / total).sum(), (self.x[self.events] - mean).sum(axis=0), information

    def schoenfeld(self, coefficients: np.ndarray) -> np.ndarray:
        """For each event in order of time, how the subject's features differ from those expected."""
        return self.x[self.events] - self._risk_sets(np.exp(self.x @ coefficients))[1]

    def cumulative_hazard(self, coefficients: np.ndarray, times: np.ndarray) -> np.ndarray:
        """The baseline, for features of zero."""
        total = self._risk_sets(np.exp(self.x @ coefficients))[0]
        return np.append(0, np.cumsum(1 / total))[np.searchsorted(self.event_times, times, side="right")]

    def _risk_sets(self, hazard: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """At each event, the total hazard of those at risk, and their mean features weighted by it."""
        moments = np.column_stack([hazard, hazard[:, None] * self.x])
        sums = np.cumsum(moments[::-1], axis=0)[::-1][self.first_at_risk]
        sums -= self.gone[:, None] * np.add.reduceat(moments[self.events], self.tie_starts)[self.tie]
        return sums[:, 0], sums[:, 1:] / sums[:, :1]
