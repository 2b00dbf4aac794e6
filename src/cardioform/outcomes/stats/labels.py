"""What is known to have happened to the subjects."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd

Scorer = Callable[[pd.DataFrame], np.ndarray]
"""From features to a log odds or log hazard ratio, where 0 is the risk of the training subjects as a whole."""


@dataclass(frozen=True, eq=False)
class Labels:
    """Who had the outcome and, for survival, the time to it or to censoring."""

    event: np.ndarray
    person: np.ndarray
    """Scans of one person, and copies of one scan, share a number."""
    time: np.ndarray | None = None

    def __len__(self) -> int:
        return len(self.event)

    def __getitem__(self, rows: np.ndarray) -> "Labels":
        return Labels(self.event[rows], self.person[rows], None if self.time is None else self.time[rows])

    @property
    def log_odds(self) -> float:
        """Of the outcome, among these subjects."""
        return float(np.log(self.event.sum() / (~self.event).sum()))

    @property
    def people(self) -> tuple[int, int]:
        """How many people there are with the outcome, and how many without."""
        cases = len(np.unique(self.person[self.event]))
        return cases, len(np.unique(self.person)) - cases


Learner = Callable[[pd.DataFrame, Labels, int], Scorer]
"""Fits a scorer to features and their truth, with a seed. The features' index numbers any bulkier inputs."""
