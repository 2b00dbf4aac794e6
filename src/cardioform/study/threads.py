"""One thread for numerical libraries, whose sums otherwise depend on how many there are."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager

ONE_THREAD = {f"{library}_NUM_THREADS": "1" for library in ("OMP", "MKL", "OPENBLAS")} | {"VECLIB_MAXIMUM_THREADS": "1"}


@contextmanager
def one_thread() -> Iterator[None]:
    """Libraries that are first imported meanwhile get one thread too, and their usual number afterwards."""
    import joblib
    from threadpoolctl import ThreadpoolController

    earlier = {name: os.environ.get(name) for name in ONE_THREAD}
    loaded = ThreadpoolController()
    counts = {library.filepath: library.num_threads for library in loaded.lib_controllers}
    asked = (earlier["OMP_NUM_THREADS"] or "").partition(",")[0]
    usual = int(asked) if asked.isdigit() else joblib.cpu_count(only_physical_cores=True)
    for_torch = _set_torch(1) or usual
    loaded.limit(limits=1)
    os.environ.update(ONE_THREAD)
    try:
        yield
    finally:
        for name, value in earlier.items():
            del os.environ[name]
            os.environ.update({} if value is None else {name: value})
        for library in ThreadpoolController().lib_controllers:
            library.set_num_threads(counts.get(library.filepath, usual))
        _set_torch(for_torch)


def _set_torch(count: int) -> int | None:
    """Give PyTorch, if it is imported, this many threads, and return how many it had."""
    if (torch := sys.modules.get("torch")) is None:
        return None
    before = torch.get_num_threads()
    torch.set_num_threads(count)
    return before
