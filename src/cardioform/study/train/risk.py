"""Training a predictor or a survival model into a folder."""

import logging
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from cardioform.anatomy.heart import SURFACES
from cardioform.anatomy.measures import MEASURES
from cardioform.anatomy.phases import PHASES
from cardioform.digest import digest
from cardioform.errors import CardioformError, check_choice
from cardioform.formats.folders.model import OWN_LICENCE, StoredModel
from cardioform.models.loader import model_for, multi_objective_start, store_vae
from cardioform.models.risk import RiskModel, store_risk_model
from cardioform.nets.training import Hooks
from cardioform.outcomes import code_and_wall, multi_objective
from cardioform.outcomes.features import THICKNESS, code_columns
from cardioform.outcomes.methods import Regression
from cardioform.outcomes.regions import Typical
from cardioform.outcomes.risk import Novelty, Predictor, Survival, check_prevalence
from cardioform.outcomes.stats.comparison import cross_validate, score_table
from cardioform.outcomes.stats.folds import folds
from cardioform.outcomes.stats.survival import hazard_ratios
from cardioform.runner.execution import Execution
from cardioform.study.risk.features import pipeline, with_codes, with_surfaces
from cardioform.study.risk.labels import Labelled, in_years, open_labelled
from cardioform.study.risk.options import Outcome
from cardioform.study.risk.subjects import CohortOrTable
from cardioform.study.train.common import train_into

log = logging.getLogger(__name__)

PRESETS: dict[str, code_and_wall.Recipe | multi_objective.Recipe] = {
    "code-and-wall": code_and_wall.Recipe(),
    "default": code_and_wall.Recipe(),
    "multi-objective": multi_objective.PRESETS["default"],
    "full": multi_objective.PRESETS["full"],
    "paper": multi_objective.PRESETS["paper"],
}


def train_predictor(
    source: CohortOrTable,
    out: Path | str,
    outcome: Outcome,
    *,
    start: Path | str | None = None,
    preset: str = "code-and-wall",
    prevalence: float | None = None,
    steps: int | None = None,
    seed: int = 0,
    max_minutes: float | None = None,
    execution: Execution | None = None,
) -> StoredModel:
    """Train a predictor of a binary `outcome`.

    Args:
        source, out: A `Cohort` or its folder, and the model's folder.
        start: The shape model to start from: by default a bundled one, or for `paper` none.
        preset: `code-and-wall`, also called `default`, reads the code and the measured wall. `multi-objective` is the
            autoencoder on points alone; `full` trains its every weight, and `paper` does so from scratch.
        prevalence: What its probabilities assume. By default, that among these subjects.
        steps, seed: Of the training.
        max_minutes: Stop after this long. The same call goes on.
        execution: Workers, device, withdrawals and overwriting.
    """
    if not outcome.target:
        raise CardioformError("A predictor needs --target COLUMN. For a time to an event, use `train survival`.")
    check_choice("the preset", preset, PRESETS)
    execution, recipe = execution or Execution(), PRESETS[preset]
    recipe = replace(recipe, steps=steps or recipe.steps)
    if prevalence is not None:
        check_prevalence(prevalence)
    labelled, frozen = _labelled(source, outcome, execution), isinstance(recipe, code_and_wall.Recipe)
    choose = model_for if frozen else multi_objective_start
    shape = None if preset == "paper" and start is None else choose(labelled.hearts, start or "bundled:vae")
    labelled, hearts = with_surfaces(labelled, shape or "bundled:vae", execution)
    if shape:
        labelled = with_codes(labelled, shape, execution, refine=frozen)
    if frozen and (hearts.vae().config.phases, hearts.vae().config.surfaces) == (PHASES, SURFACES):
        labelled = _with_whole_walls(labelled)
    labels = labelled.labels()
    stated = prevalence or float(labels.event.mean())

    def fit(hooks: Hooks) -> tuple[StoredModel, bool]:
        if isinstance(recipe, code_and_wall.Recipe):
            assert shape is not None
            branches, trained = code_and_wall.fit(_rows(labelled), labels, hearts, recipe, seed, hooks=hooks)
            vae, encoded, head = shape, labelled, Predictor(branches.cpu(), stated)
        else:
            initial = hearts.vae() if shape else multi_objective.untrained_vae(hearts, seed)
            fitted = multi_objective.Trainer(initial, hearts, recipe)(_rows(labelled), labels, seed, hooks)
            seen = (*(shape.seen if shape else ()), *labelled.hashes_of(labelled.kept))
            vae = store_vae(fitted.vae, licence=shape.licence if shape else OWN_LICENCE, seen=seen)
            encoded = with_codes(labelled, vae, execution, refine=False)
            trained, head = fitted.trained, Predictor(fitted.branch.cpu(), stated)
            if not fitted.calibrated:
                encoded = encoded.with_warning("The subjects were too few to calibrate on, so probabilities are rough.")
        scores = {"steps": trained.steps} | (
            {"inner_cross_entropy": trained.validation} if np.isfinite(trained.validation) else {}
        )
        return _stored(encoded, outcome, vae, frozen, head, scores), trained.finished

    settings = {"from": shape and shape.hash, "recipe": asdict(recipe), "prevalence": stated, "seed": seed}
    return train_into(Path(out), "predictor", settings | _data(labelled), fit, execution, max_minutes, start)


