"""A Plotly chart redrawn by Matplotlib as SVG, since Plotly's own export needs a browser.

It knows scatter, bar and heatmap traces, straight lines, annotations, and grids of Cartesian axes.
"""

import html
import re
from itertools import cycle
from pathlib import Path
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.figure import Figure
from plotly.graph_objects import Figure as Chart

from cardioform.report.theme import COLOURS, GRID, INK, MUTED

_STYLE: dict[Any, Any] = {
    "font.size": 9,
    "text.parse_math": False,
    "text.color": INK,
    "axes.edgecolor": MUTED,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "svg.fonttype": "none",
    "svg.hashsalt": "cardioform",
}
_DASHES = {None: "-", "solid": "-", "dot": ":", "dashdot": "-."}


def save_chart(chart: Chart, title: str, width_inches: float, path: Path) -> None:
    with matplotlib.rc_context(_STYLE):
        figure = Figure((width_inches, chart.layout.height / 96))
        panels: dict[tuple[str, str], list[Any]] = {}
        for trace, colour in zip(chart.data, cycle(COLOURS), strict=False):
            panels.setdefault((trace.xaxis or "x", trace.yaxis or "y"), []).append((trace, colour))
        for (x, y), traces in panels.items():
            _panel(figure, chart.layout, x, y, traces)
        for note in chart.layout.annotations:
            if note.xref == "paper":
                figure.text(note.x, note.y, _text(note.text), ha="center", va="bottom")
        entries = {n: h for axes in figure.axes for h, n in zip(*axes.get_legend_handles_labels(), strict=True)}
        if len(entries) > 1 and chart.layout.showlegend is not False:
            figure.legend(entries.values(), entries, loc="upper left", bbox_to_anchor=(1.01, 1), frameon=False)
        figure.text(0, 1.07, title, weight="bold", size=11)
        figure.savefig(path, bbox_inches="tight", metadata={"Date": None})


def _panel(figure: Figure, layout: Any, x: str, y: str, traces: list[Any]) -> None:
    across, up = layout[f"xaxis{x[1:]}"], layout[f"yaxis{y[1:]}"]
    (left, right), (bottom, top) = across.domain or (0, 1), up.domain or (0, 1)
    axes = figure.add_axes((left, bottom, right - left, top - bottom))
    bars = [trace for trace, _ in traces if trace.type == "bar"]
    before, stacked = None, 0.0
    for trace, colour in traces:
        if trace.type == "scatter":
            _scatter(axes, trace, colour, before)
            before = trace
        elif trace.type == "bar":
            place = [bar is trace for bar in bars].index(True)
            lanes = (place, len(bars)) if layout.barmode in (None, "group") else (0, 1)
            tops = _bar(axes, trace, colour, *lanes, stacked)
            stacked = tops if layout.barmode == "stack" else 0.0
        elif trace.type == "heatmap":
            _heatmap(axes, trace)
        else:
            raise NotImplementedError(f"Expected a scatter, bar or heatmap trace, got {trace.type}.")
    for shape in layout.shapes:
        style = {"color": _colour(shape.line.color or MUTED), "ls": _DASHES.get(shape.line.dash, "--"), "lw": 1}
        if (shape.xref, shape.yref) == (f"{x} domain", y):
            axes.axhline(shape.y0, **style)
        elif (shape.xref, shape.yref) == (x, f"{y} domain"):
            axes.axvline(shape.x0, **style)
    for note in layout.annotations:
        xref, yref = note.xref or "x", note.yref or "y"
        if (xref.split()[0], yref.split()[0]) == (x, y):
            spaces = ["axes fraction" if ref.endswith("domain") else "data" for ref in (xref, yref)]
            sides = {
                "ha": note.xanchor or "center",
                "va": note.yanchor if note.yanchor in ("top", "bottom") else "center",
            }
            axes.annotate(_text(note.text), (note.x, note.y), xycoords=(spaces[0], spaces[1]), **sides)
    _axis(axes, "x", across)
    _axis(axes, "y", up)
    if across.scaleanchor or up.scaleanchor:
        axes.set_aspect(up.scaleratio or 1)


