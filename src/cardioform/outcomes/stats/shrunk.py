"""Linear models of several classes and of a number, shrunk so that they predict well from few subjects."""

import numpy as np
from scipy.linalg import solve_triangular
from scipy.special import log_softmax

_RIDGES = np.geomspace(1e-3, 1e5, 41)
_LEAST_VARIANCE = 1e-6  # within the classes, for a feature that is constant in each


def classify(x: np.ndarray, place: np.ndarray, count: int, ridge: float) -> tuple[np.ndarray, np.ndarray]:
    """Coefficients (feature, class) and intercepts, whose softmax gives the probability of each of `count` classes.

    They are the mean of those of `discriminant` and `multinomial`. The first learns more from few subjects, and the
    second does not need the classes to be normal. A class that no row has is never predicted.
    """
    present, place = np.unique(place, return_inverse=True)
    coefficients, intercepts = np.zeros((x.shape[1], count)), np.full(count, -np.inf)
    intercepts[present] = np.log(np.bincount(place))
    if x.shape[1]:
        fits = discriminant(x, place, len(present)), multinomial(x, place, len(present), ridge)
        coefficients[:, present], intercepts[present] = (np.mean(parts, axis=0) for parts in zip(*fits, strict=True))
    return coefficients, intercepts


def discriminant(x: np.ndarray, place: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Linear discriminant analysis, with each class's correlations shrunk as by Ledoit and Wolf (2004)."""
    groups, shares = [x[place == number] for number in range(count)], np.bincount(place, minlength=count) / len(x)
    means = np.stack([group.mean(axis=0) for group in groups], axis=1)
    within = sum(share * _shrunk_covariance(group) for share, group in zip(shares, groups, strict=True))
    coefficients = np.linalg.solve(within + _LEAST_VARIANCE * np.eye(x.shape[1]), means)
    return coefficients, np.log(shares) - (means * coefficients).sum(axis=0) / 2


def _shrunk_covariance(x: np.ndarray) -> np.ndarray:
    scale = np.where((spread := x.std(axis=0)) > 1e-9, spread, 1)
    x = (x - x.mean(axis=0)) / scale
    sample = x.T @ x / len(x)
    target = np.trace(sample) / len(sample) * np.eye(len(sample))
    noise = (np.mean(np.sum(x**2, axis=1) ** 2) - np.sum(sample**2)) / len(x)
    share = min(1, noise / max(np.sum((sample - target) ** 2), 1e-12))
    return (sample + share * (target - sample)) * np.outer(scale, scale)


def multinomial(x: np.ndarray, place: np.ndarray, count: int, ridge: float) -> tuple[np.ndarray, np.ndarray]:
    """Multinomial logistic regression. `ridge` is the precision of a normal prior on each coefficient."""
    from scipy.optimize import minimize

    x, prior = np.vstack([x.T, np.ones(len(x))]), np.append(np.full(x.shape[1], ridge), 0)
    # Measures are nearly collinear. In whitened coordinates the search takes a tenth of the steps.
    root = np.linalg.cholesky(x @ x.T / (2 * count) + np.diag(prior))
    to_weights = solve_triangular(root, np.eye(len(x)), lower=True)
    observed = np.eye(count)[:, place]

    def loss(flat: np.ndarray) -> tuple[float, np.ndarray]:
        weights = flat.reshape(count, -1) @ to_weights
        logs = log_softmax(weights @ x, axis=0)
        gradient = (np.exp(logs) - observed) @ x.T + prior * weights
        return np.sum(prior * weights**2) / 2 - np.sum(logs * observed), (gradient @ to_weights.T).ravel()

    best = minimize(loss, np.zeros(count * len(x)), jac=True, method="L-BFGS-B", options={"gtol": 1e-3}).x
    weights = best.reshape(count, -1) @ to_weights
    return weights[:, :-1].T, weights[:, -1]


def ridge_regression(x: np.ndarray, values: np.ndarray) -> tuple[np.ndarray, float]:
    """Least squares, with the ridge that generalised cross-validation finds best among these rows."""
    centred = values - values.mean()
    variances, axes = np.linalg.eigh(x.T @ x)
    variances, moments = variances.clip(0), axes.T @ (x.T @ centred)
    slopes = moments / (variances + _RIDGES[:, None])
    squares = centred @ centred - (slopes * (2 * moments - variances * slopes)).sum(axis=1)
    spare = len(x) - 1 - (variances / (variances + _RIDGES[:, None])).sum(axis=1)
    # With nearly as many coefficients as subjects, the criterion would favour a fit through every one.
    errors = np.where(spare >= min(len(x) / 4, spare.max()), squares / spare**2, np.inf)
    return axes @ slopes[errors.argmin()], float(values.mean())
