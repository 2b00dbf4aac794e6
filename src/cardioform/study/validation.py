"""Scoring a frozen model on subjects that it was not trained on."""

from dataclasses import replace

import pandas as pd

from cardioform.errors import CardioformError
from cardioform.formats.model import StoredModel
from cardioform.outcomes.calibration import calibration_scores, calibration_table
from cardioform.outcomes.evaluation import Evaluation
from cardioform.study.labelling import Labelled, in_years, label
from cardioform.study.questions import Outcome
from cardioform.study.risk_model import RiskModel
from cardioform.study.roster import Roster
from cardioform.study.scoring import scored


def label_unseen(roster: Roster, model: StoredModel, outcome: Outcome) -> Labelled | None:
    """On a copy of the roster, since a subject with no outcome still gets a risk."""
    if not outcome.asked:
        if outcome.outcomes is None:
            return None
        question = model.training["question"]
        outcome = replace(outcome, **{name: getattr(outcome, name) or value for name, value in question.items()})
    if bool(outcome.time) != (model.kind == "survival"):
        raise CardioformError("A predictor is scored with --target, and a survival model with --time and --event.")
    labelled = label(replace(roster), outcome)
    labelled.roster.exclude(roster.hashes.isin(model.seen), "trained this model")
    labelled.truth(fewest=2)
    return in_years(labelled, outcome.time) if outcome.time else labelled


def validate(
    labelled: Labelled,
    roster: Roster,
    table: pd.DataFrame,
    stored: StoredModel,
    model: RiskModel,
    horizon: float | None,
) -> Evaluation:
    labelled.roster.exclude(~roster.kept, roster.excluded)
    truth, rows = labelled.truth(fewest=2), table[labelled.roster.kept.to_numpy()]
    scores, risk = rows["score"].to_numpy(), rows["probability"].to_numpy()
    protocol = f"The frozen model {stored.hash}, on subjects that it was not trained on."
    result = scored(labelled, {stored.kind: scores[None]}, protocol, model.vae.seen)
    figures = calibration_scores(scores, risk, truth, horizon)
    result.notes.append(
        "Observed over expected events: {observed_to_expected:.2f}. Calibration slope: {calibration_slope:.2f}. "
        "Both are 1 for a calibrated model.".format(**figures).replace("nan", "cannot be estimated")
    )
    calibration = calibration_table(risk, truth, horizon)
    calibration.insert(0, "method", stored.kind)
    return replace(result, scores=result.scores.assign(**figures), calibration=calibration)
