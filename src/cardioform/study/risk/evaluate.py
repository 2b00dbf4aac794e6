"""Cross-validated comparison of methods."""

from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from cardioform.formats.folders.cohort import Cohort
from cardioform.formats.folders.evaluation import evaluation_files, write_evaluation
from cardioform.formats.folders.model import StoredModel
from cardioform.models.loader import model_for, suited_model
from cardioform.outcomes.evaluation import Evaluation, Explanation
from cardioform.outcomes.features import code_columns
from cardioform.outcomes.hearts import Hearts
from cardioform.outcomes.methods import EJECTION, MULTI_OBJECTIVE, NETWORKS, QUICK, Regression, learner
from cardioform.outcomes.regions import Typical, contributions, drivers
from cardioform.outcomes.stats.comparison import Splits, Tried, cross_validate
from cardioform.outcomes.stats.curves import by_method
from cardioform.outcomes.stats.folds import balance, folds, hold_out
from cardioform.outcomes.stats.labels import Truth
from cardioform.outcomes.stats.survival import hazard_ratios
from cardioform.runner.execution import Execution, one_thread
from cardioform.runner.outputs import check_output, record_derived
from cardioform.study.risk.features import add_codes, add_surfaces, named_methods, select
from cardioform.study.risk.labels import Labelled, label
from cardioform.study.risk.options import EvaluationOptions, listed
from cardioform.study.risk.scoring import scored
from cardioform.study.risk.subjects import Roster, Source, open_roster

_REPEATED_UP_TO = 5000


def evaluate(source: Source, options: EvaluationOptions, execution: Execution | None = None) -> Evaluation:
    """Compare methods on a cohort or a table of features, each fitted and scored on the same folds."""
    execution, rng = execution or Execution(), np.random.default_rng(options.seed)
    wanted, roster = set(named_methods(options) or QUICK), open_roster(source, options.key, execution.exclude)
    roster.require(listed(options.show))
    labelled = label(roster, options, options.covariates)
    labelled.truth()  # Too few subjects are refused before any heart is read.
    hearts, model = _describe(roster, wanted, options, execution)
    methods, features = _features(labelled, options)
    if options.balance:
        roster.exclude(
            pd.Series(~balance(labelled.truth(), rng), features.index[roster.kept]), "to balance the classes"
        )
    truth, rows, covariates = labelled.truth(), features[roster.kept], list(labelled.covariates)
    splits, protocol = _splits(truth, options, bool(wanted & set(NETWORKS)), rng)
    learners = {name: learner(name, covariates, hearts, options.preset, options.holdout) for name in methods}

    tried, hazards = {}, {}
    for name, method in learners.items():
        own, progress = rows[methods[name]], partial(execution.progress, f"Evaluating {name}")
        keep = name in _explainable(options)
        with (
            one_thread() if isinstance(method, Regression) else nullcontext()
        ):  # Their matrices are too small to share.
            tried[name] = cross_validate(method, own, truth, splits, options.seed, keep, progress)
        if truth.time is not None and isinstance(method, Regression):
            hazards[name] = hazard_ratios(method.design(own)(own), truth)

    tested = np.any(splits[0], axis=0)
    roster.exclude(pd.Series(~tested, rows.index), "used to train")
    result = scored(
        labelled,
        {name: each.scores[:, tested] for name, each in tried.items()},
        protocol,
        model.seen if model else None,
    )
    result.settings.update(
        failed=len(roster.lost),
        seed=options.seed,
        repeats=len(splits),
        folds=len(splits[0]),
        model=model and model.hash,
    )
    result = replace(result, hazards=by_method(hazards) if hazards else None)
    if hearts and model and (names := [name for name in _explainable(options) if name in tried]):
        best = result.scores.set_index("method")[result.metric][names].idxmax()
        name = "multi-objective" if "multi-objective" in names else best
        explanation = explain_held_out(name, tried[name], splits[0], features, labelled, hearts, listed(options.show))
        result = replace(result, explanation=explanation)
    return result


