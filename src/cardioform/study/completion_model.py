"""Completion networks between their folders and memory."""

from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING

from cardioform.formats.model import StoredModel, read_model

if TYPE_CHECKING:
    from cardioform.reconstruction.completion import CompletionNetwork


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
