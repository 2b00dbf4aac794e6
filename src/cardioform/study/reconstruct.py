"""Any input to a cohort."""

import json
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from cardioform.anatomy.measures import measure
from cardioform.digest import digest
from cardioform.formats.atomic import write_json
from cardioform.formats.cohort import Cohort, heart_path, write_heart
from cardioform.formats.discovery import find_sources
from cardioform.formats.model import read_model
from cardioform.formats.slices import slices_path, write_slices
from cardioform.formats.source import Source
from cardioform.study.execution import Execution
from cardioform.study.making import make_cohort
from cardioform.study.segment import prepare_dicom
from cardioform.study.subject import ReconstructionOptions, reconstruct_subject
from cardioform.study.tasks import Result, Task, fingerprint

_FRAMES = ("ed_frame", "es_frame")


def reconstruct_cohort(
    source: Path | str,
    out: Path | str,
    options: ReconstructionOptions | None = None,
    execution: Execution | None = None,
    key: Path | None = None,
    series: Path | None = None,
    remarks: dict[str, Any] | None = None,
) -> Cohort:
    """Reconstruct every subject of a file, a tree of folders or a manifest into the cohort folder `out`.

    For DICOM, `key` is where to write the link from pseudonyms to patients, and `series` is a table that chooses
    series. `remarks` join the settings in cohort.json.
    """
    options, out = options or ReconstructionOptions(), Path(out)
    sources, execution = prepare_dicom(find_sources(Path(source)), out, execution or Execution(), key, series)
    settings = {name: getattr(options, name) for name in ("method", "mirror", "ed", "phases", "points", "long_axis")}
    if options.method == "completion":
        settings["completion"] = read_model(options.completion, "completion").hash
    # The segmenters join only their own subjects' fingerprints, so a cohort of masks does not depend on them.
    segmented = {s.subject for s in sources if s.layout in ("images", "dicom")}
    segmenters = str(options.segmentation.settings()["models"]) if segmented else ""
    tasks = [
        Task(s.subject, _fingerprint(s, segmenters if s.subject in segmented else ""), s, _said(s)) for s in sources
    ]
    work = partial(_work, options=options, device=execution.device)
    return make_cohort(work, tasks, out, settings | (remarks or {}), execution, _with_duplicates)


def _said(source: Source) -> dict[str, Any]:
    return {name: value for name, value in source.info.items() if name not in _FRAMES}


def _fingerprint(source: Source, segmenters: str) -> str:
    choices = {name: value for name, value in source.info.items() if name in _FRAMES or name.startswith("series_")}
    text = json.dumps([list(source.files), choices, segmenters])
    return fingerprint(source.files.values()) + digest(text)[:8]


def _work(task: Task[Source], folder: Path, options: ReconstructionOptions, device: str | None) -> Result:
    subject = reconstruct_subject(task.payload, options, device)
    values = measure(subject.heart) | subject.values
    write_heart(subject.heart, heart_path(folder, task.subject))
    if subject.slices:
        write_slices(subject.slices, slices_path(folder, task.subject))
    if subject.cine:
        write_json(slices_path(folder, task.subject).with_name(f"{task.subject}.json"), subject.cine)
    return Result(values, subject.warnings)


def _with_duplicates(table: pd.DataFrame) -> pd.DataFrame:
    """Give one scan one `content_hash`, even if it was labelled twice, and warn of each copy."""
    if "content_hash" not in table:
        return table
    images = table.get("image_hash", pd.Series("", table.index)).replace("", None)
    table = table.drop(columns="image_hash", errors="ignore")
    table["content_hash"] = table["content_hash"].groupby(images).transform("min").fillna(table["content_hash"])
    for _, rows in table[table["content_hash"].duplicated(keep=False)].groupby("content_hash"):
        first, second = rows["subject"].iloc[:2]
        others = rows["subject"].map(lambda subject, first=first, second=second: second if subject == first else first)
        table.loc[rows.index, "status"] = "warning"
        table.loc[rows.index, "message"] = (rows["message"] + " It is the same scan as " + others + ".").str.strip()
    return table
