"""Where a network runs, and in what precision."""

import torch

from cardioform.errors import CardioformError


def best_device(name: str | None = None) -> torch.device:
    """The device named, else a CUDA GPU where there is one, else the CPU."""
    try:
        device = torch.device(name or ("cuda" if torch.cuda.is_available() else "cpu"))
        torch.empty(1, device=device)
    except (RuntimeError, AssertionError) as error:
        raise CardioformError(f"The device {name!r} cannot be used here. Leave it out, or give cpu.") from error
    return device


def has_bfloat16(device: torch.device) -> bool:
    """Whether the hardware has bfloat16 arithmetic. Emulating it is far slower than float32."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()
