"""Whether a mesh fits in memory, known before it is made."""

import math

import psutil

from cardioform.errors import CardioformError

_ELEMENTS_PER_CUBE = 9.8  # in a cube whose side is the element size
_BYTES_PER_ELEMENT = 200
_WORKER_BYTES = 400e6


def affordable_jobs(wall_ml: float, size_mm: float) -> int:
    """How many such walls can be meshed and simulated at once. If not even one, that is an error."""
    needed = _BYTES_PER_ELEMENT * _ELEMENTS_PER_CUBE * 1000 * wall_ml / size_mm**3
    free = psutil.virtual_memory().available
    if needed > free:
        fitting = math.ceil(100 * size_mm * (needed / free) ** (1 / 3)) / 100
        raise CardioformError(
            f"Elements of {size_mm:g} mm in {wall_ml:.0f} mL of wall need about {needed / 1e9:.1f} GB of memory, and "
            f"{free / 1e9:.1f} GB is free. Use a --size of {fitting:g} or more."
        )
    return max(int(free / (needed + _WORKER_BYTES)), 1)
