"""Per-subject results that several commands need, kept in hidden folders of their cohort."""

import atexit
import os
import shutil
import tempfile
from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path

from cardioform import __version__
from cardioform.digest import digest
from cardioform.formats.stage import Stage
from cardioform.study.execution import Execution
from cardioform.study.runner import run_stage
from cardioform.study.tasks import Payload, Task, Work


def cached_stage(
    work: Work[Payload], tasks: Sequence[Task[Payload]], cohort: Path, kind: str, variant: object, execution: Execution
) -> Stage:
    """`run_stage`, for only those subjects that no earlier call with this `kind` and `variant` has done.

    Another release starts afresh. For a cohort that cannot be written to, the results last as long as this process.
    """
    folder, settings = cohort / f".{kind}-{digest(repr(variant))}.work", {"version": __version__}
    if not os.access(folder if folder.exists() else cohort, os.W_OK):
        folder = _scratch() / digest(str(folder))
    table = run_stage(work, tasks, folder, kind, settings, replace(execution, overwrite=True), cache=True)
    return Stage(folder, table, settings)


@cache
def _scratch() -> Path:
    folder = tempfile.mkdtemp(prefix="cardioform-")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return Path(folder)
