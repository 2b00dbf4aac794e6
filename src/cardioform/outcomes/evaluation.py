"""The result of comparing methods, or of validating one frozen model."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

METRICS = {
    "auroc": "AUROC",
    "accuracy": "Accuracy",
    "f1": "F1",
    "precision": "Precision",
    "recall": "Recall",
    "c_index": "Harrell's C",
}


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
class Evaluation:
    """What `evaluate` gives. Tables that do not apply are None, and docs/outcomes.md lists the columns of each.

    Attributes:
        outcome, protocol, notes, warnings, settings: What was asked and done.
        scores: A row for each method: every metric, with its 95% interval.
        subjects: A row for each subject: its outcome, and its held-out score by each method or why it was excluded.
        differences: Each pair of methods' difference in the main score.
        unseen: `scores`, of only the subjects that the shape model was not trained on, where it was trained on
            some.
        curves: ROC curves, or Kaplan-Meier curves by risk group, on a fixed grid.
        hazards, calibration, explanation: Cox's hazard ratios; risks against events; the regions behind the scores.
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

    @property
    def metric(self) -> str:
        """The column of the main score."""
        return "auroc" if "auroc" in self.scores else "c_index"

    @property
    def best(self) -> str:
        """The method with the highest main score."""
        return self.scores["method"][self.scores[self.metric].idxmax()]

    def summary(self) -> str:
        """The scores and notes, as text."""
        parts = [f"Outcome: {self.outcome}. {self.protocol}", self.readable(self.scores).to_string(index=False)]
        if self.unseen is not None:
            parts += ["Subjects that the shape model had not seen:", self.readable(self.unseen).to_string(index=False)]
        return "\n\n".join([*parts, "\n".join(self.notes)]).rstrip()

    def readable(self, scores: pd.DataFrame) -> pd.DataFrame:
        """`scores` or `unseen`, with each figure and its interval as one piece of text."""
        table = pd.DataFrame({"Method": scores["method"]})
        for column, title in METRICS.items():
            if column in scores:
                table[title] = with_interval(scores, column, 3 if column == self.metric else 2)
        return table


def with_interval(table: pd.DataFrame, column: str, digits: int) -> list[str]:
    """Such as `0.91 (0.80 to 0.96)`."""
    rows = table[[column, f"{column}_low", f"{column}_high"]].to_numpy(float)
    return [
        f"{value:z.{digits}f}" + ("" if np.isnan(low) else f" ({low:z.2f} to {high:z.2f})") for value, low, high in rows
    ]
