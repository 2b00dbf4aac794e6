"""`cardioform figure`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from cardioform.cli.app import app
from cardioform.cli.options import CohortFolder, SerialCpuExecution, names


@app.command(place=66)
def figure(
    cohort: CohortFolder,
    subject: Annotated[str, Argument(metavar="SUBJECT", help="Whom to draw.")],
    out: Annotated[Path, Option("--out", "-o", help="A .png, .pdf, .svg, .tif or .jpg file.")],
    execution: SerialCpuExecution,
    view: Annotated[
        str, Option(help="Any of anterior, septal, inferior, lateral, apex, base, or degrees AROUND:UP, by commas.")
    ] = "anterior",
    phase: Annotated[str | None, Option(help="Such as ED,ES or frame007.", show_default="ED,ES; painted, ED")] = None,
    paint: Annotated[
        str | None, Option(help="thickness_ed, thickness_es, thickening, strain, or columns of --table.")
    ] = None,
    table: Annotated[
        Path | None, Option(exists=True, dir_okay=False, help="Your values: a row a subject, and a column a segment.")
    ] = None,
    bullseye: Annotated[bool, Option("--bullseye", help="Draw the AHA's bullseye in place of the heart.")] = False,
    label: Annotated[str | None, Option(help="Of the colour bar.", show_default="the columns' name")] = None,
    cmap: Annotated[str | None, Option(help="A Matplotlib colour map.", show_default="viridis or RdBu_r")] = None,
    limits: Annotated[
        tuple[float, float] | None, Option(metavar="LOW HIGH", help="Of the colour bar.", show_default="the values'")
    ] = None,
) -> None:
    """Save one subject's heart or bullseye at 300 dpi, from any view, plain or painted."""
    from cardioform.study.figure import save_figure

    print(
        save_figure(
            cohort,
            subject,
            out,
            paint,
            table,
            bullseye=bullseye,
            phase=names(phase),
            view=names(view),
            label=label,
            cmap=cmap,
            limits=limits,
            execution=execution,
        )
    )
