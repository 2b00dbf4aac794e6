"""Kaplan-Meier curves, risk groups and the baseline hazard."""

import numpy as np
import pandas as pd
from scipy.special import expit

from cardioform.outcomes.stats.estimates import Z95
from cardioform.outcomes.stats.labels import Labels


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
    return ((pd.Series(scores).rank().to_numpy() - 0.5) * count // len(scores)).astype(int)


def baseline_hazard(scores: np.ndarray, labels: Labels, at: np.ndarray) -> np.ndarray:
    """Breslow's cumulative hazard at a score of 0, by each time in `at`."""
    assert labels.time is not None
    order = np.argsort(labels.time)
    time, at_risk = labels.time[order], np.cumsum(np.exp(scores[order])[::-1])[::-1]
    steps = labels.event[order] / at_risk[np.searchsorted(time, time)]
    return np.append(0, np.cumsum(steps))[np.searchsorted(time, at, side="right")]
