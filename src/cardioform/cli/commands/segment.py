"""`cardioform segment`."""

from pathlib import Path
from typing import Annotated

from typer import Argument

from cardioform.cli.app import app
from cardioform.cli.console import finish
from cardioform.cli.input_options import Ed, Key, LongAxis, Phases, Segmenter, Series
from cardioform.cli.options import (
    How,
    Out,
)


@app.command()
def segment(
    source: Annotated[Path, Argument(metavar="INPUT", exists=True, help="DICOM or NIfTI images, or a manifest CSV.")],
    out: Out,
    how: How,
    model: Segmenter = None,
    phases: Phases = "ed-es",
    ed: Ed = "largest",
    long_axis: LongAxis = True,
    key: Key = None,
    series: Series = None,
) -> None:
    """Label the LV, the myocardium and the RV in cine images."""
    from cardioform.study.hearts.segment import SegmentOptions, segment

    finish(segment(source, out, SegmentOptions(tuple(model or ()), phases == "all", ed, long_axis), how, key, series))
