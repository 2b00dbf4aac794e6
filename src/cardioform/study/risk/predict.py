"""Risks from a frozen model, what drove them, and how well they hold on a new cohort."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd

from cardioform.errors import CardioformError
from cardioform.formats.folders.cohort import Cohort
from cardioform.formats.folders.evaluation import (
    beside,
    evaluation_files,
    explanation_files,
    write_evaluation,
    write_explanation,
)
from cardioform.formats.folders.model import StoredModel, read_model
from cardioform.formats.tables.write import write_table
from cardioform.models.loader import RISK_KINDS
from cardioform.models.risk import RiskModel, load_risk_model
from cardioform.outcomes.evaluation import Evaluation, Explanation
from cardioform.outcomes.explanation import effects_of, explain
from cardioform.outcomes.features import Hearts, code_columns
from cardioform.outcomes.multi_objective import PredictionBranch
from cardioform.outcomes.point_regions import point_contributions
from cardioform.outcomes.regions import contributions, drivers
from cardioform.outcomes.risk import Predictor
from cardioform.outcomes.stats.curves import calibration_scores, calibration_table
from cardioform.runner.execution import Execution
from cardioform.runner.outputs import check_output, record_derived
from cardioform.study.risk.features import pipeline, with_codes, with_surfaces
from cardioform.study.risk.labels import Labelled, in_years, label, with_people
from cardioform.study.risk.options import Outcome
from cardioform.study.risk.scoring import scored
from cardioform.study.risk.subjects import CohortOrTable, Roster, open_roster

log = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class Prediction:
    """What `predict` gives.

    Attributes:
        table: A row for each subject: its probability, any reason to doubt it, and what each region adds to its
            score.
        explanation: The map of the hearts, and the regions of those to draw.
        validation: The model's scores, if outcomes were given.
        cohort: The subjects.
        codes: `subject`, and the code `z01`... that its score is read from. The model's own shape model decodes it.
    """

    table: pd.DataFrame
    explanation: Explanation
    validation: Evaluation | None
    cohort: Cohort
    codes: pd.DataFrame


def predict(
    source: CohortOrTable,
    model: StoredModel | Path | str = "bundled:predictor",
    outcome: Outcome | None = None,
    *,
    prevalence: float | None = None,
    horizon_years: float | None = None,
    reference: CohortOrTable | None = None,
    show: Sequence[str] = (),
    execution: Execution | None = None,
) -> Prediction:
    """Each subject's risk by a frozen model, and the regions that drove it.

    Args:
        source: A `Cohort`, or its folder.
        model: A predictor or survival model, its folder, or a bundled one's name.
        outcome: If given, the model is also scored on the subjects that it was not trained on.
        prevalence: For a predictor, the outcome's share of the population. By default as in training.
        horizon_years: For a survival model, the time by which the risk is wanted.
        reference: Another cohort, on whose map the subjects are placed.
        show: The subjects whose regions the report draws.
        execution: Workers, device, withdrawals and overwriting.

    >>> risks = cf.predict(cf.generate_cohort(2, "virtual")).table["probability"]
    >>> bool(risks.between(0, 1).all())
    True
    """
    execution, outcome = execution or Execution(), outcome or Outcome()
    stored = read_model(model, *RISK_KINDS)
    frozen = load_risk_model(stored)
    column, level = _level(frozen, prevalence, horizon_years)
    roster = open_roster(source, outcome.key, execution)
    roster.require(show)
    roster = with_people(roster, outcome)
    labelled = label_unseen(roster, stored, outcome)
    roster, hearts, features, mapped = _read(roster, frozen, execution)
    codes = mapped.drop(columns="score").rename_axis("subject").reset_index()
    effects = effects_of(hearts.vae())
    if isinstance(frozen.head, Predictor) and isinstance(branch := frozen.head.branches, PredictionBranch):
        added = point_contributions(hearts.vae(), branch, features, hearts.heart, frozen.typical.code)
    else:
        added = contributions(lambda rows: frozen.head.read(rows)[1], features, frozen.typical, effects)
    added.insert(0, "driver", drivers(added))
    risk = pd.Series(frozen.head.risk(mapped["score"].to_numpy(), level), mapped.index)
    doubts = _doubts(roster, features, frozen, stored)

    table = pd.DataFrame({"subject": roster.table["subject"], "probability": risk}, roster.table.index)
    table = table.assign(outcome=stored.training["outcome"], model=stored.hash, **{column: level})
    table["status"], table["message"] = _status(roster, doubts)
    table = table.join(mapped["score"]).join(added).reset_index(drop=True)
    for warning in stored.training["warnings"]:
        log.warning("When this model was trained: %s", warning)

    mapped = mapped.assign(
        new=reference is not None,
        probability=risk,
        event=labelled.known["event"] if labelled else np.nan,
        message=roster.messages,
    )
    if reference is not None:
        others = open_roster(reference, outcome.key, execution)
        _, theirs, _, known = _read(others, frozen, execution)
        own, known = hearts, known.drop(mapped.index, errors="ignore").assign(new=False, message=others.messages)
        hearts = replace(own, shells=lambda subject: (theirs if subject in known.index else own).shells(subject))
        mapped = pd.concat([mapped, known])
    explanation = explain(stored.kind, mapped.join(added), hearts, effects, show)
    validation = validate(labelled, roster, table, stored, frozen, horizon_years) if labelled else None
    return Prediction(table, explanation, validation, roster.hearts, codes)


def _level(model: RiskModel, prevalence: float | None, horizon_years: float | None) -> tuple[str, float]:
    """What the risks are conditional on, checked before any work."""
    head = model.head
    if (horizon_years if isinstance(head, Predictor) else prevalence) is not None:
        raise CardioformError("--prevalence goes with a predictor, and --horizon with a survival model.")
    if isinstance(head, Predictor):
        column, level = "prevalence", head.prevalence if prevalence is None else prevalence
    else:
        column, level = "horizon_years", horizon_years or 0
    head.risk(np.zeros(1), level)
    return column, level


def _read(roster: Roster, model: RiskModel, execution: Execution) -> tuple[Roster, Hearts, pd.DataFrame, pd.DataFrame]:
    """Who is usable; their hearts; their features; and their scores, with the codes that those are read from."""
    roster, hearts = with_surfaces(roster, model.vae, execution)
    roster = with_codes(roster, model.vae, execution, model.refine)
    roster = roster.lacking(roster.table.filter(model.head.measured))
    features = roster.table[roster.kept].select_dtypes("number")
    if features.empty:
        raise CardioformError(f"No subject can be given a risk. The first: {_why_not(roster).iloc[0]}")
    codes, scores = model.head.read(features)
    return roster, hearts, features, pd.DataFrame(codes, features.index, code_columns(features)).assign(score=scores)


def _why_not(roster: Roster) -> pd.Series:
    return ("No probability: " + roster.excluded + ". " + roster.messages).str.strip()


def _status(roster: Roster, doubts: pd.Series) -> tuple[np.ndarray, pd.Series]:
    """Each subject's status and message, in which the cohort's own warning comes first."""
    messages = (roster.messages + " " + doubts).str.strip()
    status = np.where(roster.kept, np.where(messages == "", "ok", "warning"), "failed")
    return status, messages.where(roster.kept, _why_not(roster))


def _doubts(roster: Roster, features: pd.DataFrame, model: RiskModel, stored: StoredModel) -> pd.Series:
    doubts = {"Unlike the hearts that trained the model.": pd.Series(model.novelty.unlike(features), features.index)}
    for name, made in pipeline(roster).items():
        known = stored.training["pipeline"].get(name, [""])
        doubts[f"Made by another pipeline than the training hearts ({name})."] = ~made.isin(known)
    doubts["Among the training hearts, so the probability is too sure."] = roster.seen_by(stored.seen)
    table = pd.DataFrame({text: who.reindex(roster.table.index, fill_value=False) for text, who in doubts.items()})
    for text, count in table[roster.kept].sum().items():
        if count:
            log.warning("%d of %d subjects: %s", count, roster.kept.sum(), text)
    return pd.Series([" ".join(table.columns[row]) for row in table.to_numpy()], table.index)


def label_unseen(roster: Roster, model: StoredModel, outcome: Outcome) -> Labelled | None:
    """The subjects to score the model on, or None if no outcome is given."""
    if not outcome.asked:
        if outcome.outcomes is None:
            return None
        question = model.training["question"]
        outcome = replace(outcome, **{name: getattr(outcome, name) or value for name, value in question.items()})
    if bool(outcome.time) != (model.kind == "survival"):
        raise CardioformError("A predictor is scored with --target, and a survival model with --time and --event.")
    labelled = label(roster, outcome).excluding(roster.seen_by(model.seen), "trained this model")
    labelled.labels(fewest=2)
    return in_years(labelled, outcome) if outcome.time else labelled


def validate(
    labelled: Labelled,
    roster: Roster,
    table: pd.DataFrame,
    stored: StoredModel,
    model: RiskModel,
    horizon: float | None,
) -> Evaluation:
    labelled = replace(labelled.excluding(~roster.kept, roster.excluded), messages=roster.messages)
    labels, rows = labelled.labels(fewest=2), table[labelled.kept.to_numpy()]
    scores, risk = rows["score"].to_numpy(), rows["probability"].to_numpy()
    protocol = f"The frozen model {stored.hash}, on subjects that it was not trained on."
    result = scored(labelled, {stored.kind: scores[None]}, protocol, model.vae.seen)
    figures = calibration_scores(scores, risk, labels, horizon)
    result.notes.append(
        "Observed over expected events: {observed_to_expected:.2f}. Calibration slope: {calibration_slope:.2f}. "
        "Both are 1 for a calibrated model.".format(**figures).replace("nan", "cannot be estimated")
    )
    calibration = calibration_table(risk, labels, horizon)
    calibration.insert(0, "method", stored.kind)
    return replace(result, scores=result.scores.assign(**figures), calibration=calibration)


def check_prediction_path(path: Path, inputs: Sequence[object], overwrite: bool) -> None:
    for file, begins in _files(path).items():
        check_output(file, begins, inputs, overwrite)


def save_prediction(prediction: Prediction, out: Path | str, overwrite: bool = False) -> None:
    """Write the table of a `prediction` to the CSV `out`, and the rest beside it. Other files need `overwrite`."""
    check_prediction_path(path := Path(out), [prediction.cohort.folder], overwrite)
    for file in _files(path):
        file.unlink(missing_ok=True)
    if prediction.validation:
        write_evaluation(prediction.validation, beside(path, "validation.csv"))
    write_explanation(prediction.explanation, path)
    write_table(prediction.table, path)
    record_derived(prediction.cohort, *(file for file in _files(path) if file.exists()))


def _files(path: Path) -> dict[Path, str]:
    return {path: "subject,probability"} | explanation_files(path) | evaluation_files(beside(path, "validation.csv"))
