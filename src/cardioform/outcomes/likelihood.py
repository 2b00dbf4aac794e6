"""The logistic and Cox likelihoods, and Newton's method to maximise them."""

from collections.abc import Callable

import numpy as np
from scipy.special import expit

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
