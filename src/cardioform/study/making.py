"""What every command that makes a cohort shares."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from cardioform.errors import CardioformError
from cardioform.formats.cohort import Cohort, read_cohort
from cardioform.formats.manifest import claim
from cardioform.study.execution import Execution
from cardioform.study.runner import run_stage
from cardioform.study.tasks import Payload, Task, Work


def make_cohort(
    work: Work[Payload],
    tasks: Sequence[Task[Payload]],
    out: Path | str,
    settings: dict[str, Any],
    execution: Execution,
    revise: Callable[[pd.DataFrame], pd.DataFrame] | None = None,
) -> Cohort:
    """`run_stage`. Not even `overwrite` replaces a cohort that another command made."""
    earlier = claim(Path(out), "cohort", "settings")
    if earlier and (origin := _origin(earlier["settings"])) != _origin(settings):
        raise CardioformError(f"{out} holds {origin} hearts, which this command never replaces. Choose another --out.")
    run_stage(work, tasks, Path(out), "cohort", settings, execution, revise=revise)
    return read_cohort(out)


def _origin(settings: dict[str, Any]) -> str:
    if settings.get("method") in ("generated", "decoded", "planted"):
        return settings["method"]
    return "the demonstration's" if settings.get("synthetic") else "reconstructed"
