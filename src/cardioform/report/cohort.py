"""The sections on a cohort as a whole: what it is, each subject's status, and the measures."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from cardioform.anatomy.measures import MEASURES
from cardioform.formats.folders.cohort import Cohort
from cardioform.report import theme
from cardioform.report.disclosure import few
from cardioform.report.distributions import histograms, means
from cardioform.report.section import Block, Figure, Section, Table

TITLES = {name: entry.title for name, entry in MEASURES.items()}
_STATUSES = ("failed", "warning", "ok")
_MOST_DOTS = 3000


def overview_section(cohort: Cohort, notices: list[str]) -> Section:
    table, settings = cohort.table, cohort.settings
    failed, warning, ok = (int((table["status"] == status).sum()) for status in _STATUSES)
    counts = {"subjects": len(table), "ok": ok, "with a warning": warning, "failed": failed}
    text = [f"Settings: {described}."] if (described := _describe(settings)) else []
    if "licence" in settings:
        text.append(f"Licence of these hearts: {settings['licence']}.")
    if settings.get("synthetic"):
        notices = ["These hearts, and any outcomes, are synthetic. Nothing here is a finding about patients.", *notices]
    elif settings.get("method") == "decoded":
        notices = ["These hearts were decoded from codes. They are a shape model's drawings, not scans.", *notices]
    headline = [(f"{n:,}", label) for label, n in counts.items()]
    shown = 0 if few(len(table)) else 1 if few([ok, warning, failed]) else len(headline)
    shared = Section("Cohort", text, notices=notices, headline=headline[:shown])
    return replace(shared, headline=headline, shared=shared)


def subjects_section(table: pd.DataFrame) -> Section:
    urgent_first = table.iloc[np.argsort(pd.Categorical(table["status"], _STATUSES).codes, kind="stable")]
    titles = {"subject": "Subject", "status": "Status", "group": "Group"} | TITLES | {"message": "Message"}
    shown = urgent_first.filter(list(titles)).replace("", None).dropna(axis=1, how="all").round(1)
    caption = "Failures come first, then warnings. A subject with a warning is used; one that failed is not."
    blocks = [Table("cohort_subjects", "Status and measures", caption, shown.rename(columns=titles))]
    return Section("Subjects", [], blocks, participant=True)


def measure_sections(cohort: Cohort, shareable: bool) -> list[Section]:
    usable = cohort.usable
    values = usable.filter(list(MEASURES)).rename(columns=TITLES).dropna(axis=1, how="all")
    if values.empty:
        return []
    groups = _groups(usable)
    blocks: list[Block] = [
        means("measure_means", "Means", values, groups, shareable),
        histograms("measure_distributions", "Distributions", values, shareable),
    ]
    for name, title, x, y in (
        ("size_and_function", "LV size and function", "lv_edv_ml", "lv_ef_pct"),
        ("size_and_mass", "LV size and mass", "lv_edv_ml", "lv_mass_g"),
    ):
        if {TITLES[x], TITLES[y]} <= set(values):
            blocks.append(_dots(name, title, usable[["subject", x, y]].assign(group=groups), x, y))
    text = (
        "From each heart's surfaces, closed at their rims. EDV and ESV are the volumes at end diastole (ED) and end "
        "systole (ES), and EF is the ejection fraction."
    )
    if shareable:
        text += " Of a person's several scans, only the first is described."
    return [Section("Measures", [text], blocks)]


def _describe(settings: dict[str, Any]) -> str:
    plain = {name: value for name, value in settings.items() if value and name not in ("synthetic", "licence")}
    words = {name: ", ".join(map(str, value)) if isinstance(value, list) else value for name, value in plain.items()}
    return "; ".join(f"{name} = {value}" for name, value in words.items())


def _groups(table: pd.DataFrame) -> pd.Series:
    """The `group` column as text, or empty text where there are too many groups to tell apart."""
    if "group" not in table or not 0 < table["group"].nunique() < len(theme.COLOURS):
        return pd.Series("", table.index)
    return table["group"].convert_dtypes().astype("string").fillna("No group").astype(str)


def _dots(name: str, title: str, table: pd.DataFrame, x: str, y: str) -> Figure:
    chart = theme.chart(TITLES[x], TITLES[y])
    shown = table.sample(min(len(table), _MOST_DOTS), random_state=0).sort_index().round(1)
    for colour, (group, rows) in zip(theme.COLOURS, shown.groupby("group"), strict=False):
        marker = {"color": colour, "size": 8 if len(shown) < 500 else 4, "opacity": 0.8}
        names = [theme.plain(subject) for subject in rows["subject"]]
        chart.add_scatter(x=rows[x], y=rows[y], mode="markers", marker=marker, hovertext=names, name=theme.plain(group))
    caption = "A dot for each subject." if len(shown) == len(table) else f"{len(shown):,} subjects, drawn at random."
    return Figure(name, title, caption, chart, shown)
