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
from cardioform.errors import CardioformError
from cardioform.formats.folders.model import OWN_LICENCE, StoredModel
from cardioform.models.loader import model_for, store_vae
from cardioform.models.risk import RiskModel, store_risk_model
from cardioform.nets.training import Hooks
from cardioform.outcomes import multi_objective
from cardioform.outcomes.features import THICKNESS, code_columns
from cardioform.outcomes.methods import Regression
from cardioform.outcomes.regions import Typical
from cardioform.outcomes.risk import Novelty, Predictor, Survival, check_prevalence
from cardioform.outcomes.stats.comparison import cross_validate, score_table
from cardioform.outcomes.stats.folds import folds
from cardioform.outcomes.stats.survival import hazard_ratios
from cardioform.runner.execution import Execution
from cardioform.study.risk.features import pipeline, with_codes, with_surfaces
from cardioform.study.risk.labels import Labelled, in_years, label
from cardioform.study.risk.options import Outcome
from cardioform.study.risk.subjects import CohortOrTable, open_roster
from cardioform.study.train.common import train_into

log = logging.getLogger(__name__)


def train_predictor(
    source: CohortOrTable,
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
    """Train the multi-objective model on a binary `outcome`.

    Args:
        source, out: A `Cohort` or its folder, and the model's folder.
        start: The shape model to start from: by default the bundled one, or for `paper` none.
        preset: `default` keeps the shape model's weights, `full` trains them all, and `paper` does so from scratch.
        prevalence: What its probabilities assume. By default, that among these subjects.
        steps, seed: Of the training.
        max_minutes: Stop after this long. The same call goes on.
        execution: Workers, device, withdrawals and overwriting.
    """
    if not outcome.target:
        raise CardioformError("A predictor needs --target COLUMN. For a time to an event, use `train survival`.")
    execution, recipe = execution or Execution(), multi_objective.recipe_of(preset)
    recipe = replace(recipe, steps=steps or recipe.steps)
    if prevalence is not None:
        check_prevalence(prevalence)
    labelled = _labelled(source, outcome, execution)
    shape = None if preset == "paper" and start is None else model_for(labelled.hearts, start or "bundled:vae")
    labelled, hearts = with_surfaces(labelled, shape or "bundled:vae", execution)
    if shape and recipe.frozen:
        labelled = with_codes(labelled, shape, execution)
    if shape and recipe.wall and (hearts.vae().config.phases, hearts.vae().config.surfaces) == (PHASES, SURFACES):
        labelled = _with_whole_walls(labelled)
    labels = labelled.labels()
    stated = prevalence or float(labels.event.mean())

    def fit(hooks: Hooks) -> tuple[StoredModel, bool]:
        initial = hearts.vae() if shape else multi_objective.untrained_vae(hearts, seed)
        network, branches, trained = multi_objective.fit(
            initial, _rows(labelled), labels, hearts, recipe, seed, hooks=hooks
        )
        if shape and recipe.frozen:
            vae, encoded = shape, labelled
        else:
            seen = (*(shape.seen if shape else ()), *labelled.hashes_of(labelled.kept))
            vae = store_vae(network, licence=shape.licence if shape else OWN_LICENCE, seen=seen)
            encoded = with_codes(labelled, vae, execution, refine=False)
        scores = {"steps": trained.steps} | (
            {"inner_cross_entropy": trained.validation} if np.isfinite(trained.validation) else {}
        )
        head = Predictor(branches.cpu(), stated)
        return _stored(encoded, outcome, vae, recipe.frozen, head, scores), trained.finished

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
    labelled = label(open_roster(source, outcome.key, execution), outcome)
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
    if not (isinstance(head, Predictor) and head.branches.config.wall):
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
