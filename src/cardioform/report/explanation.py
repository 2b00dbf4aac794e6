"""Pictures of why a method scored the subjects as it did."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
from plotly.graph_objects import Scatter

from cardioform.anatomy.aha import SEGMENT_NAMES
from cardioform.anatomy.measures import measure_shells
from cardioform.anatomy.shell import Shells
from cardioform.outcomes.evaluation import Explanation
from cardioform.outcomes.regions import REGIONS, vertex_regions
from cardioform.report.bullseye import bullseyes
from cardioform.report.section import Block, Figure, Panel, Scale, Scene, Slider, Table, Viewer
from cardioform.report.theme import COLOURS, INK, MUTED, chart, plain

_MOST_DOTS = 4000


def explanation_blocks(explanation: Explanation, name: str, least: int) -> list[Block]:
    """`least` is the fewest subjects that may be described in a shareable report."""
    table = explanation.table.fillna({"driver": ""}).set_index("subject")
    shells = dict(zip(explanation.shown, explanation.shells.astype(np.float32), strict=True))
    blocks: list[Block] = []
    if "map_x" in table:
        blocks += [_map(table), _salient(table, shells, explanation)]
    if explanation.morph is not None:
        panels = _phases(
            explanation.morph.astype(np.float32).swapaxes(0, 1),
            explanation.morph_phases or (),
            explanation.morph_surfaces or (),
        )
        caption = "The shape model's average heart at each score, from the cohort's 5th percentile to its 95th."
        slider = Slider("Risk, low to high", 0, 1, 0.5)
        small = (~table["new"]).sum() < 20 * least  # Each end stands for a twentieth of the subjects.
        blocks.append(
            Viewer("morph", "From low to high risk", caption, [Scene("", panels)], slider=slider, participant=small)
        )
    explained = table.dropna(subset=list(REGIONS)).sort_values(["new", "score"], ascending=[True, False])
    if len(shown := explained[explained.index.isin(shells)]) and "lv_endo" in explanation.surfaces:
        blocks += _regions(shown, shells, explanation)
    outcome = explained["event"].map({1: "yes", 0: "no"}).fillna("")
    rows = explained[["score", "driver"]].round(2).assign(outcome=outcome).reset_index()
    rows = rows.set_axis(["Subject", "Score", "Strongest region", "Had the outcome"], axis=1)
    caption = "A score is a log odds or log hazard ratio against the training subjects. "
    caption += "To draw any subject, name it with --show when you evaluate or predict."
    blocks.append(Table("drivers", "Every subject's strongest region", caption, rows))
    return [replace(block, name=f"{name}_{block.name}") for block in blocks]


def _phases(shells: np.ndarray, phases: Sequence[str], surfaces: Sequence[str]) -> list[Panel]:
    return [Panel(phase, own, tuple(surfaces)) for phase, own in zip(phases, shells, strict=True)][:4]


def _map(table: pd.DataFrame) -> Figure:
    figure, dots = chart("First eigenvector", "Second eigenvector", 480), table.iloc[:: -(-len(table) // _MOST_DOTS)]
    old = ~dots["new"]
    groups = {
        "Placed on the map": (dots[~old], COLOURS[2]),
        "No outcome known": (dots[old & dots["event"].isna()], MUTED),
        "Without the outcome": (dots[old & (dots["event"] == 0)], COLOURS[1]),
        "With the outcome": (dots[old & (dots["event"] == 1)], COLOURS[0]),
    }
    for label, (rows, colour) in groups.items():
        if len(rows):
            marker = {"color": colour, "size": 8 if len(dots) < 500 else 5, "opacity": 0.75}
            names = [plain(subject) for subject in rows.index]
            figure.add_trace(
                Scatter(x=rows["map_x"], y=rows["map_y"], mode="markers", marker=marker, hovertext=names, name=label)
            )
    marked = table[table["salient"] > 0]
    figure.add_trace(
        Scatter(
            x=marked["map_x"],
            y=marked["map_y"] + 0.04 * np.ptp(table["map_y"]),
            mode="text",
            text=marked["salient"].astype(str),
            textfont={"color": INK, "size": 16},
            showlegend=False,
        )
    )
    caption = (
        "A Laplacian eigenmap: hearts that are alike in shape and in score lie close. Subjects outside the analysis "
        "are placed by their neighbours, and do not move the map. The numbered hearts are drawn below."
    )
    data = table[["map_x", "map_y", "event", "new"]].reset_index()
    return Figure("map", "Map of the hearts", caption, figure, data, wide=True)


def _salient(table: pd.DataFrame, shells: dict[str, np.ndarray], explanation: Explanation) -> Viewer:
    scenes, phases, surfaces = [], tuple(explanation.phases), tuple(explanation.surfaces)
    for subject, row in table[table["salient"] > 0].sort_values("salient").iterrows():
        ef = measure_shells(Shells(shells[str(subject)], phases, surfaces))["lv_ef_pct"]
        note = {1: "With the outcome. ", 0: "Without the outcome. "}.get(row["event"], "")
        note += "" if np.isnan(ef) else f"LV EF {ef:.0f}%."
        scenes.append(Scene(f"{row['salient']}: {subject}", _phases(shells[str(subject)], phases, surfaces), note))
    return Viewer("salient", "Hearts at salient places", "Those furthest apart on the map.", scenes)


def _regions(shown: pd.DataFrame, shells: dict[str, np.ndarray], explanation: Explanation) -> list[Block]:
    added, surfaces = shown[list(REGIONS)], tuple(explanation.surfaces)
    reach = max(float(added.abs().max().max()), 1e-3)
    scale, scenes = Scale("Added to the score", -reach, reach, "RdBu_r"), []
    for subject, row in shown.iterrows():
        panels = []
        for panel in _phases(shells[str(subject)], explanation.phases, surfaces):
            values = added.loc[subject].to_numpy()[vertex_regions(panel.shells, surfaces)]
            values[[surface == "rv_endo" for surface in surfaces]] = np.nan  # It would hide the septum.
            panels.append(replace(panel, values=values))
        note = f"Score {row['score']:+.2f}. The RV adds {row['rv']:+.2f}."
        if row["driver"]:
            note += f" Strongest region: {row['driver']}."
        scenes.append(Scene(str(subject), panels, note))
    meaning = "Red raised the score and blue lowered it, against that region being like the controls'."
    titles = {f"{s} ({shown['score'][s]:+.1f})": added.loc[s].to_numpy()[: len(SEGMENT_NAMES)] for s in shown.index}
    caption = (
        f"{meaning} The deepest colour is {reach:.2f}. The apex is at the centre, the anterior wall at the top and the "
        "septum on the left. Each subject's score follows its name."
    )
    return [
        Viewer("regions", "Regions that drove the score", f"{meaning} The RV is only an outline.", scenes, scale),
        Figure(
            "bullseyes",
            "The same on the AHA's 17 segments",
            caption,
            bullseyes(titles, scale),
            added.reset_index(),
            wide=True,
        ),
    ]
