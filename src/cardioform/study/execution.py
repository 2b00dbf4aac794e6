"""How a workflow runs, as opposed to what it computes."""

import os
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from cardioform.errors import CardioformError

if TYPE_CHECKING:
    import pandas as pd

Progress = Callable[[str, int, int, str], None]
"""Receives what is being done, how many are done, their total, and a remark."""


def _silent(label: str, done: int, total: int, remark: str) -> None:
    """Show no progress."""


def _usual_timeout_s() -> float:
    text = os.environ.get("CARDIOFORM_TIMEOUT_S", "1800")
    if not text.isdecimal():
        raise CardioformError(f"Expected a whole number of seconds in CARDIOFORM_TIMEOUT_S, got {text!r}.")
    return float(text)


@dataclass(frozen=True)
class Execution:
    jobs: int | None = None
    """Worker processes. 1 works in this process, and None uses every core where that is worth their start."""
    scheduler: str | None = None
    """The address of a Dask scheduler."""
    overwrite: bool = False
    exclude: frozenset[str] = frozenset()
    """Withdrawn subjects. Test with `in`, which knows their other spellings."""
    device: str | None = None
    progress: Progress = _silent
    timeout_s: float = field(default_factory=_usual_timeout_s)
    """A subject that takes longer in a worker process is stopped, and fails."""
    inputs: tuple[Path, ...] = ()
    """Further files that no output may replace, such as the list of withdrawn subjects."""

    def __post_init__(self) -> None:
        if (self.jobs is not None and self.jobs < 1) or self.timeout_s <= 0:
            raise CardioformError(f"Expected positive jobs and timeout, got {self.jobs} and {self.timeout_s:g} s.")
        if self.exclude:
            from cardioform.formats.exclusions import Withdrawn

            names = [self.exclude] if isinstance(self.exclude, str) else self.exclude
            object.__setattr__(self, "exclude", Withdrawn(names))

    def remaining(self, table: "pd.DataFrame") -> "pd.DataFrame":
        """The rows whose `subject` is not withdrawn."""
        from cardioform.formats.stage import remaining

        return remaining(table, self.exclude)