def _describe(
    roster: Roster, wanted: set[str], options: EvaluationOptions, execution: Execution
) -> tuple[Hearts | None, StoredModel | None]:
    """Add what these methods read of a cohort's hearts to the roster. The shape model is given if it was used."""
    if roster.cohort is None or not wanted - set(EJECTION):
        return None, None
    model = None
    if wanted & {"code", *MULTI_OBJECTIVE}:
        # Where nothing was asked for by name, hearts that no bundled model fits are still evaluated by their measures.
        model = (model_for if options.methods else suited_model)(roster.cohort, options.model)
        if model is None:
            roster.notes.append("No bundled shape model fits these hearts, so there is no code. Train one for --model.")
    hearts = add_surfaces(roster, model or options.model, execution)
    if model:
        add_codes(roster, model, execution)
    return hearts, model


def _features(labelled: Labelled, options: EvaluationOptions) -> tuple[dict[str, list[str]], pd.DataFrame]:
    """Each method's columns, and their values. A subject that lacks any is left out of every method."""
    roster, covariates = labelled.roster, list(labelled.covariates)
    methods, features = select(roster.table, options, roster.cohort is not None)
    for column in features:
        roster.exclude(features[column].isna(), f"{column} missing")
    if roster.cohort is None:
        if (features % 1 > 0).any().sum() >= 3:  # Rows that agree in so many decimals are copies of one scan.
            labelled.links.append(pd.util.hash_pandas_object(features, index=False))
        if "code" in methods:
            roster.notes.append("A table of codes does not say whether the shape model had seen these subjects.")
    if "features" in methods:
        roster.notes.append(f"The method features reads {', '.join(methods['features'])}.")
    if covariates:
        roster.notes.append(f"Every method also reads {', '.join(covariates)}.")
        methods = {"covariates": [], **methods}
        methods = {name: list(dict.fromkeys([*own, *covariates])) for name, own in methods.items()}
    return methods, features.assign(**labelled.covariates)


def _splits(truth: Truth, options: EvaluationOptions, networks: bool, rng: np.random.Generator) -> tuple[Splits, str]:
    classes = "balanced classes" if options.balance else "all subjects"
    if options.holdout:
        return [[hold_out(truth, 0.25, rng)]], f"One stratified split of {classes}, with 25% held out to test."
    count = min(options.folds, truth.people[0], truth.people[1] if truth.time is None else options.folds)
    repeats = options.repeats or (1 if networks or len(truth) > _REPEATED_UP_TO else 10)
    averaged = f", the mean of {repeats} repeats" if repeats > 1 else ""
    return [
        folds(truth, count, rng) for _ in range(repeats)
    ], f"Stratified {count}-fold cross-validation of {classes}{averaged}."


def _explainable(options: EvaluationOptions) -> tuple[str, ...]:
    """A network that trains its own encoder in each fold reads points, and not the features that regions change."""
    return ("wall", "code", "multi-objective") if options.preset == "default" else ("wall", "code")


def evaluation_path(path: Path, inputs: list[Path | str | None], overwrite: bool) -> Path:
    """The file of scores for `--out`, which names it or its folder. It is refused if writing would lose anything."""
    path = path if path.suffix.lower() == ".csv" else path / "evaluation.csv"
    for file, begins in evaluation_files(path).items():
        check_output(file, begins, inputs, overwrite)
    return path


def save_evaluation(
    evaluation: Evaluation, out: Path | str, cohort: Cohort | None = None, overwrite: bool = False
) -> None:
    """Write into a folder, or to a .csv file and beside it. Give the cohort evaluated, for its report to show it."""
    path = evaluation_path(Path(out), [], overwrite)
    write_evaluation(evaluation, path)
    if cohort:
        record_derived(cohort, *(file for file in evaluation_files(path) if file.exists()))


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