def _scatter(axes: Axes, trace: Any, colour: Any, before: Any) -> None:
    x, y, mode = _values(trace.x), _values(trace.y), trace.mode or "lines"
    marked = trace.marker.color
    colour = _colour(trace.line.color or (marked if isinstance(marked, str) else colour))
    stepped = trace.line.shape == "hv"
    shade = {"color": _colour(trace.fillcolor) if trace.fillcolor else (colour, 0.4), "lw": 0}
    if trace.fill == "toself":
        axes.fill(x, y, **shade)
    elif trace.fill:
        floor = _values(before.y) if trace.fill == "tonexty" else 0
        axes.fill_between(x, floor, y, step="post" if stepped else None, **shade)
    if "lines" in mode and trace.line.width != 0:
        style = {"ls": _DASHES.get(trace.line.dash, "--"), "ds": "steps-post" if stepped else "default"}
        axes.plot(
            x, y, color=colour, lw=0.75 * (trace.line.width or 2), alpha=trace.opacity, label=_name(trace), **style
        )
    if "markers" in mode:
        each = [colour] if marked is None or isinstance(marked, str) else [_colour(item) for item in marked]
        size = (0.75 * np.asarray(trace.marker.size or 6)) ** 2
        axes.scatter(x, y, size, color=each, lw=0, alpha=trace.marker.opacity or trace.opacity, label=_name(trace))
    if "text" in mode:
        for at_x, at_y, text in zip(x, y, np.broadcast_to(trace.text, len(x)), strict=True):
            axes.text(at_x, at_y, _text(text), ha="center", va="center", color=_colour(trace.textfont.color or INK))
    if trace.error_x.array is not None or trace.error_y.array is not None:
        axes.errorbar(x, y, _errors(trace.error_y), _errors(trace.error_x), "none", ecolor=colour, capsize=3)


def _bar(axes: Axes, trace: Any, colour: Any, lane: int, lanes: int, base: Any) -> np.ndarray:
    lying = trace.orientation == "h"
    places, lengths = (_values(trace.y), _values(trace.x)) if lying else (_values(trace.x), _values(trace.y))
    axis = axes.yaxis if lying else axes.xaxis
    axis.update_units(places)
    places = np.asarray(axis.convert_units(places), float)
    width = trace.width or 0.8 * min(np.diff(np.unique(places)), default=1) / lanes
    marked = colour if trace.marker.color is None else trace.marker.color
    style = {"color": [_colour(item) for item in np.atleast_1d(marked)], "alpha": trace.opacity, "label": _name(trace)}
    errors = {"xerr": _errors(trace.error_x), "yerr": _errors(trace.error_y)}
    (axes.barh if lying else axes.bar)(
        places + (lane - (lanes - 1) / 2) * width, lengths, width, base, **style, **errors
    )
    return base + lengths


def _heatmap(axes: Axes, trace: Any) -> None:
    z = np.asarray(trace.z, float)
    stops = [(share, _colour(colour)) for share, colour in trace.colorscale or ((0, "white"), (1, COLOURS[0]))]
    colours = LinearSegmentedColormap.from_list("", stops)
    x, y = (np.arange(n) if at is None else _values(at) for at, n in ((trace.x, z.shape[1]), (trace.y, z.shape[0])))
    reach = None if trace.zmid is None else np.nanmax(np.abs(z - trace.zmid))
    low, high = (trace.zmin, trace.zmax) if reach is None else (trace.zmid - reach, trace.zmid + reach)
    cells = axes.pcolormesh(x, y, z, cmap=colours.reversed() if trace.reversescale else colours, vmin=low, vmax=high)
    cells.set_rasterized(z.size > 1000)
    if trace.showscale is not False:
        axes.figure.colorbar(cells, ax=axes, label=_text(trace.colorbar.title.text or ""))


def _axis(axes: Axes, letter: str, spec: Any) -> None:
    axis, logarithmic = getattr(axes, f"{letter}axis"), spec.type == "log"
    axis.set_label_text(_text(spec.title.text or ""))
    if logarithmic:
        axes.set(**{f"{letter}scale": "log"})
        axis.set_major_formatter("{x:g}")
        axis.set_minor_formatter("")
    if spec.tickvals is not None:
        axis.set_ticks(_values(spec.tickvals), None if spec.ticktext is None else [_text(t) for t in spec.ticktext])
    if spec.range:
        axes.set(**{f"{letter}lim": np.power(10.0, spec.range) if logarithmic else spec.range})
    if spec.autorange == "reversed":
        axis.set_inverted(True)
    axis.set_tick_params(gridOn=spec.showgrid is not False, grid_color=_colour(spec.gridcolor or GRID))
    axis.set_tick_params(label1On=spec.showticklabels is not False)
    if spec.visible is False:
        axis.set_visible(False)
        axes.spines["bottom" if letter == "x" else "left"].set_visible(False)


def _values(cells: Any) -> np.ndarray:
    words = any(isinstance(cell, str) for cell in cells)
    return np.array([_text(cell) for cell in cells]) if words else np.array(cells, float)


def _errors(error: Any) -> np.ndarray | None:
    if error.array is None:
        return None
    return np.array([error.array if error.arrayminus is None else error.arrayminus, error.array], float).clip(0)


def _name(trace: Any) -> str:
    return _text(trace.name) if trace.name and trace.showlegend is not False else "_"


def _text(markup: object) -> str:
    return html.unescape(re.sub("<[^>]*>", "", str(markup).replace("<br>", "\n")))


def _colour(css: str) -> Any:
    if not css.startswith("rgb"):
        return css
    red, green, blue, *opacity = map(float, re.findall(r"[\d.]+", css))
    return matplotlib.colors.to_hex((red / 255, green / 255, blue / 255, *opacity), keep_alpha=bool(opacity))
