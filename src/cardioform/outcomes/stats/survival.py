"""Hazard ratios and Kaplan-Meier curves."""

import numpy as np
import pandas as pd
from scipy.special import chdtrc, expit

from cardioform.outcomes.stats.estimates import Z95, p_value
from cardioform.outcomes.stats.labels import Labels
from cardioform.outcomes.stats.regression import FREE, cox_model, regress


def hazard_ratios(features: pd.DataFrame, labels: Labels) -> pd.DataFrame:
    """An unpenalised Cox model's coefficients for each unit of a feature, and its hazard ratios for each SD.

    `proportional_p` is Grambsch and Therneau's test of a feature's Schoenfeld residuals against the rank of time.
    """
    from statsmodels.duration.hazard_regression import PHRegResults

    assert labels.time is not None
    model = regress(features, labels, FREE)
    cox, beta = cox_model(model.standardise(features), labels), model.coefficients
    covariance = np.linalg.inv(FREE * np.eye(len(beta)) - cox.hessian(beta))
    error = np.sqrt(np.diag(covariance))
    rank = _ranks(labels.time[labels.event]) - (labels.event.sum() + 1) / 2
    drift = rank @ PHRegResults(cox, beta, covariance).schoenfeld_residuals[labels.event] @ covariance
    with np.errstate(all="ignore"):
        return pd.DataFrame(
            {
                "feature": model.columns,
                "coefficient": beta / model.scale,
                "standard_error": error / model.scale,
                "sd": model.scale,
                "hazard_ratio": np.exp(beta),
                "hazard_ratio_low": np.exp(beta - Z95 * error),
                "hazard_ratio_high": np.exp(beta + Z95 * error),
                "p": p_value(beta, error),
                "proportional_p": chdtrc(1, drift**2 / (error**2 * np.mean(rank**2))),
            }
        )


def kaplan_meier(event: np.ndarray, time: np.ndarray, at: np.ndarray) -> pd.DataFrame:
    """The share free of the event at each time in `at`, with Greenwood's interval on the logit scale."""
    ordered = np.sort(time)
    moments, events = np.unique(time[event], return_counts=True)
    at_risk = len(time) - np.searchsorted(ordered, moments)
    passed = np.searchsorted(moments, at, side="right")
    with np.errstate(all="ignore"):
        free = np.append(1, np.cumprod(1 - events / at_risk))[passed]
        variance = np.append(0, np.cumsum(events / at_risk / (at_risk - events)))[passed]
        logit, margin = np.log(free / (1 - free)), Z95 * np.sqrt(variance) / (1 - free)
        low, high = (np.where(np.isfinite(logit), expit(logit + sign * margin), free) for sign in (-1, 1))
    remaining = len(time) - np.searchsorted(ordered, at)
    return pd.DataFrame({"time": at, "event_free": free, "low": low, "high": high, "at_risk": remaining})


def risk_groups(scores: np.ndarray, count: int) -> np.ndarray:
    """Each subject's quantile group, from 0 for the lowest scores. Equal scores share a group."""
    return ((_ranks(scores) - 0.5) * count // len(scores)).astype(int)


def _ranks(values: np.ndarray) -> np.ndarray:
    return pd.Series(values).rank().to_numpy()


def baseline_hazard(scores: np.ndarray, labels: Labels, at: np.ndarray) -> np.ndarray:
    """Breslow's cumulative hazard at a score of 0, by each time in `at`."""
    assert labels.time is not None
    order = np.argsort(labels.time)
    time, at_risk = labels.time[order], np.cumsum(np.exp(scores[order])[::-1])[::-1]
    steps = labels.event[order] / at_risk[np.searchsorted(time, time)]
    return np.append(0, np.cumsum(steps))[np.searchsorted(time, at, side="right")]
