"""Options that commands share."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from cardioform.cli.console import bar
from cardioform.study.execution import Execution

CohortFolder = Annotated[Path, Argument(metavar="COHORT", help="A cohort folder.", exists=True)]
Out = Annotated[Path, Option("--out", "-o", help="Where to write.")]
Jobs = Annotated[int | None, Option(min=1, help="Worker processes.", show_default="every core")]
Scheduler = Annotated[str | None, Option(metavar="ADDRESS", help="Run on the Dask cluster with this scheduler.")]
Seed = Annotated[int, Option(min=0, help="The seed of all random numbers.")]
Model = Annotated[str, Option(help="A model folder, or the name of a bundled model.")]
Device = Annotated[str | None, Option(help="cpu, cuda, cuda:1 and so on.", show_default="the best present")]
Exclude = Annotated[Path | None, Option(exists=True, dir_okay=False, help="A file that lists withdrawn subjects.")]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace finished work that had other settings or subjects.")]
From = Annotated[str | None, Option("--from", metavar="MODEL", help="Start from this model.")]
MaxMinutes = Annotated[float | None, Option(min=0, help="Stop after this long. The same command goes on.")]


def execution(
    jobs: int | None = None,
    scheduler: str | None = None,
    overwrite: bool = False,
    exclude: Path | None = None,
    device: str | None = None,
) -> Execution:
    from cardioform.formats.exclusions import read_exclusions

    return Execution(jobs, scheduler, overwrite, read_exclusions(exclude) if exclude else frozenset(), device, bar)
