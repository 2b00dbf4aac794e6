"""`cardioform reconstruct`."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

from cardioform.cli.app import app
from cardioform.cli.commands.segment import Key, Segmenter, Series
from cardioform.cli.console import finish
from cardioform.cli.options import Device, Exclude, Jobs, Out, Overwrite, Scheduler, execution

Input = Annotated[Path, Argument(metavar="INPUT", exists=True, help="One subject, a tree of them, or a manifest CSV.")]
Method = Annotated[
    Literal["completion", "geometric"], Option(help="From contours to surfaces: with the network, or with no model.")
]
Completion = Annotated[str, Option(metavar="MODEL", help="A completion network's folder, or the bundled one.")]
Mirror = Annotated[bool, Option("--mirror", help="Take the input as a mirror image of what its headers say.")]
Ed = Annotated[Literal["largest", "first"], Option(help="ED in a cine that names none: the largest LV, or the first.")]
Phases = Annotated[Literal["ed-es", "all"], Option(help="The frames of a cine to keep.")]
Points = Annotated[int, Option(help="Points on each surface.")]
LongAxis = Annotated[bool, Option("--long-axis/--no-long-axis", help="Use long-axis views where there are any.")]


@app.command()
def reconstruct(
    source: Input,
    out: Out,
    method: Method = "completion",
    model: Completion = "completion",
    mirror: Mirror = False,
    ed: Ed = "largest",
    phases: Phases = "ed-es",
    points: Points = 12_000,
    long_axis: LongAxis = True,
    segmenter: Segmenter = None,
    key: Key = None,
    series: Series = None,
    jobs: Jobs = None,
    scheduler: Scheduler = None,
    overwrite: Overwrite = False,
    exclude: Exclude = None,
    device: Device = None,
) -> None:
    """Make a cohort of 3D hearts from images, masks, contours, surfaces or clouds."""
    from cardioform.study.reconstruct import ReconstructionOptions, reconstruct_cohort

    options = ReconstructionOptions(method, model, mirror, ed, phases, points, long_axis, tuple(segmenter or ()))
    how = execution(jobs, scheduler, overwrite, exclude, device)
    finish(reconstruct_cohort(source, out, options, how, key, series).table)
