"""`cardioform report`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from cardioform.cli.app import app
from cardioform.cli.options import (
    CohortFolder,
    HowWithoutWorkers,
    Model,
)


@app.command()
def report(
    cohort: CohortFolder,
    how: HowWithoutWorkers,
    out: Annotated[
        Path | None, Option("--out", "-o", help="An HTML file.", show_default="COHORT/report.html, or shareable.html")
    ] = None,
    shareable: Annotated[bool, Option("--shareable", help="Aggregates only: nothing of any one participant.")] = False,
    hearts: Annotated[int, Option(min=0, help="How many hearts to draw in 3D.")] = 16,
    show: Annotated[list[str] | None, Option(metavar="SUBJECT", help="Also draw this subject. Repeatable.")] = None,
    model: Model = "vae",
) -> None:
    """Write one self-contained HTML page on all that a cohort's folder holds."""
    from cardioform.study.report import write_report

    print(
        write_report(
            cohort,
            out or cohort / f"{'shareable' if shareable else 'report'}.html",
            shareable,
            model,
            how,
            hearts,
            show or (),
        )
    )
