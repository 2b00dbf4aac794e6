"""Diagnoses and infarction on ACDC: `python benchmarks/outcomes_acdc.py COHORT [PART...]`.

COHORT is what `cardioform reconstruct` made of ACDC's 100 training patients. The parts are `classes`, `code`,
`predictor`, `choice`, `autoencoder`, `methods`, `repeats` and `shuffles`. The last five take minutes each. Any other
part, such as `cnn,pointnet`, gives those rows of `methods`.
"""

import sys
from functools import partial
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from scipy.special import expit
from sklearn.metrics import log_loss, roc_auc_score

from cardioform.formats.folders.cohort import read_cohort
from cardioform.models.loader import load_vae
from cardioform.models.risk import load_risk_model
from cardioform.outcomes.stats.curves import calibration_scores
from cardioform.outcomes.stats.labels import Labels
from cardioform.runner.execution import Execution
from cardioform.shape.codes import decode, reconstruction_error_mm
from cardioform.study.hearts.encode import cohort_codes
from cardioform.study.risk.evaluate import evaluate
from cardioform.study.risk.options import EvaluationOptions, Outcome
from cardioform.study.risk.predict import predict
from cardioform.study.train.risk import train_predictor

ONE, MINF = Execution(jobs=1), Outcome(target="group", positive="MINF")


def compare(cohort, methods, repeats=None):
    for negative in ("DCM", None):
        options = EvaluationOptions(
            target="group", positive="MINF", negative=negative, methods=methods, repeats=repeats
        )
        print(evaluate(cohort, options, ONE).summary(), end="\n\n", flush=True)


def classes(cohort):
    """The five diagnoses, within the 80 patients on whom the design was chosen, and then among all."""
    for subjects in (training(cohort), cohort):
        print(evaluate(subjects, EvaluationOptions(target="group"), ONE).summary(), end="\n\n", flush=True)


def training(cohort):
    return cohort.only(subject for subject in cohort.subjects if int(subject[-3:]) % 5)


def choice(cohort, repeats=2):
    """The candidates for the bundled predictor, by cross-validation within the 80. An ensemble is a mean of logits."""
    methods, rows = "wall,measures,code,wall-by-class,multi-objective,code-and-wall", []
    for seed in range(repeats):
        options = EvaluationOptions(target="group", positive="MINF", methods=methods, seed=seed)
        held_out = evaluate(training(cohort), options, ONE).subjects
        labels = Labels(held_out["event"].to_numpy() == 1, np.arange(len(held_out)))
        scores = {name: held_out[f"score_{name}"].to_numpy() for name in methods.split(",")}
        for pair in (("wall", "multi-objective"), ("wall-by-class", "multi-objective"), ("wall-by-class", "wall")):
            scores[" and ".join(pair)] = (scores[pair[0]] + scores[pair[1]]) / 2
        for name, own in scores.items():
            risk = expit(own + labels.log_odds)
            figures = {"auroc": roc_auc_score(labels.event, own), "log_loss": log_loss(labels.event, risk)}
            rows.append({"method": name} | figures | calibration_scores(own, risk, labels, None))
    print(pd.DataFrame(rows).groupby("method").mean().sort_values("log_loss").round(3).to_string(), flush=True)


def predictor(cohort, model="bundled:predictor"):
    """A predictor on the test patients, and how well its code still stands for their hearts."""
    prediction, network = (
        predict(cohort, model, MINF, execution=ONE),
        load_vae(model),
    )
    print(prediction.validation.summary())
    for name, codes in (("predictor's", prediction.codes), ("shape model's", cohort_codes(cohort, model))):
        test = codes[codes["subject"].str[-3:].astype(int) % 5 == 0]
        pairs = zip(test["subject"], test.filter(regex=r"^z\d").to_numpy(), strict=True)
        errors = np.stack([reconstruction_error_mm(cohort.heart(s), decode(network, code)) for s, code in pairs])
        print(f"Chamfer distance of the {name} code, mm, mean {errors.mean():.2f}:")
        for phase, means, sds in zip(network.config.phases, errors.mean(axis=0), errors.std(axis=0), strict=True):
            print(" ", phase, *(f"{mean:.2f} ({sd:.2f})" for mean, sd in zip(means, sds, strict=True)))
    return prediction


def autoencoder(cohort):
    """The multi-objective model, trained on the 80 and scored on the 20, and again with their codes shuffled."""
    test = cohort.only(subject for subject in cohort.subjects if int(subject[-3:]) % 5 == 0)
    with TemporaryDirectory() as folder:
        model = train_predictor(training(cohort), folder, MINF, preset="multi-objective", execution=ONE)
    codes, head, event = predictor(test, model).codes, load_risk_model(model).head, test.usable["group"] == "MINF"
    shuffled = [roc_auc_score(event, head.read(codes.sample(frac=1, random_state=seed))[1]) for seed in range(200)]
    print(f"Mean AUROC with the codes shuffled between subjects: {np.mean(shuffled):.2f}")


def shuffles(cohort):
    rng, table = np.random.default_rng(0), cohort.usable[["subject", "group"]]
    for methods, count in (("quick", 20), ("cnn,code-and-wall", 3)):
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
        "classes": classes,
        "code": lambda cohort: compare(cohort, "quick"),
        "predictor": predictor,
        "choice": choice,
        "autoencoder": autoencoder,
        "methods": lambda cohort: compare(cohort, "all", 1),
        "repeats": lambda cohort: compare(cohort, "pointnet,multi-objective", 3),
        "shuffles": shuffles,
    }
    for part in sys.argv[2:] or parts:
        parts.get(part, partial(compare, methods=part, repeats=1))(read_cohort(sys.argv[1]))
