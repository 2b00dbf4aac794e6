"""How a workflow runs, as opposed to what it computes."""

from collections.abc import Callable
from dataclasses import dataclass

Progress = Callable[[str, int, int, str], None]
"""Receives what is being done, how many are done, their total, and a remark."""


def _silent(label: str, done: int, total: int, remark: str) -> None:
    """Show no progress."""


@dataclass(frozen=True)
class Execution:
    jobs: int | None = None
    """Worker processes. None uses every core where that is worth their start."""
    scheduler: str | None = None
    """The address of a Dask scheduler."""
    overwrite: bool = False
    exclude: frozenset[str] = frozenset()
    """Withdrawn subjects."""
    device: str | None = None
    progress: Progress = _silent
