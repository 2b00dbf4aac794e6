"""Infarction on ACDC: `python benchmarks/outcomes_acdc.py COHORT [code] [predictor] [methods] [shuffles]`.

COHORT is what `cardioform reconstruct` made of ACDC's 100 training patients. The last two parts take minutes.
"""

import sys

import numpy as np
import pandas as pd

from cardioform.formats.folders.cohort import read_cohort
from cardioform.models.loader import load_vae
from cardioform.runner.execution import Execution
from cardioform.shape.codes import decode, reconstruction_error_mm
from cardioform.study.hearts.encode import cohort_codes
from cardioform.study.risk.evaluate import evaluate
from cardioform.study.risk.options import EvaluationOptions, Outcome
from cardioform.study.risk.predict import predict

ONE = Execution(jobs=1)


def compare(cohort, methods):
    for negative in ("DCM", None):
        options = EvaluationOptions(target="group", positive="MINF", negative=negative, methods=methods)
        print(evaluate(cohort, options, ONE).summary(), end="\n\n", flush=True)


def predictor(cohort):
    """The bundled model on the test patients, and how well its code still stands for their hearts."""
    prediction, network = (
        predict(cohort, outcome=Outcome(target="group", positive="MINF"), execution=ONE),
        load_vae("predictor"),
    )
    print(prediction.validation.summary())
    for name, codes in (("multi-objective", prediction.codes), ("shape model", cohort_codes(cohort, "predictor"))):
        test = codes[codes["subject"].str[-3:].astype(int) % 5 == 0]
        pairs = zip(test["subject"], test.filter(regex=r"^z\d").to_numpy(), strict=True)
        errors = np.stack([reconstruction_error_mm(cohort.heart(s), decode(network, code)) for s, code in pairs])
        print(f"Chamfer distance of the {name} code, mm, mean {errors.mean():.2f}:")
        for phase, means, sds in zip(network.config.phases, errors.mean(axis=0), errors.std(axis=0), strict=True):
            print(" ", phase, *(f"{mean:.2f} ({sd:.2f})" for mean, sd in zip(means, sds, strict=True)))


def shuffles(cohort):
    rng, table = np.random.default_rng(0), cohort.usable[["subject", "group"]]
    for methods, count in (("quick", 20), ("cnn,pointnet,multi-objective", 3)):
        scores = []
        for seed in range(count):
            shuffled = table.assign(group=rng.permutation(table["group"]))
            options = EvaluationOptions(
                outcomes=shuffled, target="group", positive="MINF", methods=methods, repeats=1, seed=seed
            )
            scores.append(evaluate(cohort, options, ONE).scores.set_index("method")["auroc"])
        print(
            f"Mean AUROC over {count} shuffles:", pd.concat(scores, axis=1).mean(axis=1).round(3).to_dict(), flush=True
        )


if __name__ == "__main__":
    parts = {
        "code": lambda cohort: compare(cohort, "quick"),
        "predictor": predictor,
        "methods": lambda cohort: compare(cohort, "all"),
        "shuffles": shuffles,
    }
    for part in sys.argv[2:] or parts:
        parts[part](read_cohort(sys.argv[1]))
