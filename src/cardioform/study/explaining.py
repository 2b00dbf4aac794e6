"""Explaining a cross-validated method's scores."""

import numpy as np
import pandas as pd

from cardioform.outcomes.comparison import Tried
from cardioform.outcomes.evaluation import Explanation
from cardioform.outcomes.features import code_columns
from cardioform.outcomes.hearts import Hearts
from cardioform.outcomes.regions import Typical, contributions, drivers
from cardioform.study.labelling import Labelled


def explain_held_out(
    name: str,
    tried: Tried,
    tests: list[np.ndarray],
    features: pd.DataFrame,
    labelled: Labelled,
    hearts: Hearts,
    show: list[str],
) -> Explanation:
    """Each subject is explained by the model of the fold that held it out, and any outside the folds by the first."""
    from cardioform.outcomes.explanation import effects_of, explain

    rows, effects, truth = tried.features, effects_of(hearts.vae()), tried.truth
    codes = features[code_columns(features)].dropna()
    outside = features.loc[codes.index.difference(rows.index), list(rows)].dropna()
    parts = []
    for fold, (test, scorer) in enumerate(zip(tests, tried.models, strict=True)):
        own = pd.concat([rows[test], outside]) if fold == 0 and len(outside) else rows[test]
        parts.append(
            contributions(scorer, own, Typical.of(rows[~test], truth[~test]), effects).assign(score=scorer(own))
        )
    added = pd.concat(parts)
    table = codes.assign(event=labelled.known["event"], new=~codes.index.isin(rows.index), driver=drivers(added))
    return explain(name, table.join(added, how="inner"), hearts, effects, show)
