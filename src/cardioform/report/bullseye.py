"""The AHA's 17-segment plot, seen from the apex with the anterior wall at the top and the septum on the left."""

from collections.abc import Mapping

import matplotlib
import numpy as np
from plotly.graph_objects import Figure as Chart, Scatter

from cardioform.anatomy.aha import SEGMENT_NAMES, segment_centre
from cardioform.report.section import Scale
from cardioform.report.theme import MUTED, chart, plain

_ACROSS, _PITCH = 6, (2.3, 2.7)


def outline(segment: int) -> np.ndarray:
    """The edge of a segment on the unit disc, as complex numbers."""
    if segment == len(SEGMENT_NAMES):
        return 0.25 * np.exp(2j * np.pi * np.linspace(0, 1, 25))
    outer, half = 1 - (segment - 1) // 6 / 4, 30 if segment < 13 else 45
    arc = np.exp(1j * np.radians(180 - segment_centre(segment)[1] + np.linspace(-half, half, 8)))
    return np.concatenate([outer * arc, (outer - 0.25) * arc[::-1], outer * arc[:1]])


def bullseyes(values: Mapping[str, np.ndarray], scale: Scale) -> Chart:
    """One plot of 17 values under each title."""
    rows = -(-len(values) // _ACROSS)
    figure, colours, traces = chart(height=40 + 200 * rows), matplotlib.colormaps[scale.colours], []
    for index, (title, each) in enumerate(values.items()):
        centre = complex(index % _ACROSS * _PITCH[0], -(index // _ACROSS) * _PITCH[1])
        for (segment, name), value in zip(SEGMENT_NAMES.items(), each, strict=True):
            edge = (centre + outline(segment)).round(3)
            traces.append(
                Scatter(
                    x=edge.real,
                    y=edge.imag,
                    mode="lines",
                    fill="toself",
                    fillcolor=matplotlib.colors.to_hex(colours((value - scale.low) / (scale.high - scale.low))),
                    line={"color": MUTED, "width": 0.5},
                    name=f"{segment} {name}: {value:+.2f}",
                    hoverlabel={"namelength": -1},
                )
            )
        traces.append(
            Scatter(x=[centre.real], y=[centre.imag + 1.2], mode="text", text=[plain(title)], hoverinfo="skip")
        )
    figure.add_traces(traces).update_layout(showlegend=False)
    figure.update_xaxes(visible=False, showgrid=False)
    return figure.update_yaxes(visible=False, showgrid=False, scaleanchor="x")
