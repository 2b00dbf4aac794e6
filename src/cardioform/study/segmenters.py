"""The segmenter of each view, from model folders."""

from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING

from cardioform.errors import CardioformError
from cardioform.formats.model import StoredModel, read_model

if TYPE_CHECKING:
    from cardioform.segmentation.network import Segmenter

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
