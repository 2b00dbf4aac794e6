"""The AHA's 17-segment plot, seen from the apex with the anterior wall at the top and the septum on the left."""

import html
from collections.abc import Iterator
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Colormap, to_hex
from matplotlib.figure import Figure

from cardioform.anatomy.aha import SEGMENT_NAMES, segment_centre
from cardioform.report.paper import Limits, add_colour_bar, add_title, colouring, panels, scale_colours, segment_values
from cardioform.report.section import Scale
from cardioform.report.theme import INK, MUTED
from cardioform.report.views import WALLS


def outline(segment: int) -> np.ndarray:
    """The edge of a segment on the unit disc, as complex numbers."""
    if segment == len(SEGMENT_NAMES):
        return 0.25 * np.exp(2j * np.pi * np.linspace(0, 1, 49))
    outer, half = 1 - (segment - 1) // 6 / 4, 30 if segment < 13 else 45
    arc = np.exp(1j * np.radians(180 - segment_centre(segment)[1] + np.linspace(-half, half, 16)))
    return np.concatenate([outer * arc, (outer - 0.25) * arc[::-1], outer * arc[:1]])


def plot_bullseye(
    values: Any,
    *,
    label: str = "",
    cmap: str | Colormap | None = None,
    limits: Limits | None = None,
    title: str = "",
    numbers: bool = True,
    ax: Axes | None = None,
) -> Figure:
    """The AHA's bullseye, seen from the apex.

    Args:
        values: 16 or 17 numbers in the AHA's order. Or a dict or Series by segment: its number, its name, or a column
            that holds its number, such as `thickness_ed_07_mm`. A segment with no value is grey.
        numbers: Write each value in its segment.
        label, cmap, limits, title, ax: As for `plot_heart`.

    >>> cf.plot_bullseye(np.linspace(6, 10, 17), label="Wall thickness, mm").savefig("bullseye.pdf")
    """
    values = segment_values(values)
    colours = colouring(values, cmap, limits)
    figure, (axes,) = panels(1, 1, 3.6, ax)
    for edge, middle, fill, ink, text in _segments(values, colours):
        axes.fill(edge.real, edge.imag, facecolor=fill, edgecolor=MUTED, lw=0.5)
        if numbers:
            axes.text(middle.real, middle.imag, text, ha="center", va="center", fontsize=7.5, color=ink)
    for wall, place, turn in _walls():
        axes.text(place.real, place.imag, wall, ha="center", va="center", fontsize=9, color=INK, rotation=turn)
    axes.set(xlim=(-1.18, 1.18), ylim=(-1.18, 1.18), aspect="equal")
    axes.set_axis_off()
    add_colour_bar([axes], colours, label)
    add_title([axes], title, ax is None)
    return figure


def bullseye_svg(values: np.ndarray, scale: Scale) -> str:
    """The same picture for a page, which may hold hundreds: Matplotlib takes a hundred times as long over each."""
    colours, parts = scale_colours(scale), []
    for edge, middle, fill, ink, text in _segments(segment_values(values), colours):
        points = " ".join(f"{100 * point.real:.1f},{-100 * point.imag:.1f}" for point in edge)
        parts.append(f'<polygon points="{points}" fill="{fill}" stroke="{MUTED}" stroke-width="0.4"/>')
        parts.append(_text(text, 100 * middle, f'fill="{ink}" font-size="7.5"'))
    for wall, place, turn in _walls():
        parts.append(_text(wall, 100 * place, f'transform="rotate({-turn} {100 * place.real:.0f} 0)"'))
    stops = "".join(f'<stop offset="{at:g}" stop-color="{to_hex(colours.cmap(at))}"/>' for at in np.linspace(0, 1, 21))
    parts.append(f'<linearGradient id="bar">{stops}</linearGradient>')
    parts.append('<rect x="-60" y="124" width="120" height="7" rx="2" fill="url(#bar)"/>')
    parts += [_text(f"{end:.3g}", x - 127.5j) for end, x in ((scale.low, -78), (scale.high, 78))]
    parts.append(_text(scale.label, -141j))
    return (
        '<svg xmlns="http://www.w3.org/2000/svg" viewBox="-120 -120 240 270" width="360" height="405" '
        f'font-family="sans-serif" font-size="9" text-anchor="middle" fill="{INK}">{"".join(parts)}</svg>\n'
    )


def _text(text: str, place: complex, more: str = "") -> str:
    return f'<text x="{place.real:.1f}" y="{-place.imag:.1f}" dy="0.35em" {more}>{html.escape(text)}</text>'


def _segments(values: np.ndarray, colours: ScalarMappable) -> Iterator[tuple[np.ndarray, complex, str, str, str]]:
    """Each segment's edge, middle and colour, and the colour and text of its value."""
    largest = np.abs(np.nan_to_num(values)).max() or 1
    whole = (np.nan_to_num(values) % 1 == 0).all()
    decimals = 0 if whole else int(np.clip(1 - np.floor(np.log10(largest / 2)), 0, 9))
    form = f"z.{decimals}f" if decimals < 4 and largest < 1e5 else ".0e"
    fills = colours.to_rgba(np.ma.masked_invalid(values))
    for segment, value, fill in zip(SEGMENT_NAMES, values, fills, strict=True):
        edge = outline(segment)
        side = edge[:-1].mean()
        middle = 0j if segment == len(SEGMENT_NAMES) else side / abs(side) * (abs(edge).max() - 0.125)
        ink = "#ffffff" if fill[:3] @ [0.299, 0.587, 0.114] < 0.5 else INK
        yield edge, middle, to_hex(fill), ink, "" if np.isnan(value) else format(value, form)


def _walls() -> Iterator[tuple[str, complex, int]]:
    """Each wall's name, where it is written, and by how many degrees it is turned."""
    for wall, angle in WALLS.items():
        yield wall, 1.09 * np.exp(1j * np.radians(180 - angle)), {0: 90, 180: -90}.get(angle, 0)
