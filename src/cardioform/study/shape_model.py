"""Shape models between their folders and memory."""

from dataclasses import asdict
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from cardioform.formats.model import StoredModel, read_model

if TYPE_CHECKING:
    from cardioform.shape.vae import PointVAE

ShapeModel = StoredModel | Path | str
"""A stored Point VAE, its folder, or the name of a bundled one."""


def stored_vae(model: ShapeModel) -> StoredModel:
    return model if isinstance(model, StoredModel) else read_model(model, "vae")


def load_vae(model: ShapeModel = "vae", device: str | None = None) -> "PointVAE":
    """The network of a shape model."""
    from cardioform.nets.training import best_device
    from cardioform.nets.weights import load_arrays
    from cardioform.shape.vae import PointVAE, VAEConfig

    stored = stored_vae(model)
    network = PointVAE(VAEConfig.from_dict(stored.architecture))
    load_arrays(network, stored.weights)
    return network.to(best_device(device))


@lru_cache(maxsize=2)
def shared_vae(model: StoredModel, device: str | None) -> "PointVAE":
    """`load_vae`, once for all the subjects of a worker. The network must not be changed."""
    return load_vae(model, device)


def store_vae(network: "PointVAE", **details: Any) -> StoredModel:
    from cardioform.nets.weights import to_arrays

    return StoredModel("vae", asdict(network.config), to_arrays(network), **details)
