"""One writer at a time for an output folder."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from cardioform.errors import CardioformError

log = logging.getLogger(__name__)


@contextmanager
def locked(folder: Path, wait: bool = False) -> Iterator[None]:
    """Hold `folder`, making it if need be. The system frees the lock if the process dies."""
    folder.mkdir(parents=True, exist_ok=True)
    lock = FileLock(folder.resolve() / ".lock", is_singleton=True)
    try:
        lock.acquire(blocking=False)
    except Timeout as error:
        if not wait:
            raise CardioformError(
                f"Another run is writing to {folder}. Wait for it, or choose another folder."
            ) from error
        log.info("Waiting for another run that is writing to %s.", folder)
        lock.acquire()
    try:
        yield
    finally:
        lock.release()
