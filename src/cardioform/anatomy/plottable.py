"""What gives the core types their `plot`, and their picture in Jupyter.

Figures are made far above this layer, so these methods import them when called. The import contract names this as its
one exception.
"""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Plottable:
    def plot(self, *values: Any, **options: Any) -> "Figure":
        """A Matplotlib figure, which needs no display. Its `savefig` writes PNG, TIFF, PDF or SVG at 300 dpi.

        The arguments are those of `plot_heart`, `plot_mesh`, `plot_ecg`, `plot_cohort` or `plot_evaluation`.
        """
        from cardioform.report.plots import plot

        return plot(self, *values, **options)

    def _repr_html_(self) -> str:
        from cardioform.report.plots import notebook_html

        return notebook_html(self)
