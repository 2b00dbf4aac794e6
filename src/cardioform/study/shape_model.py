"""Shape models between their folders and memory."""

from dataclasses import asdict
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from cardioform.errors import CardioformError
from cardioform.formats.cohort import Cohort
from cardioform.formats.model import StoredModel, read_model

if TYPE_CHECKING:
    from cardioform.shape.vae import PointVAE

ShapeModel = StoredModel | Path | str
"""A stored Point VAE, its folder, or the name of a bundled one. A predictor or survival model stands for its own."""
RISK_KINDS = ("predictor", "survival")


def stored_vae(model: ShapeModel) -> StoredModel:
    """The record of a shape model: its hash, architecture, training, scores and licence."""
    stored = model if isinstance(model, StoredModel) else read_model(model, "vae", *RISK_KINDS)
    if stored.kind == "vae":
        return stored
    weights = {name.removeprefix("vae/"): array for name, array in stored.weights.items() if name.startswith("vae/")}
    seen = tuple(stored.training["shape_model_seen"])
    return StoredModel("vae", stored.architecture["vae"], weights, licence=stored.licence, seen=seen)


def load_vae(model: ShapeModel = "vae", device: str | None = None) -> "PointVAE":
    """The network of a shape model."""
    from cardioform.nets.device import best_device
    from cardioform.nets.weights import config_from, load_arrays
    from cardioform.shape.vae import PointVAE, VAEConfig

    stored = stored_vae(model)
    network = PointVAE(config_from(VAEConfig, stored.architecture))
    load_arrays(network, stored.weights)
    return network.to(best_device(device))


@lru_cache(maxsize=2)
def shared_vae(model: StoredModel, device: str | None) -> "PointVAE":
    """`load_vae`, once for all the subjects of a worker. The network must not be changed."""
    return load_vae(model, device)


def store_vae(network: "PointVAE", **details: Any) -> StoredModel:
    from cardioform.nets.weights import to_arrays

    return StoredModel("vae", asdict(network.config), to_arrays(network), **details)


def model_for(cohort: Cohort, model: ShapeModel = "vae") -> StoredModel:
    """The model, refused if it needs what the cohort's hearts lack. With no ES, `vae` means the bundled ED model."""
    phases, surfaces = cohort.layout()
    stored = stored_vae("vae-ed" if model == "vae" and "ES" not in phases else model)
    if missing := {*stored.architecture["phases"], *stored.architecture["surfaces"]} - {*phases, *surfaces}:
        raise CardioformError(
            f"The shape model needs {', '.join(sorted(missing))}, which these hearts lack. "
            "Train one on them with `cardioform train vae`, and give it as --model."
        )
    return stored


def suited_model(cohort: Cohort, model: ShapeModel = "vae") -> StoredModel | None:
    """`model_for`, or None where the default model does not suit these hearts."""
    try:
        return model_for(cohort, model)
    except CardioformError:
        if model != "vae":
            raise
        return None
