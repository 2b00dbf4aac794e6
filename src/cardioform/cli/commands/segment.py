"""`cardioform segment`."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

from cardioform.cli.app import app
from cardioform.cli.console import finish
from cardioform.cli.options import Device, Exclude, Jobs, Out, Overwrite, Scheduler, execution

Key = Annotated[
    Path | None,
    Option(dir_okay=False, help="A CSV, outside the output, that links each DICOM study's pseudonym to its PatientID."),
]
Series = Annotated[
    Path | None,
    Option(exists=True, dir_okay=False, help="A table that chooses DICOM series: subject, series_sa, series_2ch..."),
]
Segmenter = Annotated[
    list[str] | None, Option(metavar="MODEL", help="A segmenter in place of the bundled one of its view. May repeat.")
]
LongAxis = Annotated[
    bool | None, Option("--long-axis/--no-long-axis", help="Segment long-axis views too.", show_default="--long-axis")
]


@app.command()
def segment(
    source: Annotated[Path, Argument(metavar="INPUT", exists=True, help="DICOM or NIfTI images, or a manifest CSV.")],
    out: Out,
    model: Segmenter = None,
    phases: Annotated[Literal["ed-es", "all"], Option(help="The frames whose masks are kept.")] = "ed-es",
    ed: Annotated[
        Literal["largest", "first"], Option(help="The frame of ED: the largest LV, or the first.")
    ] = "largest",
    long_axis: LongAxis = None,
    key: Key = None,
    series: Series = None,
    jobs: Jobs = None,
    scheduler: Scheduler = None,
    overwrite: Overwrite = False,
    exclude: Exclude = None,
    device: Device = None,
) -> None:
    """Label the LV, the myocardium and the RV in cine images."""
    from cardioform.study import segment as stage
    from cardioform.study.segment_cine import SegmentOptions

    options = SegmentOptions(tuple(model or ()), phases == "all", ed, long_axis)
    finish(stage.segment(source, out, options, execution(jobs, scheduler, overwrite, exclude, device), key, series))