def train_survival(
    source: CohortOrTable,
    out: Path | str,
    outcome: Outcome,
    *,
    start: Path | str | None = None,
    seed: int = 0,
    execution: Execution | None = None,
) -> StoredModel:
    """Fit Cox regression of an `outcome` with times to the shape code.

    Args:
        source, out: A `Cohort` or its folder, and the model's folder.
        start: The shape model, by default the bundled one.
        seed, execution: The seed of the folds that score it, and where the work is done.
    """
    if not outcome.time:
        raise CardioformError("A survival model needs --time COLUMN and --event COLUMN.")
    execution = execution or Execution()
    labelled = in_years(_labelled(source, outcome, execution), outcome)
    shape = model_for(labelled.hearts, start or "bundled:vae")
    labelled = with_codes(labelled, shape, execution)

    def fit(_: Hooks) -> tuple[StoredModel, bool]:
        labels, codes = labelled.labels(), _rows(labelled)[code_columns(labelled.table)]
        splits = [folds(labels, min(10, labels.people[0]), np.random.default_rng(seed))]
        held_out = score_table({"code": cross_validate(Regression(), codes, labels, splits, seed).scores}, labels)
        scores = held_out.filter(like="c_index").iloc[0].to_dict()
        log.info("Cross-validated Harrell's C: %.3f (%.2f to %.2f).", *scores.values())
        scores["hazards"] = hazard_ratios(codes, labels).replace([np.inf, np.nan], None).to_dict("records")
        return _stored(labelled, outcome, shape, True, Survival.fit(codes, labels), scores), True

    return train_into(
        Path(out), "survival", {"from": shape.hash, "seed": seed} | _data(labelled), fit, execution, start=start
    )


def _labelled(source: CohortOrTable, outcome: Outcome, execution: Execution) -> Labelled:
    labelled = open_labelled(source, outcome, execution)
    if labelled.kind in ("classes", "number"):
        raise CardioformError(f"{outcome.target} is not binary. Say which is the outcome with --positive.")
    labels = labelled.labels()
    labelled = labelled.with_accounts()
    log.info("Outcome: %s. %d subjects, %d with the outcome.", labelled.title, len(labels), labels.event.sum())
    for note in labelled.notes:
        log.info("%s", note)
    return labelled


def _rows(labelled: Labelled) -> pd.DataFrame:
    table = labelled.table
    return table.loc[
        labelled.kept, table.columns.intersection([*code_columns(table), "chamfer_mm", *MEASURES, *THICKNESS])
    ]


def _with_whole_walls(labelled: Labelled) -> Labelled:
    """Without the subjects that lack a measure, and without any measure that all of them lack."""
    empty = [name for name, cells in labelled.table.filter(list(MEASURES)).items() if cells.isna().all()]
    table = labelled.table.drop(columns=empty)
    whole = replace(labelled, table=table).lacking(table.filter([*MEASURES, *THICKNESS]))
    for why, count in whole.excluded[labelled.kept & ~whole.kept].value_counts().items():
        log.info("Left out, %s: %d.", why, count)
    return whole


def _data(labelled: Labelled) -> dict[str, Any]:
    """What identifies the training data, without naming any of it."""
    content = (
        _rows(labelled).round(3).join(labelled.known).assign(person=labelled.labels().person, scan=labelled.hashes)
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
    labels, rows = labelled.labels(), _rows(labelled)
    if not head.measured:
        rows = rows.drop(columns=THICKNESS, errors="ignore")
    training = {
        "outcome": labelled.title,
        "question": {name: getattr(outcome, name) for name in ("target", "positive", "negative", "time", "event")},
        "subjects": len(labels),
        "events": int(labels.event.sum()),
        "pipeline": {name: sorted(set(made[labelled.kept])) for name, made in pipeline(labelled).items()},
        "warnings": list(labelled.warnings),
    }
    model = RiskModel(vae, refine, head, Typical.of(rows, labels), Novelty.of(rows))
    return store_risk_model(model, training, scores, labelled.hashes_of(labelled.kept))
