"""Where a network runs, and in what precision."""

import logging
from functools import cache

import torch

from cardioform.errors import CardioformError

log = logging.getLogger(__name__)


def best_device(name: str | None = None) -> torch.device:
    """The device named, else a CUDA GPU where there is one that works, else the CPU."""
    if not name:
        return _default_device()
    if fault := _fault(name):
        raise CardioformError(f"The device {name!r} cannot be used here ({fault}). Leave it out, or give cpu.")
    device = torch.device(name)
    if device.type == "cuda" and device.index is not None:
        torch.cuda.set_device(device)  # CUDA graphs and Triton work on the current device, wherever the tensors are
    return device


@cache
def _default_device() -> torch.device:
    if not torch.cuda.is_available():
        return torch.device("cpu")
    if fault := _fault("cuda"):
        log.warning("The GPU cannot be used (%s), so the CPU does the work.", fault)
    return torch.device("cpu" if fault else "cuda")


@cache
def _fault(name: str) -> str | None:
    """Why the device is of no use. A card that is too old for this PyTorch holds tensors, and fails only at work."""
    try:
        if (device := torch.device(name)).type == "cpu":
            return None
        right = torch.allclose(_trial(device), _trial(torch.device("cpu")), rtol=0.02, atol=0.02)
    except Exception as error:  # each backend raises its own kinds
        return first_line(error)
    return None if right else "its arithmetic differs from the CPU's"


def _trial(device: torch.device) -> torch.Tensor:
    """A convolution and a matrix product, which need a library each. It draws no random number."""
    image = torch.linspace(0, 1, 256, device=device).reshape(1, 4, 8, 8)
    rows = torch.nn.functional.conv2d(image, image.reshape(4, 4, 4, 4)).flatten(2)[0]
    return (rows @ rows.T).cpu()


def first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0].rstrip(".") or type(error).__name__


def has_bfloat16(device: torch.device) -> bool:
    """Whether the hardware has bfloat16 arithmetic. Emulating it is far slower than float32."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()
