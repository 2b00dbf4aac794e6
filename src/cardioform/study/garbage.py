"""Less garbage collection, in the processes that Cardioform itself starts."""

import atexit
import gc
import sys


def collect_seldom() -> None:
    """Searching PyTorch's modules for garbage, while they load and again at exit, would take most of a second."""
    gc.set_threshold(50_000)
    atexit.register(_skip_last_collection)


def _skip_last_collection() -> None:
    # Triton's bindings, which training loads, would list every object that was not collected.
    if "triton" not in sys.modules:
        gc.freeze()
