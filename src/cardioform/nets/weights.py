"""A network's weights as plain arrays, for storage."""

import numpy as np
import torch
from torch import nn

from cardioform.errors import CardioformError

_HALF_FROM = 4096


def to_arrays(model: nn.Module) -> dict[str, np.ndarray]:
    """The state, with large parameters in float16. Buffers and small parameters keep their precision."""
    large = {name for name, parameter in model.named_parameters() if parameter.numel() >= _HALF_FROM}
    return {name: (t.half() if name in large else t).cpu().numpy().copy() for name, t in model.state_dict().items()}


def load_arrays(model: nn.Module, arrays: dict[str, np.ndarray]) -> None:
    """Fill `model` from `to_arrays`, and put it in evaluation mode."""
    try:
        model.load_state_dict({name: torch.from_numpy(array) for name, array in arrays.items()})
    except RuntimeError as error:
        raise CardioformError("The model's weights do not fit the architecture in its model.json.") from error
    model.eval()
