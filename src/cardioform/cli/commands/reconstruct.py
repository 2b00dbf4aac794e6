"""`cardioform reconstruct`."""

from pathlib import Path
from typing import Annotated

from typer import Argument

from cardioform.cli.app import app
from cardioform.cli.console import finish
from cardioform.cli.options import Device, Exclude, Jobs, Out, Overwrite, Scheduler, execution

Input = Annotated[Path, Argument(metavar="INPUT", exists=True, help="One subject, a tree of them, or a manifest CSV.")]


@app.command()
def reconstruct(
    source: Input,
    out: Out,
    jobs: Jobs = None,
    scheduler: Scheduler = None,
    overwrite: Overwrite = False,
    exclude: Exclude = None,
    device: Device = None,
) -> None:
    """Make a cohort of 3D hearts from images, masks, contours, surfaces or clouds."""
    from cardioform.study.reconstruct import reconstruct_cohort

    finish(reconstruct_cohort(source, out, None, execution(jobs, scheduler, overwrite, exclude, device)).table)
