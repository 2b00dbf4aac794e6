"""Outcome tables and the statistics on them, against the usual Python tools."""

import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from lifelines import CoxPHFitter
from lifelines.utils import concordance_index
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.ensemble import VotingClassifier
from sklearn.linear_model import LogisticRegression, RidgeCV
from sklearn.model_selection import RepeatedKFold, RepeatedStratifiedKFold, StratifiedKFold, cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from timing import Versus, cpu_timed, python

from cardioform.study.risk.evaluate import evaluate
from cardioform.study.risk.options import EvaluationOptions

ROWS, COLUMNS, SCANS = 500_000, 300, 10_237
OURS = """
from cardioform.runner.execution import Execution
from cardioform.study.risk.labels import label
from cardioform.study.risk.options import Outcome
from cardioform.study.risk.subjects import open_roster
scans = pd.DataFrame({{"subject": [f"{{1000000 + 40 * n}}_20209_2_0" for n in range({scans})]}})
outcome = Outcome(outcomes=path, time="followup_years", event="incident_mi", study_end="2021-01-01")
assert len(label(open_roster(scans, None, Execution()), outcome).labels()) > {scans} / 2
"""
PANDAS = "pd.read_csv(path, usecols=lambda name: not name.startswith('9'), dtype=str)"


def regressions():
    rng = np.random.default_rng(0)
    codes = pd.DataFrame(rng.normal(size=(SCANS, 16)), columns=[f"z{n:02}" for n in range(1, 17)])
    due, end = rng.exponential(200 / np.exp(codes["z01"])), rng.uniform(2, 7, SCANS)
    table = codes.assign(time=np.minimum(due, end), event=(due <= end).astype(int))

    def lifelines():
        splits = StratifiedKFold(10).split(codes, table["event"])
        for train, test in ((table.iloc[a], table.iloc[b]) for a, b in splits):
            risk = CoxPHFitter().fit(train, "time", "event").predict_log_partial_hazard(test)
            concordance_index(test["time"], -risk, test["event"])

    def scikit_learn():
        model, metrics = make_pipeline(StandardScaler(), LogisticRegression()), ["roc_auc", "accuracy", "f1", "recall"]
        cross_validate(model, codes, table["event"], cv=RepeatedStratifiedKFold(n_splits=10), scoring=metrics)

    for task, name, peer, options in (
        ("Cox regression, 10 folds", "lifelines", lifelines, EvaluationOptions(time="time", event="event")),
        (
            "Logistic regression, 10 x 10 folds",
            "scikit-learn",
            scikit_learn,
            EvaluationOptions(target="event", repeats=10),
        ),
    ):
        evaluate(table[:2000], options)  # loads the compiled kernel
        yield Versus(f"{task}, {SCANS:,} subjects", cpu_timed(evaluate, table, options)[1], name, cpu_timed(peer)[1])


def classes_and_numbers():
    """The peers fit the same two classifiers and a ridge, on features that are correlated as measures are."""
    rng, group = np.random.default_rng(0), np.arange(SCANS) % 5
    x = pd.DataFrame((rng.normal(size=(SCANS, 26)) + 2 * np.eye(26)[group]) @ rng.normal(size=(26, 26))).add_prefix("x")
    table = x.assign(group=np.array(list("abcde"))[group], age=x["x0"] + rng.normal(0, 5, SCANS))
    both = [
        ("lda", LinearDiscriminantAnalysis("lsqr", shrinkage="auto")),
        ("logistic", LogisticRegression(max_iter=1000)),
    ]
    for task, target, model, metrics in (
        ("Five classes", "group", VotingClassifier(both, voting="soft"), ["accuracy", "roc_auc_ovr"]),
        ("A number", "age", RidgeCV(np.geomspace(1e-3, 1e5, 41)), ["r2", "neg_mean_absolute_error"]),
    ):
        options, model = (
            EvaluationOptions(target=target, features="x*", repeats=3),
            make_pipeline(StandardScaler(), model),
        )
        peer = partial(
            cross_validate, model, x, table[target], cv=RepeatedKFold(n_splits=10, n_repeats=3), scoring=metrics
        )
        evaluate(table[:200], options)
        ours = cpu_timed(evaluate, table, options)[1]
        yield Versus(f"{task}, 3 x 10 folds, {SCANS:,} subjects", ours, "scikit-learn", cpu_timed(peer)[1])


def write_export(path):
    """Shaped as UK Biobank's: every cell quoted, most illness codes empty, and unrelated fields."""
    rng, count = np.random.default_rng(0), 10_000

    def days(first, span, share):
        values = (np.datetime64(first) + rng.integers(span, size=count)).astype(str)
        return np.where(rng.random(count) < share, values, "")

    block = {f"53-{i}.0": days(f"{2008 + 3 * i}-01-01", 1000, 1) for i in range(4)}
    block |= {"42000-0.0": days("2000-01-01", 8000, 0.05), "40000-0.0": days("2018-01-01", 1500, 0.05)}
    block["191-0.0"] = days("2018-01-01", 1500, 0.003)
    for i, a in np.ndindex(4, 34):
        codes = rng.integers(1065, 1600, count).astype(str)
        block[f"20002-{i}.{a}"] = np.where(rng.random(count) < 0.7 ** (a + 1), codes, "")
    block |= {f"9{n:03}-0.0": rng.normal(50, 10, count).round(2) for n in range(COLUMNS - 1 - len(block))}
    header, *lines = pd.DataFrame(block).to_csv(index=False, quoting=1).splitlines()
    with path.open("w") as file:
        file.write(f'"eid",{header}\n')
        file.writelines(f'"{1_000_000 + row}",{lines[row % count]}\n' for row in range(ROWS))


def biobank():
    with tempfile.TemporaryDirectory() as folder:
        write_export(path := Path(folder) / "ukb.csv")
        programs = (
            f"import time, pandas as pd\npath = {str(path)!r}\n{code}\nprint(time.process_time())"
            for code in (OURS.format(scans=SCANS), PANDAS)
        )
        ours, theirs = (python(["-c", program], folder) for program in programs)
        task = f"Outcomes from an export of {ROWS:,} rows, {path.stat().st_size / 1e6:.0f} MB"
    memory = f"{ours.peak_mb:.0f} MB against {theirs.peak_mb:.0f}"
    yield Versus(task, float(ours.output.split()[-1]), "pandas, only reading", float(theirs.output), memory)


def versus():
    yield from regressions()
    yield from classes_and_numbers()
    yield from biobank()
