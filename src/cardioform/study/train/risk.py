"""Training a predictor or a survival model into a folder."""

import logging
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from cardioform.anatomy.heart import MEASURES
from cardioform.digest import digest
from cardioform.errors import CardioformError
from cardioform.formats.folders.model import OWN_LICENCE, StoredModel
from cardioform.models.loader import model_for, store_vae
from cardioform.models.risk import RiskModel, store_risk_model
from cardioform.nets.training import Hooks
from cardioform.outcomes import multi_objective
from cardioform.outcomes.features import THICKNESS, code_columns
from cardioform.outcomes.methods import Regression
from cardioform.outcomes.novelty import Novelty
from cardioform.outcomes.regions import Typical
from cardioform.outcomes.risk import Predictor, Survival, check_prevalence
from cardioform.outcomes.stats.comparison import cross_validate, score_table
from cardioform.outcomes.stats.folds import folds
from cardioform.outcomes.stats.survival import hazard_ratios
from cardioform.runner.execution import Execution
from cardioform.study.risk.features import add_codes, add_surfaces, pipeline
from cardioform.study.risk.labels import Labelled, in_years, label
from cardioform.study.risk.options import Outcome
from cardioform.study.risk.subjects import Source, open_roster
from cardioform.study.train.common import train_into

log = logging.getLogger(__name__)


def train_predictor(
    source: Source,
    out: Path | str,
    outcome: Outcome,
    *,
    start: Path | str | None = None,
    preset: str = "default",
    prevalence: float | None = None,
    steps: int | None = None,
    seed: int = 0,
    max_minutes: float | None = None,
    execution: Execution | None = None,
) -> StoredModel:
    """Train the multi-objective model from `start`: by default the bundled shape model, or for `paper` nothing.

    Its probabilities assume `prevalence`, by default that among these subjects.
    """
    if not outcome.target:
        raise CardioformError("A predictor needs --target COLUMN. For a time to an event, use `train survival`.")
    execution, recipe = execution or Execution(), multi_objective.recipe_of(preset)
    recipe = replace(recipe, steps=steps or recipe.steps)
    if prevalence is not None:
        check_prevalence(prevalence)
    labelled = _labelled(source, outcome, execution)
    roster = labelled.roster
    shape = None if preset == "paper" and start is None else model_for(roster.hearts, start or "vae")
    hearts = add_surfaces(roster, shape or "vae", execution)
    if shape and recipe.frozen:
        add_codes(roster, shape, execution)
    truth = labelled.truth()
    stated = prevalence or float(truth.event.mean())

    def fit(hooks: Hooks) -> tuple[StoredModel, bool]:
        initial = hearts.vae() if shape else multi_objective.untrained_vae(hearts, seed)
        network, branches, trained = multi_objective.fit(
            initial, _rows(labelled), truth, hearts, recipe, seed, hooks=hooks
        )
        if shape and recipe.frozen:
            vae = shape
        else:
            seen = (*(shape.seen if shape else ()), *_hashes(labelled))
            vae = store_vae(network, licence=shape.licence if shape else OWN_LICENCE, seen=seen)
            add_codes(roster, vae, execution, refine=False)
        scores = {"steps": trained.steps} | (
            {"inner_cross_entropy": trained.validation} if np.isfinite(trained.validation) else {}
        )
        return _stored(
            labelled, outcome, vae, recipe.frozen, Predictor(branches.cpu(), stated), scores
        ), trained.finished

    settings = {"from": shape and shape.hash, "recipe": asdict(recipe), "prevalence": stated, "seed": seed}
    return train_into(Path(out), "predictor", settings | _data(labelled), fit, execution, max_minutes, start)


def train_survival(
    source: Source,
    out: Path | str,
    outcome: Outcome,
    *,
    start: Path | str | None = None,
    seed: int = 0,
    execution: Execution | None = None,
) -> StoredModel:
    """Fit Cox regression to the code of `start`, by default the bundled shape model."""
    if not outcome.time:
        raise CardioformError("A survival model needs --time COLUMN and --event COLUMN.")
    execution = execution or Execution()
    labelled = in_years(_labelled(source, outcome, execution), outcome.time)
    shape = model_for(labelled.roster.hearts, start or "vae")
    add_codes(labelled.roster, shape, execution)

    def fit(_: Hooks) -> tuple[StoredModel, bool]:
        truth, codes = labelled.truth(), _rows(labelled)[code_columns(labelled.roster.table)]
        splits = [folds(truth, min(10, truth.people[0]), np.random.default_rng(seed))]
        held_out = score_table({"code": cross_validate(Regression(), codes, truth, splits, seed).scores}, truth)
        scores = held_out.filter(like="c_index").iloc[0].to_dict()
        log.info("Cross-validated Harrell's C: %.3f (%.2f to %.2f).", *scores.values())
        scores["hazards"] = hazard_ratios(codes, truth).replace([np.inf, np.nan], None).to_dict("records")
        return _stored(labelled, outcome, shape, True, Survival.fit(codes, truth), scores), True

    return train_into(
        Path(out), "survival", {"from": shape.hash, "seed": seed} | _data(labelled), fit, execution, start=start
    )


def _labelled(source: Source, outcome: Outcome, execution: Execution) -> Labelled:
    labelled = label(open_roster(source, outcome.key, execution.exclude), outcome)
    truth = labelled.truth()
    labelled.account()
    log.info("Outcome: %s. %d subjects, %d with the outcome.", labelled.title, len(truth), truth.event.sum())
    for note in labelled.roster.notes:
        log.info("%s", note)
    return labelled


def _rows(labelled: Labelled) -> pd.DataFrame:
    table = labelled.roster.table
    return table.loc[
        labelled.roster.kept, table.columns.intersection([*code_columns(table), "chamfer_mm", *MEASURES, *THICKNESS])
    ]


def _hashes(labelled: Labelled) -> list[str]:
    return list(labelled.roster.hashes[labelled.roster.kept])


def _data(labelled: Labelled) -> dict[str, Any]:
    """What identifies the training data, without naming any of it."""
    content = (
        _rows(labelled).round(3).join(labelled.known).assign(person=labelled.truth().person, scan=_hashes(labelled))
    )
    return {"outcome": labelled.title, "data": digest(content.to_csv(index=False))}


def _stored(
    labelled: Labelled,
    outcome: Outcome,
    vae: StoredModel,
    refine: bool,
    head: Predictor | Survival,
    scores: dict[str, Any],
) -> StoredModel:
    truth, rows = labelled.truth(), _rows(labelled)
    if not (isinstance(head, Predictor) and head.branches.config.wall):
        rows = rows.drop(columns=THICKNESS, errors="ignore")
    training = {
        "outcome": labelled.title,
        "question": {name: getattr(outcome, name) for name in ("target", "positive", "negative", "time", "event")},
        "subjects": len(truth),
        "events": int(truth.event.sum()),
        "pipeline": {name: sorted(set(made[labelled.roster.kept])) for name, made in pipeline(labelled.roster).items()},
        "warnings": labelled.roster.warnings,
    }
    model = RiskModel(vae, refine, head, Typical.of(rows, truth), Novelty.of(rows))
    return store_risk_model(model, training, scores, _hashes(labelled))
