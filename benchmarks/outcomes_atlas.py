"""Past infarction in the Cardiac Atlas Project's table of features: `python benchmarks/outcomes_atlas.py DATA`."""

import sys
from pathlib import Path

import pandas as pd

from cardioform import EvaluationOptions, evaluate


def cardiac_atlas(folder):
    scores = pd.read_csv(folder / "ortho-scores-nlatent_10.csv", header=None).add_prefix("score")
    table = pd.read_csv(folder / "clinical_index.csv").join(scores)
    result = evaluate(table, EvaluationOptions(target="Group", positive="MI", features=("score*",)))
    print(result.readable(result.scores).to_string(index=False))


if __name__ == "__main__":
    cardiac_atlas(Path(sys.argv[1]) / "cap_mi")
