"""Whether a heart is unlike those that a model was trained on."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from cardioform.outcomes.features import code_columns

_FOLDS = 5


@dataclass(frozen=True, eq=False)
class Novelty:
    mean: np.ndarray
    precision: np.ndarray
    limits: np.ndarray
    """Of the code's Mahalanobis distance, and of the reconstruction error in millimetres."""

    @classmethod
    def of(cls, features: pd.DataFrame) -> "Novelty":
        """The limit is a fifth beyond the distance within which 98% of held-out training hearts lie."""
        codes, fold = features[code_columns(features)].to_numpy(float), np.arange(len(features)) % _FOLDS
        held = np.concatenate([_distance(codes[fold == k], *_gaussian(codes[fold != k])) for k in range(_FOLDS)])
        return cls(*_gaussian(codes), np.array([1.2 * np.quantile(held, 0.98), 2 * features["chamfer_mm"].mean()]))

    def unlike(self, features: pd.DataFrame) -> np.ndarray:
        distance = _distance(features[code_columns(features)].to_numpy(float), self.mean, self.precision)
        return (distance > self.limits[0]) | (features["chamfer_mm"].to_numpy() > self.limits[1])


def _gaussian(codes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Drawn towards a sphere, so that few subjects and unused components leave it invertible."""
    covariance, latent = np.atleast_2d(np.cov(codes.T)), codes.shape[1]
    shrinkage = (0.01 + latent / len(codes)) * np.trace(covariance) / latent + 1e-12
    return codes.mean(axis=0), np.linalg.inv(covariance + shrinkage * np.eye(latent))


def _distance(codes: np.ndarray, mean: np.ndarray, precision: np.ndarray) -> np.ndarray:
    return np.sqrt((((codes - mean) @ precision) * (codes - mean)).sum(axis=1))
