"""`cardioform reconstruct`."""

from cardioform.cli.app import app
from cardioform.cli.console import finish
from cardioform.cli.input_options import FittingWithModel, Input, Key, Series
from cardioform.cli.options import How, Out


@app.command()
def reconstruct(
    source: Input, out: Out, fitting: FittingWithModel, how: How, key: Key = None, series: Series = None
) -> None:
    """Make a cohort of 3D hearts from images, masks, contours, surfaces or clouds."""
    from cardioform.study.hearts.reconstruct import reconstruct_cohort

    finish(reconstruct_cohort(source, out, fitting, how, key, series).table)
