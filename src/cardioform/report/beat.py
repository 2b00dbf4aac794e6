"""The section on the heartbeat: volumes and strain at every frame, from the surfaces that the tables measure."""

from collections.abc import Sequence

import pandas as pd

from cardioform.anatomy.function import Acquisition, curves
from cardioform.anatomy.phases import Phase
from cardioform.anatomy.shell import Shells
from cardioform.report import theme
from cardioform.report.hearts import Drawn
from cardioform.report.section import BySubject, Figure, Section

_VOLUMES = {"lv_ml": "LV", "rv_ml": "RV"}
_STRAINS = {"lv_gcs_pct": "Circumferential", "lv_gls_pct": "Longitudinal"}


def beat_curves(beat: Shells, seen: Acquisition) -> pd.DataFrame:
    events = [Phase.of(phase).event or "" for phase in beat.phases]
    return pd.DataFrame({**curves(beat, seen), "event": events}).round(3).astype({"frame": int})


def beat_sections(drawn: Sequence[Drawn]) -> list[Section]:
    tables = {subject.row["subject"]: subject.curves for subject in drawn if subject.curves is not None}
    if not tables:
        return []
    strain = "From ED. Longitudinal strain needs long-axis views that show the valve."
    blocks = [
        BySubject(name, title, caption, {s: _figure(own, y, lines) for s, own in tables.items()}, "It has no cine.")
        for name, title, caption, y, lines in (
            ("volume_curves", "Volumes", "From the same surfaces as the hearts and tables.", "Volume, mL", _VOLUMES),
            ("strain_curves", "LV endocardial strain", strain, "Strain, %", _STRAINS),
        )
    ]
    return [Section("Heartbeat", [], blocks, participant=True, folded=True)]


def _figure(frames: pd.DataFrame, y: str, lines: dict[str, str]) -> Figure:
    x, label = ("time_ms", "Time, ms") if frames["time_ms"].notna().all() else ("frame", "Frame")
    chart = theme.chart(label, y, 320)
    for (column, name), colour in zip(lines.items(), theme.COLOURS, strict=False):
        if frames[column].notna().any():
            chart.add_scatter(x=frames[x], y=frames[column], name=name, mode="lines", line_color=colour)
    marked, first = frames[frames["event"] != ""], next(iter(lines))
    marker = {"color": theme.COLOURS[0], "size": 9}
    dots = {"x": marked[x], "y": marked[first], "text": marked["event"], "textposition": "top center"}
    chart.add_scatter(mode="markers+text", marker=marker, showlegend=False, cliponaxis=False, **dots)
    return Figure("", "", "", chart.update_layout(showlegend=True), frames[["frame", "time_ms", "event", *lines]])
