"""Finding a stored model, and making its network. PyTorch is imported only for the network."""

from collections.abc import Sequence
from dataclasses import asdict
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from cardioform.errors import CardioformError
from cardioform.formats.folders.cohort import Cohort
from cardioform.formats.folders.model import StoredModel, read_model

if TYPE_CHECKING:
    from cardioform.reconstruction.completion import CompletionNetwork
    from cardioform.segmentation.network import Segmenter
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


def load_completion(model: StoredModel | Path | str = "completion") -> "CompletionNetwork":
    from cardioform.nets.weights import config_from, load_arrays
    from cardioform.reconstruction.completion import CompletionConfig, CompletionNetwork

    stored = model if isinstance(model, StoredModel) else read_model(model, "completion")
    network = CompletionNetwork(config_from(CompletionConfig, stored.architecture))
    load_arrays(network, stored.weights)
    return network


def shared_completion(model: Path | str) -> "CompletionNetwork":
    """`load_completion`, once for all the subjects of a worker. The network must not be changed."""
    weights = Path(model, "weights.safetensors")
    return _shared(model, weights.stat().st_mtime_ns if weights.exists() else 0)


@lru_cache(maxsize=2)
def _shared(model: Path | str, written: int) -> "CompletionNetwork":
    return load_completion(model)


BUNDLED = {"sa": "segmenter-sa", "2ch": "segmenter-la", "4ch": "segmenter-la"}


def stored_segmenters(models: Sequence[Path | str] = ()) -> dict[str, StoredModel]:
    """For each view, the one of `models` that was trained for it, else the bundled one."""
    given: dict[str, StoredModel] = {}
    for stored in (read_model(model, "segmenter") for model in models):
        trained_for = stored.architecture["view"]
        for view in ("2ch", "4ch") if trained_for == "la" else (trained_for,):
            if given.setdefault(view, stored) is not stored:
                raise CardioformError(f"Two of the segmenters are for the {view} view. Give one.")
    bundled = {name: read_model(name, "segmenter") for name in set(BUNDLED.values())}
    return {view: given.get(view, bundled[name]) for view, name in BUNDLED.items()}


def load_segmenter(stored: StoredModel, device: str | None = None) -> "Segmenter":
    from cardioform.nets.device import best_device
    from cardioform.nets.weights import config_from, load_arrays
    from cardioform.segmentation.network import Architecture, Segmenter

    network = Segmenter(config_from(Architecture, stored.architecture))
    load_arrays(network, stored.weights)
    return network.to(best_device(device))


def ready_segmenters(models: Sequence[Path | str] = (), device: str | None = None) -> dict[str, "Segmenter"]:
    """The network of each view, ready to predict. A worker shares them among its subjects."""
    return {view: _ready(stored, device) for view, stored in stored_segmenters(models).items()}


@lru_cache(maxsize=6)
def _ready(stored: StoredModel, device: str | None) -> "Segmenter":
    return load_segmenter(stored, device).fused()
