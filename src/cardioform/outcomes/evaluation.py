"""The result of comparing methods, or of validating one frozen model."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from cardioform.anatomy.plottable import Plottable
from cardioform.outcomes.stats.labels import Kind

METRICS = {
    "auroc": "AUROC",
    "accuracy": "Accuracy",
    "f1": "F1",
    "precision": "Precision",
    "recall": "Recall",
    "c_index": "Harrell's C",
    "balanced_accuracy": "Balanced accuracy",
    "mean_auroc": "Mean AUROC",
    "r2": "R²",
    "mae": "Mean absolute error",
    "rmse": "RMS error",
    "mean_error": "Mean error",
}
_ERRORS = ("mae", "rmse", "mean_error")
MAIN_METRICS: dict[Kind, str] = {"binary": "auroc", "survival": "c_index", "number": "r2", "classes": "accuracy"}


@dataclass(frozen=True, eq=False)
class Explanation:
    """Why a method scored the subjects as it did."""

    table: pd.DataFrame
    """A row for each subject: its score, its place on the eigenmap, and what each region adds to the score."""
    method: str
    phases: Sequence[str]
    surfaces: Sequence[str]
    shown: Sequence[str]
    """The subjects at salient places on the map, and those with the highest scores."""
    shells: np.ndarray
    """Of the subjects shown: (subject, phase, surface, RINGS, SPOKES, 3)."""
    morph: np.ndarray | None = None
    """Shells (stop, phase, surface, RINGS, SPOKES, 3) of the typical heart, from low to high risk."""
    morph_phases: Sequence[str] | None = None
    morph_surfaces: Sequence[str] | None = None


@dataclass(frozen=True, eq=False)
class Evaluation(Plottable):
    """What `evaluate` gives. Tables that do not apply are None, and docs/outcomes.md lists the columns of each.

    Attributes:
        outcome, protocol, notes, warnings, settings: What was asked and done.
        scores: A row for each method: every metric, with its 95% interval.
        subjects: A row for each subject: its outcome, and its held-out score by each method or why it was excluded.
        differences: Each pair of methods' difference in the main score.
        unseen: `scores`, of only the subjects that the shape model was not trained on, where it was trained on
            some.
        curves: ROC curves, or Kaplan-Meier curves by risk group, on a fixed grid.
        odds, hazards, slopes: What one unit of each feature does to a binary outcome, to survival, or to a number.
        confusion, classes: For several classes, how many of each were taken for each; and each one's scores.
        groups: `scores` within each group that was left out in turn.
        calibration, explanation: Risks against events; the regions behind the scores.
    """

    outcome: str
    protocol: str
    scores: pd.DataFrame
    subjects: pd.DataFrame
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    settings: dict[str, Any] = field(default_factory=dict)
    differences: pd.DataFrame | None = None
    unseen: pd.DataFrame | None = None
    curves: pd.DataFrame | None = None
    hazards: pd.DataFrame | None = None
    calibration: pd.DataFrame | None = None
    explanation: Explanation | None = None
    odds: pd.DataFrame | None = None
    slopes: pd.DataFrame | None = None
    confusion: pd.DataFrame | None = None
    classes: pd.DataFrame | None = None
    groups: pd.DataFrame | None = None

    @property
    def kind(self) -> Kind:
        """Of the outcome: `binary`, `survival`, `classes` or `number`."""
        return next(kind for kind, metric in MAIN_METRICS.items() if metric in self.scores)

    @property
    def metric(self) -> str:
        """The column of the main score."""
        return MAIN_METRICS[self.kind]

    @property
    def best(self) -> str:
        """The method with the highest main score."""
        return self.scores["method"][self.scores[self.metric].idxmax()]

    def difference(self, method: str, against: str) -> "pd.Series | None":
        """The row of `differences` for how far one `method` leads `against` another, or None if either did not run."""
        if self.differences is None:
            return None
        pairs = self.differences.set_index(["method", "against"], drop=False)
        if (method, against) in pairs.index:
            return pairs.loc[method, against]
        if (against, method) not in pairs.index:
            return None
        row = pairs.loc[against, method].copy()
        row[["method", "against"]] = method, against
        ends = -row[["difference", "difference_high", "difference_low"]].to_numpy(float)
        row[["difference", "difference_low", "difference_high"]] = ends
        return row

    def summary(self) -> str:
        """The scores and notes, as text."""
        parts = [f"Outcome: {self.outcome}. {self.protocol}", self.readable(self.scores).to_string(index=False)]
        if (gap := self.difference("code", "ef")) is not None:
            lead = with_interval(gap.to_frame().T, "difference", 3)[0]
            parts.append(f"{METRICS[self.metric]} of code less that of ef, paired by subject: {lead}.")
        if self.confusion is not None:
            own = self.confusion[self.confusion["method"] == self.best]
            matrix = own.pivot_table("subjects", "actual", "predicted", sort=False)
            parts += [f"The classes that {self.best} gave:", matrix.to_string(float_format="{:.1f}".format)]
        if self.groups is not None:
            own = self.groups[self.groups["method"] == self.best]
            table = (
                self.readable(own).assign(Method=own["group"]).rename(columns={"Method": self.settings["leave_out"]})
            )
            table.insert(1, "Subjects", own["subjects"])
            parts += [f"The scores of {self.best} in each group left out:", table.to_string(index=False)]
        if self.unseen is not None:
            parts += ["Subjects that the shape model had not seen:", self.readable(self.unseen).to_string(index=False)]
        return "\n\n".join([*parts, "\n".join(self.notes)]).rstrip()

    def readable(self, scores: pd.DataFrame) -> pd.DataFrame:
        """`scores` or `unseen`, with each figure and its interval as one piece of text."""
        table = pd.DataFrame({"Method": scores["method"]})
        for column, title in METRICS.items():
            if column in scores:
                digits = 3 if column == self.metric else 2
                if column in _ERRORS:  # They are in the outcome's unit, of any size.
                    digits = int(np.clip(2 - np.floor(np.log10(scores["rmse"].max() + 1e-12)), 0, 6))
                table[title] = with_interval(scores, column, digits, digits if column in _ERRORS else 2)
        return table


def with_interval(table: pd.DataFrame, column: str, digits: int, end_digits: int = 2) -> list[str]:
    """Such as `0.91 (0.80 to 0.96)`, or empty text for a value that is not known."""
    rows = table[[column, f"{column}_low", f"{column}_high"]].to_numpy(float)
    return [
        ("" if np.isnan(value) else f"{value:z.{digits}f}")
        + ("" if np.isnan(low) else f" ({low:z.{end_digits}f} to {high:z.{end_digits}f})")
        for value, low, high in rows
    ]
