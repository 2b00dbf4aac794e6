"""The section on the heartbeat: volumes and strain at every frame, from the surfaces that the tables measure."""

from collections.abc import Mapping, Sequence

import pandas as pd

from cardioform.anatomy.function import Acquisition, curves
from cardioform.anatomy.phases import Phase
from cardioform.report import theme
from cardioform.report.hearts import Drawn
from cardioform.report.section import Figure, Section

MOST_BEATS = len(theme.COLOURS)


def beat_sections(drawn: Sequence[Drawn], seen: Mapping[str, Acquisition]) -> list[Section]:
    """The section for the first of these subjects that have a cine, as far as there are colours."""
    beats = [(subject.row["subject"], subject.beat) for subject in drawn if subject.beat is not None]
    tables = []
    for name, beat in beats[:MOST_BEATS]:
        events = [Phase.of(phase).event or "" for phase in beat.phases]
        tables.append(pd.DataFrame({"subject": name, **curves(beat, seen[name]), "event": events}))
    if not tables:
        return []
    table = pd.concat(tables, ignore_index=True).round(3).astype({"frame": int})
    volumes = "The LV (solid) and the RV (dotted). Dots mark ED and ES."
    strains = "Circumferential (solid) and, where long-axis views show the valve, longitudinal (dotted), from ED."
    blocks = [
        _figure("volume_curves", "Volumes", volumes, "Volume, mL", table, ("lv_ml", "rv_ml")),
        _figure("strain_curves", "LV endocardial strain", strains, "Strain, %", table, ("lv_gcs_pct", "lv_gls_pct")),
    ]
    text = "From the same fitted surfaces as the hearts and the tables."
    return [Section("Heartbeat", [text], blocks, participant=True)]


def _figure(name: str, title: str, caption: str, y: str, table: pd.DataFrame, columns: tuple[str, str]) -> Figure:
    x, label = ("time_ms", "Time, ms") if table["time_ms"].notna().all() else ("frame", "Frame")
    chart, (solid, dotted) = theme.chart(label, y), columns
    for colour, (subject, frames) in zip(theme.COLOURS, table.groupby("subject", sort=False), strict=False):
        marked, legend = frames[frames["event"] != ""], theme.plain(subject)
        for rows, column, style in (
            (frames, solid, {"mode": "lines", "line_color": colour}),
            (frames, dotted, {"mode": "lines", "line": {"color": colour, "dash": "dot"}, "showlegend": False}),
            (marked, solid, {"mode": "markers", "marker": {"color": colour, "size": 9}, "showlegend": False}),
        ):
            if rows[column].notna().any():
                chart.add_scatter(x=rows[x], y=rows[column], name=legend, legendgroup=legend, **style)
    return Figure(name, title, caption, chart, table[["subject", "frame", "time_ms", "event", *columns]])
