"""Predictors and survival models between their folders and memory. Each holds its own shape model."""

from dataclasses import asdict, dataclass, fields
from pathlib import Path
from typing import Any

import numpy as np

from cardioform.formats.cohort import Cohort
from cardioform.formats.model import StoredModel, read_model
from cardioform.outcomes.novelty import Novelty
from cardioform.outcomes.regions import Typical
from cardioform.outcomes.regression import Linear
from cardioform.outcomes.risk import Predictor, Survival
from cardioform.study.encode import model_for

KINDS = ("predictor", "survival")


@dataclass(frozen=True, eq=False)
class RiskModel:
    vae: StoredModel
    refine: bool
    """Whether its codes are refined against the surfaces."""
    head: Predictor | Survival
    typical: Typical
    novelty: Novelty


def store_risk_model(
    model: RiskModel, training: dict[str, Any], scores: dict[str, Any], seen: list[str]
) -> StoredModel:
    architecture = {"vae": model.vae.architecture, "refine": model.refine}
    parts = {"vae": model.vae.weights, "typical": _arrays(model.typical), "novelty": _arrays(model.novelty)}
    if isinstance(head := model.head, Predictor):
        from cardioform.nets.weights import to_arrays

        architecture |= {"branches": asdict(head.branches.config), "prevalence": head.prevalence}
        parts["branches"] = to_arrays(head.branches)
    else:
        architecture["columns"] = head.linear.columns
        parts |= {"cox": _arrays(head.linear), "survival": _arrays(head)}
    weights = {f"{part}/{name}": array for part, arrays in parts.items() for name, array in arrays.items()}
    training = training | {"shape_model_seen": sorted(model.vae.seen)}
    kind = KINDS[isinstance(head, Survival)]
    return StoredModel(kind, architecture, weights, training, scores, model.vae.licence, tuple(seen))


def load_risk_model(stored: StoredModel) -> RiskModel:
    head: Predictor | Survival
    if stored.kind == "predictor":
        from cardioform.nets.weights import load_arrays
        from cardioform.outcomes.branches import BranchConfig, Branches

        branches = Branches(BranchConfig(**stored.architecture["branches"]))
        load_arrays(branches, _part(stored, "branches"))
        head = Predictor(branches, stored.architecture["prevalence"])
    else:
        head = Survival(Linear(stored.architecture["columns"], **_part(stored, "cox")), **_part(stored, "survival"))
    typical, novelty = Typical(**_part(stored, "typical")), Novelty(**_part(stored, "novelty"))
    return RiskModel(_own_vae(stored), stored.architecture["refine"], head, typical, novelty)


def starting_vae(cohort: Cohort, model: Path | str | None) -> StoredModel:
    """The bundled shape model for this cohort, another one, or the one inside a predictor or a survival model."""
    if model is None:
        return model_for(cohort)
    stored = read_model(model, "vae", *KINDS)
    return model_for(cohort, stored if stored.kind == "vae" else _own_vae(stored))


def _own_vae(stored: StoredModel) -> StoredModel:
    seen = tuple(stored.training["shape_model_seen"])
    return StoredModel("vae", stored.architecture["vae"], _part(stored, "vae"), licence=stored.licence, seen=seen)


def _arrays(part: Any) -> dict[str, np.ndarray]:
    return {f.name: value for f in fields(part) if isinstance(value := getattr(part, f.name), np.ndarray)}


def _part(stored: StoredModel, part: str) -> dict[str, Any]:
    return {name.split("/", 1)[1]: array for name, array in stored.weights.items() if name.startswith(f"{part}/")}
