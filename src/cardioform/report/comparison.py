"""The page that compares two populations."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from cardioform.anatomy.ecg import BEATS, ECG, LEADS
from cardioform.report import theme
from cardioform.report.section import Block, Figure, Section, Table
from cardioform.report.simulation import lead_bands

_SIDES = ("A (real)", "B")
_COLUMNS = {
    "quantity": "Measure",
    "n_real": "A, n",
    "real_mean": "A, mean",
    "real_sd": "A, SD",
    "n_other": "B, n",
    "other_mean": "B, mean",
    "other_sd": "B, SD",
    "mean_difference_pct": "Mean, % off",
    "sd_difference_pct": "SD, % off",
    "mean_difference": "B less A, in pairs",
    "difference_low": "95% from",
    "difference_high": "95% to",
    "p_value": "p",
}


def comparison_sections(
    table: pd.DataFrame,
    measures: Sequence[Mapping[str, np.ndarray]],
    complexes: Sequence[Sequence[ECG]],
    beats: Sequence[Sequence[ECG]],
) -> list[Section]:
    """Sections for a comparison's table, and the two populations' measures and ECGs."""
    sections, is_lead, paired = [], table["quantity"].isin([*LEADS, *BEATS]), "pairs" in table
    if len(rows := table[~is_lead]):
        shown = rows.filter(list(_COLUMNS)).round(dict.fromkeys(_COLUMNS, 1) | {"p_value": 3}).rename(columns=_COLUMNS)
        blocks: list[Block] = [Table("measures", "Means and SDs", "B against A.", shown)]
        blocks += [_histogram(name, [side[name] for side in measures]) for name in rows["quantity"]]
        text = "each person's two values differ" if paired else "the two distributions differ, by their MMD"
        sections.append(Section("Measures", [f"A small p says that {text}."], blocks))
    for name, title, leads, ecgs in (
        ("leads", "QRS complexes", LEADS, complexes),
        ("beats", "Whole beats", BEATS, beats),
    ):
        if not len(rows := table[table["quantity"].isin(leads)]):
            continue
        blocks = [lead_bands(name, dict(zip(_SIDES, ecgs, strict=True)))]
        text = "All are aligned at QRS onset, and none is scaled."
        if paired:
            shown = rows.filter(["quantity", "pairs", "p_value"]).round(3)
            blocks.insert(0, Table(f"{name}_paired", "Paired tests", "Of each lead's largest paired t.", shown))
        elif rows["mmd2"].notna().all():
            blocks.insert(0, _discrepancies(rows, "mmd" if name == "leads" else "mmd_beats"))
            text += (
                " The maximum mean discrepancy (MMD) is about 0 for populations that are alike. A lead is told apart "
                "where its bar passes the mark, which 95% of random halvings of A stay under."
            )
        sections.append(Section(title, [text], blocks))
    return sections


def _histogram(name: str, sides: Sequence[np.ndarray]) -> Figure:
    sides = [values[np.isfinite(values)] for values in sides]
    edges = np.histogram_bin_edges(np.concatenate(sides), int(np.clip(np.sqrt(min(map(len, sides))) * 1.5, 5, 30)))
    data, chart = pd.DataFrame({name: (edges[1:] + edges[:-1]) / 2}), theme.chart(name, "% of subjects", 280)
    for label, values, colour in zip(_SIDES, sides, theme.COLOURS, strict=False):
        data[label] = 100 * np.histogram(values, edges)[0] / len(values)
        chart.add_bar(x=data[name], y=data[label], name=label, marker_color=colour)
    return Figure(name, name, "The distribution in each population.", chart, data)


def _discrepancies(rows: pd.DataFrame, name: str) -> Figure:
    chart, leads = theme.chart("Lead", "Squared MMD", 320), list(rows["quantity"])
    chart.add_bar(x=leads, y=rows["mmd2_half_size"], name="A against B", marker_color=theme.COLOURS[1])
    marker = {"color": theme.INK, "size": 8}
    chart.add_scatter(
        x=leads, y=rows["mmd2_halves_p95"], name="Halves of A, 95th percentile", mode="markers", marker=marker
    )
    caption = "Unbiased estimates under a Gaussian kernel, at equal sample sizes."
    return Figure(name, "MMD by lead", caption, chart, rows.dropna(axis=1, how="all"), wide=True)
