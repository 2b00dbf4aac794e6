"""The report's section on simulated activation and ECGs."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd
from plotly import graph_objects as go

from cardioform.anatomy.ecg import ECG, LEADS
from cardioform.anatomy.heart import SURFACES
from cardioform.anatomy.neighbours import nearest
from cardioform.anatomy.surface import fit_shells
from cardioform.formats.ecg.records import ecg_table, read_ecg
from cardioform.formats.folders.cohort import Cohort
from cardioform.formats.folders.stage import find_stage
from cardioform.formats.meshes.vtk import read_activation
from cardioform.report import theme
from cardioform.report.disclosure import few
from cardioform.report.distributions import means
from cardioform.report.ecg_sheet import BOLD_RULE, SCALES, lay_out
from cardioform.report.section import Block, Figure, Panel, Scale, Scene, Section, Slider, Viewer, spaced

_MAPS, _IN_BANDS = 4, 300
_MEASURES = {
    "qrs_ms": "QRS duration, ms",
    "axis_deg": "Frontal axis, degrees",
    "elements": "Elements, thousands",
    "min_dihedral_deg": "Smallest dihedral angle, degrees",
    "repair_added_ml": "Wall added by repair, mL",
    "cut_removed_ml": "Wall removed by the basal cut, mL",
}


def simulation_sections(folder: Path, subjects: Sequence[str], cohort: Cohort, shareable: bool) -> list[Section]:
    """The section for these subjects of a `mesh` or `simulate` folder that was made from `cohort`."""
    stage = find_stage(folder, "simulation", "meshes")
    if stage is None or not len(table := stage.usable[stage.usable["subject"].isin(subjects)]):
        return []
    values = table.filter(list(_MEASURES)).assign(elements=table["elements"] / 1000).rename(columns=_MEASURES)
    everyone = pd.Series("", table.index)
    if "qrs_ms" not in table:
        text = f"{len(table)} hearts were meshed with tetrahedra of {stage.settings['size_mm']:g} mm."
        return [
            Section("Meshes", [text], [means("mesh_measures", "Meshes", values, everyone, shareable)], few(len(table)))
        ]
    healthy = int((table["conduction"] == "healthy default").sum())
    paragraphs = [
        f"Activation and the QRS complex were simulated in {len(table)} hearts. These are not recorded ECGs.",
        f"{healthy} have the healthy default conduction, whatever the diagnosis, so their ECGs differ by anatomy alone."
        + (f" The other {len(table) - healthy} follow the settings file." if healthy < len(table) else ""),
    ]
    if shareable and few([healthy, len(table) - healthy]):
        paragraphs[1] = "Some have the healthy default conduction, and the others follow the settings file."
    ranked = table.sort_values("qrs_ms").reset_index(drop=True)
    ecgs = [read_ecg(folder / f"{subject}.csv") for subject in spaced(list(ranked["subject"]), _IN_BANDS)]
    middle = ranked.iloc[len(ranked) // 2]
    blocks: list[Block] = [
        *_maps(folder, ranked.iloc[spaced(range(len(ranked)), _MAPS)], cohort),
        _sheet(read_ecg(folder / f"{middle['subject']}.csv"), middle),
        lead_bands("ecg_population", {"Simulated": ecgs}),
        means("ecg_measures", "QRS complexes and meshes", values, everyone, shareable),
    ]
    return [Section("Simulated activation and ECGs", paragraphs, blocks, participant=few(len(table)))]


def lead_bands(name: str, populations: dict[str, Sequence[ECG]]) -> Figure:
    """Each lead's median and quartiles in each population."""
    length = max(len(ecg.time_ms) for ecgs in populations.values() for ecg in ecgs)
    # The quartiles are 0 once three quarters have ended, so the axis need not show the longest.
    end = max(np.quantile([len(ecg.time_ms) for ecg in ecgs], 0.75, method="higher") for ecgs in populations.values())
    time_ms = np.arange(0, end, max(2, end // 60))
    chart, tables = theme.chart("ms", "mV", 560, 3, 4), []
    for (label, ecgs), colour in zip(populations.items(), theme.COLOURS, strict=False):
        quartiles = np.quantile([ecg.padded_mv(length)[:, time_ms] for ecg in ecgs], [0.25, 0.5, 0.75], axis=0).round(3)
        for index, (lead, low, median, high) in enumerate(zip(LEADS, *quartiles, strict=True)):
            cell, shown = _cell(index), index == 0 and len(populations) > 1
            band = {"fill": "toself", "fillcolor": theme.translucent(colour), "line": {"width": 0}, "hoverinfo": "skip"}
            outline = {"x": np.r_[time_ms, time_ms[::-1]], "y": np.r_[low, high[::-1]]}
            chart.add_scatter(**outline, mode="lines", showlegend=False, **band, **cell)
            chart.add_scatter(
                x=time_ms, y=median, mode="lines", line_color=colour, name=label, showlegend=shown, **cell
            )
            columns = {"population": label, "lead": lead, "time_ms": time_ms}
            tables.append(pd.DataFrame(columns | {"p25_mv": low, "median_mv": median, "p75_mv": high}))
    data = pd.concat(tables)
    for index, (lead, top) in enumerate(data.groupby("lead", sort=False)["p75_mv"].max().items()):
        chart.add_annotation(x=0, y=top, text=lead, showarrow=False, xanchor="left", **_cell(index))
    small = min(map(len, populations.values())) < 4 * theme.SMALLEST_GROUP  # A quartile stands for a quarter of them.
    caption = "The median of each lead, within its quartiles."
    return Figure(name, "QRS complexes", caption, chart, data, participant=small, wide=True)


def _cell(lead: int) -> dict[str, int]:
    return {"row": lead % 3 + 1, "col": lead // 3 + 1}


def _maps(folder: Path, rows: pd.DataFrame, cohort: Cohort) -> list[Viewer]:
    scenes, latest = [], 0.0
    for row in rows.itertuples():
        if not (path := folder / f"{row.subject}.vtu").is_file():
            continue
        nodes, activation_ms = read_activation(path)
        shells = fit_shells(cohort.heart(row.subject).select(["ED"], SURFACES))
        latest, panels = max(latest, float(np.nanmax(activation_ms))), []
        for title, surfaces in (("Endocardium", ("lv_endo", "rv_endo")), ("LV epicardium and septum", ("lv_epi",))):
            (part,) = shells.select(surfaces=surfaces).vertices
            values = activation_ms[nearest(nodes, part.reshape(-1, 3))[1]].reshape(part.shape[:-1])
            panels.append(Panel(title, part, surfaces, values))
        scenes.append(Scene(row.subject, panels, f"QRS {row.qrs_ms:.0f} ms. Conduction: {row.conduction}."))
    if not scenes:
        return []
    end = 10 * float(np.ceil(latest / 10))
    caption = "Hearts from the shortest QRS to the longest. The slider sweeps the wave front."
    scale, slider = Scale("Activation, ms", 0, end, "turbo"), Slider("Time, ms", 0, end, end)
    return [Viewer("activation", "Activation maps", caption, scenes, scale, slider)]


def _sheet(ecg: ECG, row: pd.Series) -> Figure:
    sheet = lay_out(ecg)
    chart = theme.chart(height=int(np.clip(860 * sheet.height / sheet.width, 400, 900)))
    for x, y in sheet.rows:
        chart.add_trace(go.Scatter(x=x, y=y, mode="lines", line={"color": theme.INK, "width": 1.3}, hoverinfo="skip"))
    x, y = np.transpose(list(sheet.labels.values()))
    chart.add_scatter(x=x + 2, y=y, text=list(sheet.labels), mode="text", hoverinfo="skip")
    paper = {"showticklabels": False, "gridcolor": BOLD_RULE, "constrain": "domain"}
    chart.update_xaxes(range=[0, sheet.width], tickvals=np.arange(0, sheet.width + 1, 5), **paper)
    chart.update_yaxes(range=[0, sheet.height], tickvals=np.arange(0, sheet.height + 1, 5), scaleanchor="x", **paper)
    caption = f"{row['subject']}, whose QRS of {row['qrs_ms']:.0f} ms is the median. {SCALES}; a square is 5 mm."
    return Figure(
        "ecg_sheet", "12-lead sheet", caption, chart.update_traces(showlegend=False), ecg_table(ecg), wide=True
    )
