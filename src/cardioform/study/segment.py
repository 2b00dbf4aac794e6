"""Images on disk to masks on disk."""

import json
import re
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import pandas as pd

from cardioform.anatomy.cine import Cine, Segmentation
from cardioform.anatomy.slices import SHORT_AXIS
from cardioform.errors import CardioformError
from cardioform.formats.dicom_cines import read_cines
from cardioform.formats.dicom_key import identities, write_key
from cardioform.formats.dicom_series import with_series
from cardioform.formats.discovery import find_sources
from cardioform.formats.exclusions import Withdrawn
from cardioform.formats.images import read_images
from cardioform.formats.segmentation import Grid, write_segmentation
from cardioform.formats.source import Source
from cardioform.study.execution import Execution
from cardioform.study.runner import run_stage
from cardioform.study.segment_cine import SegmentOptions, segment_cine
from cardioform.study.segmenters import ready_segmenters
from cardioform.study.tasks import Result, Task, fingerprint

_LONG_VIEWS = ("2ch", "4ch")


def segment(
    source: Path | str,
    out: Path | str,
    options: SegmentOptions | None = None,
    execution: Execution | None = None,
    key: Path | None = None,
    series: Path | None = None,
) -> pd.DataFrame:
    """Segment every subject in a folder of DICOM or NIfTI images, or in a manifest. Returns `out/subjects.csv`."""
    options, out = options or SegmentOptions(), Path(out)
    settings = options.settings()
    found = find_sources(Path(source), images_only=True)
    sources, execution = prepare_dicom(found, out, execution or Execution(), key, series)
    tasks = [Task(s.subject, fingerprint(s.files.values()) + json.dumps(s.info), s, s.info) for s in sources]
    work = partial(_work, options=options, device=execution.device)
    return run_stage(work, tasks, out, "segmentation", settings, execution)


def prepare_dicom(
    sources: Sequence[Source], out: Path, execution: Execution, key: Path | None = None, series: Path | None = None
) -> tuple[list[Source], Execution]:
    """Apply a table of chosen series, withdraw the studies of withdrawn PatientIDs, and write the key."""
    sources = with_series(sources, series) if series else list(sources)
    if (key or execution.exclude) and len(who := identities(sources)):
        withdrawn = Withdrawn(execution.exclude)
        gone = [row.subject in withdrawn or row.patient_id in withdrawn for row in who.itertuples()]
        execution = replace(execution, exclude=type(execution.exclude)({*execution.exclude, *who["subject"][gone]}))
        if key:
            write_key(who[~pd.Series(gone)], key, out)
    return sources, execution


def segment_into(source: Source, folder: Path, options: SegmentOptions, device: str | None = None) -> Result:
    """Segment one subject into `folder`, in the layout that `reconstruct` reads."""
    found, grids, warnings = (_from_dicom if source.layout == "dicom" else _from_nifti)(source, options, device)
    write_segmentation(found, grids, folder, options.all_frames, source.info)
    return Result(found.values, [*warnings, *found.warnings])


def _work(task: Task[Source], folder: Path, options: SegmentOptions, device: str | None) -> Result:
    return segment_into(task.payload, folder / task.subject, options, device)


def _from_nifti(
    source: Source, options: SegmentOptions, device: str | None
) -> tuple[Segmentation, dict[str, Grid], list[str]]:
    if (short := read_images(source, SHORT_AXIS)) is None:
        raise CardioformError("There is no short-axis image. Long-axis views alone are not enough.")
    stack, grid, placed = short
    if stack.images.shape[1] < 3:
        raise CardioformError(f"The short-axis image has {stack.images.shape[1]} slices. Expected 3 or more.")
    grids, named, warnings = {SHORT_AXIS: grid}, {}, []
    for view in _LONG_VIEWS if options.long_axis is not False else ():
        try:
            if not (long := read_images(source, view)):
                continue
            if not (placed and long[2]):
                raise CardioformError("The headers do not place it against the stack.")
            if long[0].images.shape[1] > 1:
                raise CardioformError(f"It has {long[0].images.shape[1]} slices. Expected one.")
            if not (long[0].phases or (stack.whole and long[0].whole)):
                raise CardioformError("Its frames cannot be matched to those of the stack.")
            named[view], grids[view] = long[:2]
        except CardioformError as error:
            warnings.append(f"The {view} view was left out. {error}")
    return segment_cine(stack, (), named, options, device), grids, warnings


def _from_dicom(
    source: Source, options: SegmentOptions, device: str | None
) -> tuple[Segmentation, dict[str, Grid], list[str]]:
    from cardioform.segmentation.short_axis import choose_stack
    from cardioform.segmentation.stacks import assemble, gap_warnings, latest_at_each_place, parallel_sets

    planes, incomplete, warnings = read_cines(source.files.values())
    chosen = {
        view: _chosen(planes, source.info[key])
        for view in (SHORT_AXIS, *_LONG_VIEWS)
        if (key := f"series_{view}") in source.info
    }
    try:
        if SHORT_AXIS not in chosen:
            stack = choose_stack(ready_segmenters(options.models, device)[SHORT_AXIS], planes)
        elif len(parallel_sets([replace(plane, protocol="") for plane in chosen[SHORT_AXIS]])) == 1:
            stack = assemble(latest_at_each_place(chosen.pop(SHORT_AXIS)))
        else:
            raise CardioformError("The series chosen for the short axis are not one stack of parallel slices.")
        if any(len(found) > 1 for found in chosen.values()):
            raise CardioformError("A long-axis view is one slice. Choose one series, or one slice of it such as 14p2.")
        named = {view: next(iter(found), None) for view, found in chosen.items()}
        protocol = next(plane.protocol for plane in planes if plane.names[0] == stack.names[0])
        found = segment_cine(stack, [plane for plane in planes if plane.protocol == protocol], named, options, device)
    except CardioformError as error:
        raise CardioformError(" ".join([str(error), *warnings])) from error
    used = [name for masks in found.views.values() for name in masks.cine.names]
    return found, {}, warnings + [incomplete[name] for name in used if name in incomplete] + gap_warnings(stack)


def _chosen(planes: Sequence[Cine], cell: str) -> list[Cine]:
    """The planes that a cell of the series table names. A series' number stands for all its slices."""
    found: list[Cine] = []
    for name in re.findall(r"[^\s,;]+", re.sub(r"\.0\b", "", cell.lower().replace("none", ""))):
        if not (matches := [plane for plane in planes if name in (plane.names[0], plane.names[0].partition("p")[0])]):
            listed = " ".join(plane.names[0] for plane in planes)
            raise CardioformError(f"The study has no cine series {name}. Its cines are {listed}.")
        found += matches
    return [plane for plane in planes if plane in found]
