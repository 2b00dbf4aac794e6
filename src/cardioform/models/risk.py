"""Predictors and survival models between their folders and memory. Each holds its own shape model."""

from dataclasses import asdict, dataclass, fields
from typing import Any

import numpy as np

from cardioform.formats.folders.model import StoredModel
from cardioform.models.loader import stored_vae
from cardioform.nets.weights import config_from, load_arrays, part, to_arrays
from cardioform.outcomes import code_and_wall, multi_objective
from cardioform.outcomes.regions import Typical
from cardioform.outcomes.risk import Novelty, Predictor, Survival
from cardioform.outcomes.stats.regression import Linear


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
        name = "multi_objective" if isinstance(head.branches, multi_objective.PredictionBranch) else "branches"
        architecture |= {name: asdict(head.branches.config), "prevalence": head.prevalence}
        parts["branches"] = to_arrays(head.branches)
    else:
        architecture["columns"] = head.linear.columns
        parts |= {"cox": _arrays(head.linear), "survival": _arrays(head)}
    weights = {f"{owner}/{name}": array for owner, arrays in parts.items() for name, array in arrays.items()}
    training = training | {"shape_model_seen": sorted(model.vae.seen)}
    kind = "survival" if isinstance(head, Survival) else "predictor"
    return StoredModel(kind, architecture, weights, training, scores, model.vae.licence, tuple(seen))


def load_risk_model(stored: StoredModel) -> RiskModel:
    head: Predictor | Survival
    if stored.kind == "predictor":
        branches: multi_objective.PredictionBranch | code_and_wall.Branches
        if config := stored.architecture.get("multi_objective"):
            branches = multi_objective.PredictionBranch(config_from(multi_objective.BranchConfig, config))
        else:
            branches = code_and_wall.Branches(config_from(code_and_wall.BranchConfig, stored.architecture["branches"]))
        load_arrays(branches, _part(stored, "branches"))
        head = Predictor(branches, stored.architecture["prevalence"])
    else:
        head = Survival(Linear(stored.architecture["columns"], **_part(stored, "cox")), **_part(stored, "survival"))
    typical, novelty = Typical(**_part(stored, "typical")), Novelty(**_part(stored, "novelty"))
    return RiskModel(stored_vae(stored), stored.architecture["refine"], head, typical, novelty)


def _arrays(record: Any) -> dict[str, np.ndarray]:
    return {f.name: value for f in fields(record) if isinstance(value := getattr(record, f.name), np.ndarray)}


def _part(stored: StoredModel, name: str) -> dict[str, Any]:
    return part(stored.weights, f"{name}/")
