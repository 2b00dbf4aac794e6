"""Cross-validation of several methods on the same folds."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from itertools import combinations

import numpy as np
import pandas as pd

from cardioform.outcomes.stats.estimates import Z95, Estimate, concordance, mean, metrics, p_value
from cardioform.outcomes.stats.labels import Labels, Learner, Scorer

Splits = list[list[np.ndarray]]
"""For each repeat, the masks of its test sets."""


@dataclass(frozen=True, eq=False)
class CrossValidated:
    features: pd.DataFrame
    labels: Labels
    scores: np.ndarray
    """Held out: (repeat, subject), NaN where never tested."""
    models: list[Scorer]
    """Those of the first repeat, if they were kept."""


def cross_validate(
    learner: Learner,
    features: pd.DataFrame,
    labels: Labels,
    splits: Splits,
    seed: int,
    keep: bool = False,
    progress: Callable[[int, int, str], None] | None = None,
) -> CrossValidated:
    """The learner never receives a subject that it is then tested on."""
    scores, models = np.full((len(splits), len(labels)), np.nan), []
    for repeat, tests in enumerate(splits):
        for fold, test in enumerate(tests):
            own_seed = int(np.random.SeedSequence([seed, repeat, fold]).generate_state(1)[0])
            scorer = learner(features[~test], labels[~test], own_seed)
            scores[repeat, test] = scorer(features[test])
            if keep and repeat == 0:
                models.append(scorer)
            if progress:
                progress(repeat * len(tests) + fold + 1, len(splits) * len(tests), "")
    return CrossValidated(features, labels, scores, models)


def score_table(scores: Mapping[str, np.ndarray], labels: Labels) -> pd.DataFrame:
    """For each method, the mean over repeats of each metric, with its interval."""
    rows = []
    for method, repeats in scores.items():
        each = [metrics(repeat, labels) for repeat in repeats]
        row = {"method": method, "subjects": len(labels), "events": int(labels.event.sum())}
        for name in each[0]:
            estimate = mean([repeat[name] for repeat in each])
            row |= dict(zip((name, f"{name}_low", f"{name}_high"), (estimate.value, *estimate.interval), strict=True))
        rows.append(row)
    return pd.DataFrame(rows)


def difference_table(scores: Mapping[str, np.ndarray], labels: Labels) -> pd.DataFrame | None:
    """Each method's AUROC or C less that of every method before it, paired by subject."""
    estimates = {
        method: mean([concordance(repeat, labels) for repeat in repeats]) for method, repeats in scores.items()
    }
    rows = [
        {"method": method, "against": against} | _difference(estimates[method] - estimates[against])
        for against, method in combinations(scores, 2)
    ]
    return pd.DataFrame(rows) if rows else None


def _difference(gap: Estimate) -> dict[str, float]:
    return {
        "difference": gap.value,
        "difference_low": gap.value - Z95 * gap.error,
        "difference_high": gap.value + Z95 * gap.error,
        "p": float(p_value(gap.value, gap.error)),
    }
