"""The section that draws subjects' hearts in 3D."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from cardioform.anatomy.contours import Contour
from cardioform.anatomy.heart import Heart
from cardioform.anatomy.shell import Shells
from cardioform.report.cohort import TITLES, measures_in_words
from cardioform.report.section import Panel, Scene, Section, Viewer

HANDLING = "Drag to turn, Ctrl and scroll to zoom, and double-click to go back."


@dataclass(frozen=True, eq=False)
class Drawn:
    """One subject, ready to draw. `row` is its row of subjects.csv."""

    row: pd.Series
    heart: Heart
    shells: Shells
    contours: Sequence[Contour]
    beat: Shells | None = None


def heart_sections(drawn: Sequence[Drawn], usable: int, unreadable: Sequence[str]) -> list[Section]:
    text = [f"These could not be drawn. {' '.join(unreadable)}"] if unreadable else []
    if len(drawn) + len(unreadable) < usable:
        text.append(
            f"{len(drawn)} of the {usable:,} hearts are drawn: any that were asked for with --show, a few with "
            "warnings, and the rest evenly spaced from the smallest LV to the largest."
        )
    caption = f"Seen from the front, all at one scale. {HANDLING}"
    if any(subject.contours for subject in drawn):
        caption += " The dots are the input's contours, after their slices were aligned."
    data = pd.DataFrame([subject.row for subject in drawn]).filter(["subject", "status", *TITLES])
    blocks = (
        [Viewer("hearts", "Each heart's surfaces", caption, [_scene(s) for s in drawn], data=data)] if drawn else []
    )
    return [Section("Hearts", text, blocks, participant=True)] if text or blocks else []


def _scene(subject: Drawn) -> Scene:
    row, panels = subject.row, []
    for phase in subject.shells.phases:
        shells = subject.shells.at(phase)
        curves = [contour.points for contour in subject.contours if contour.phase == phase]
        panels.append(
            Panel(phase, np.stack([*shells.values()]), tuple(shells), dots=np.concatenate(curves) if curves else None)
        )
    group = f" ({row['group']})" if pd.notna(row.get("group")) else ""
    note = " · ".join(filter(None, [measures_in_words(row), row.get("message")]))
    mark = " ⚠" if row["status"] == "warning" else ""
    return Scene(row["subject"] + group + mark, panels, note)
