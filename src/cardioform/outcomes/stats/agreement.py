"""How well predicted classes and numbers agree with the true ones."""

import numpy as np
import pandas as pd

from cardioform.outcomes.stats.estimates import Z95, Estimate, concordance, mean, ratio
from cardioform.outcomes.stats.labels import Labels


def accuracy(probabilities: np.ndarray, labels: Labels) -> Estimate:
    """Of calling each subject its likeliest class. `probabilities` are (subject, class)."""
    return ratio(probabilities.argmax(axis=1) == labels.values, np.ones(len(labels)), labels)


def class_metrics(probabilities: np.ndarray, labels: Labels) -> dict[str, Estimate]:
    """The accuracy, and the means over the classes present of their recall and of their AUROC against the rest."""
    each = [one_class_metrics(probabilities, labels, place) for place in np.unique(labels.values)]
    means = {name: mean([own[name] for own in each]) for name in ("recall", "auroc")}
    trials = len(each) ** 2 / sum(1 / own["recall"].size for own in each)
    return {
        "accuracy": accuracy(probabilities, labels),
        "balanced_accuracy": Estimate(means["recall"].value, means["recall"].influence, trials),
        "mean_auroc": means["auroc"],
    }


def one_class_metrics(probabilities: np.ndarray, labels: Labels, place: int) -> dict[str, Estimate]:
    actual, called = labels.values == place, probabilities.argmax(axis=1) == place
    return {
        "recall": ratio(actual & called, actual, labels),
        "precision": ratio(actual & called, called, labels),
        "auroc": concordance(probabilities[:, place], Labels(actual, labels.person)),
    }


def confusion(repeats: np.ndarray, labels: Labels) -> pd.DataFrame:
    """How many `subjects` of each `actual` class are `predicted` as each, as the mean of (repeat, subject, class)."""
    count = len(labels.classes)
    cells = np.bincount((count * labels.values + repeats.argmax(axis=2)).ravel(), minlength=count**2)
    pairs = pd.MultiIndex.from_product([labels.classes] * 2, names=["actual", "predicted"])
    return pairs.to_frame(index=False).assign(subjects=cells / len(repeats))


def r2(predicted: np.ndarray, labels: Labels) -> Estimate:
    """The share of the variance that is explained. It is negative for predictions that do worse than the mean."""
    if not np.ptp(labels.values):
        return Estimate(np.nan, np.zeros(labels.people[1]), 0, "complement")
    left = ratio((predicted - labels.values) ** 2, (labels.values - labels.values.mean()) ** 2, labels)
    return Estimate(1 - left.value, -left.influence, left.size, "complement")


def number_metrics(predicted: np.ndarray, labels: Labels) -> dict[str, Estimate]:
    """An error is the prediction less the true value. The limits of agreement are Bland and Altman's."""
    errors, ones = predicted - labels.values, np.ones(len(labels))

    def root_mean(squares: np.ndarray) -> Estimate:
        square = ratio(squares, ones, labels)
        root = float(np.sqrt(square.value))
        return Estimate(root, square.influence / max(2 * root, 1e-12), square.size, "positive")

    bias, absolute = ratio(errors, ones, labels), ratio(np.abs(errors), ones, labels)
    sd = root_mean((errors - bias.value) ** 2 * len(labels) / max(len(labels) - 1, 1))
    limits = {
        name: Estimate(bias.value + z * sd.value, bias.influence + z * sd.influence, bias.size, "any")
        for name, z in (("mean_error", 0), ("lower_limit", -Z95), ("upper_limit", Z95))
    }
    mae = Estimate(absolute.value, absolute.influence, absolute.size, "positive")
    return {"r2": r2(predicted, labels), "mae": mae, "rmse": root_mean(errors**2), **limits}
