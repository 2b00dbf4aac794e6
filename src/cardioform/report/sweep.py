"""The figure of a sweep: each arm's change from the first, in every heart."""

from collections.abc import Mapping
from pathlib import Path

import matplotlib
import numpy as np
import pandas as pd

from cardioform.formats.atomic import atomic
from cardioform.report.paper import Plot
from cardioform.report.theme import COLOURS, GRID, INK, MUTED

_PANELS = {
    "qrs_ms": "QRS, ms",
    "activation_90_ms": "Activation of 90%, ms",
    "lv_activation_sd_ms": "SD of LV activation, ms",
    "qrs_area_uvs": "QRS area, µVs",
    "qt_ms": "QT, ms",
}
_MOST_DOTS, _MOST_ARMS = 200, 60


def sweep_figure(results: pd.DataFrame, differences: pd.DataFrame, labels: Mapping[int, str]) -> Plot:
    """A row for each arm after the first, and a panel for each measure: the hearts, their mean and its interval."""
    arms, rng = list(labels)[1 : 1 + _MOST_ARMS], np.random.default_rng(0)
    figure = Plot((2.3 * len(_PANELS), 0.8 + 0.34 * len(arms)))
    panels = figure.subplots(1, len(_PANELS), sharey=True, gridspec_kw={"top": 1, "bottom": 0, "wspace": 0.12})
    for axes, (measure, title) in zip(panels, _PANELS.items(), strict=True):
        changes = results.pivot(index="subject", columns="arm", values=f"change_{measure}").head(_MOST_DOTS)
        means = differences[differences["measure"] == measure].set_index("arm").reindex(arms)
        rows = np.arange(len(arms))
        dots = rows + rng.uniform(-0.25, 0.25, (len(changes), len(arms)))
        axes.axvline(0, color=MUTED, linewidth=0.8)
        axes.scatter(changes.reindex(columns=arms), dots, s=7, color=COLOURS[1], alpha=0.35, linewidths=0)
        axes.hlines(rows, means["difference_low"], means["difference_high"], color=INK, linewidth=1.6)
        axes.scatter(means["mean_difference"], rows, s=16, color=INK, zorder=3)
        axes.set_xlabel(title, fontsize=9)
        axes.tick_params(labelsize=8, left=False)
        axes.grid(axis="y", color=GRID)
        axes.set_axisbelow(True)
        axes.spines[["top", "right", "left"]].set_visible(False)
    panels[0].set_yticks(range(len(arms)), [labels[arm] for arm in arms], parse_math=False)
    panels[0].set_ylim(len(arms) - 0.5, -0.5)
    shown = f", in the first {_MOST_ARMS} arms" if len(labels) > 1 + _MOST_ARMS else ""
    heading = (
        f"Change from {labels[1]}{shown}, in {results['subject'].nunique()} simulated hearts\n"
        f"Blue: each heart, up to {_MOST_DOTS}. Black: the mean of all, with its 95% interval."
    )
    panels[0].set_title(heading, loc="left", fontsize=10, parse_math=False)
    return figure


def save_sweep(figure: Plot, path: Path) -> None:
    with atomic(path) as partial, matplotlib.rc_context({"svg.hashsalt": "cardioform"}):
        figure.savefig(partial, metadata={"Date": None})
