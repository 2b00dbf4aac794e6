"""Whether predicted risks come true."""

import numpy as np
import pandas as pd

from cardioform.outcomes.stats.estimates import Estimate
from cardioform.outcomes.stats.labels import Truth
from cardioform.outcomes.stats.regression import FREE, recalibrate, regress
from cardioform.outcomes.stats.survival import kaplan_meier, risk_groups


def calibration_table(risk: np.ndarray, truth: Truth, horizon: float | None) -> pd.DataFrame:
    """Predicted against observed risk, in up to ten equal groups of at least ten subjects."""
    group = risk_groups(risk, int(np.clip(len(risk) // 10, 1, 10)))
    rows = [
        (who.sum(), risk[who].mean(), *_observed(truth[who], horizon)) for who in (group == n for n in np.unique(group))
    ]
    return pd.DataFrame(rows, columns=["subjects", "predicted", "observed", "observed_low", "observed_high"])


def calibration_scores(scores: np.ndarray, risk: np.ndarray, truth: Truth, horizon: float | None) -> dict[str, float]:
    """The slope and the ratio are 1 for a calibrated model. A slope under 1 means that it is too sure."""
    figures = {"observed_to_expected": _observed(truth, horizon)[0] / risk.mean()}
    if truth.time is None:
        separated = scores[truth.event].min() > scores[~truth.event].max()  # Then no slope is steep enough.
        slope = np.nan if separated else recalibrate(scores, truth, FREE)[0]
        return figures | {"calibration_slope": slope, "brier": float(np.mean((risk - truth.event) ** 2))}
    model = regress(pd.DataFrame({"score": scores}), truth, FREE)[0]
    return figures | {"calibration_slope": float((model.coefficients / model.scale).sum())}


def _observed(truth: Truth, horizon: float | None) -> tuple[float, float, float]:
    if truth.time is None:
        return truth.event.mean(), *Estimate(truth.event.mean(), np.zeros(1), len(truth)).interval
    row = kaplan_meier(truth.event, truth.time, np.array([horizon])).iloc[0]
    if not row["at_risk"] and row["event_free"]:
        return np.nan, np.nan, np.nan
    return 1 - row["event_free"], 1 - row["high"], 1 - row["low"]
