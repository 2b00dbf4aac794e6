"""Curves on fixed grids, so that they show no one subject's values."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from cardioform.outcomes.stats.labels import Truth
from cardioform.outcomes.stats.survival import kaplan_meier, risk_groups

RISK_GROUPS = ("low", "middle", "high")


def curve_table(scores: Mapping[str, np.ndarray], truth: Truth) -> pd.DataFrame:
    """For each method's scores (repeat, subject): the mean ROC curve, or Kaplan-Meier curves by third of the score."""
    curve = _roc if truth.time is None else _by_risk
    return by_method({method: curve(repeats, truth) for method, repeats in scores.items()})


def by_method(tables: Mapping[str, pd.DataFrame]) -> pd.DataFrame:
    return pd.concat(tables, names=["method"]).reset_index(level=0).reset_index(drop=True)


def time_grid(time: np.ndarray, count: int) -> np.ndarray:
    """Even steps from 0 to the time that a twentieth of the subjects reach, cut to two figures."""
    end = np.quantile(time, 0.95)
    unit = 10 ** (np.floor(np.log10(end)) - 1)
    return np.linspace(0, np.floor(end / unit + 1e-9) * unit, count)


def _roc(repeats: np.ndarray, truth: Truth) -> pd.DataFrame:
    grid, curves = np.linspace(0, 1, 101), []
    for scores in repeats:
        rank = np.unique(-scores, return_inverse=True)[1]
        false, true = (np.append(0, np.cumsum(np.bincount(rank, of)) / of.sum()) for of in (~truth.event, truth.event))
        curves.append(np.interp(grid + 1e-9, false, true))
    return pd.DataFrame({"false_positive_rate": grid, "true_positive_rate": np.mean(curves, axis=0)})


def _by_risk(repeats: np.ndarray, truth: Truth) -> pd.DataFrame:
    assert truth.time is not None
    group, grid = risk_groups(repeats.mean(axis=0), len(RISK_GROUPS)), time_grid(truth.time, 41)
    return pd.concat(
        kaplan_meier(truth.event[group == number], truth.time[group == number], grid).assign(risk=RISK_GROUPS[number])
        for number in np.unique(group)
    )
