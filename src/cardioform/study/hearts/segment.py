"""Images to masks: one subject's cines in memory, or a tree of them on disk."""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import pandas as pd

from cardioform.anatomy.cine import Cine, Masks, Segmentation
from cardioform.anatomy.phases import name_frames
from cardioform.anatomy.slices import RV, SHORT_AXIS
from cardioform.errors import CardioformError, check_choice
from cardioform.formats.folders.segmentation import Grid, write_segmentation
from cardioform.formats.scans.dicom import identities, with_series, write_key
from cardioform.formats.scans.dicom_cines import read_cines
from cardioform.formats.scans.discovery import find_sources
from cardioform.formats.scans.images import read_images
from cardioform.formats.scans.reader import Source
from cardioform.formats.tables.subject_ids import Withdrawn
from cardioform.models.loader import ready_segmenters, stored_segmenters
from cardioform.runner.execution import Execution
from cardioform.runner.stage import run_stage
from cardioform.runner.tasks import Result, Task, fingerprint

if TYPE_CHECKING:
    from cardioform.segmentation.long_axis import Axes
    from cardioform.segmentation.network import Segmenter


SURE = 0.85
"""A certainty below this is flagged."""
AGREES, RV_AGREES = 0.8, 0.6
"""The least Dice with the short axis at which a long-axis mask, and its RV, is used."""
_JUMP = 0.3
"""The largest believable step between frames, as a share of the largest LV volume."""


@dataclass(frozen=True)
class SegmentOptions:
    models: tuple[Path | str, ...] = ()
    """Segmenters to use in place of the bundled ones. Each knows its view."""
    all_frames: bool = False
    """Keep the masks of every frame, and not just of ED and ES."""
    ed: Literal["largest", "first"] = "largest"
    long_axis: bool | None = None
    """Whether to segment the long-axis views. None means the default, which is to do so."""

    def __post_init__(self) -> None:
        check_choice("ed", self.ed, ("largest", "first"))

    def settings(self) -> dict[str, Any]:
        models = {view: stored.hash for view, stored in stored_segmenters(self.models).items()}
        return {
            "models": models,
            "all_frames": self.all_frames,
            "ed": self.ed,
            "long_axis": self.long_axis is not False,
        }


def segment_cine(
    stack: Cine,
    planes: Sequence[Cine] = (),
    named: Mapping[str, Cine | None] | None = None,
    options: SegmentOptions | None = None,
    device: str | None = None,
) -> Segmentation:
    """Segment a short-axis stack, and the two- and four-chamber views that are `named` or else found in `planes`."""
    from cardioform.segmentation.long_axis import TURNS_DEG, choose_plane, heart_axes

    options, named = options or SegmentOptions(), named or {}
    networks = ready_segmenters(options.models, device)
    short, volumes_ml, certainty, warnings = _short_axis(networks[SHORT_AXIS], stack, options)
    views = {SHORT_AXIS: short}
    values: dict[str, Any] = {"certainty": round(certainty, 3)}
    if stack.whole:
        values |= {f"{phase.lower()}_frame": frame + 1 for phase, frame in short.phases.items()}
    if stack.names:
        values["series_sa"] = " ".join(stack.names)
    if options.long_axis is not False and (short.at("ED") == RV).sum() > 50:
        axes = heart_axes(stack, short.at("ED"))
        for view in TURNS_DEG:
            plane = named[view] if view in named else choose_plane(view, planes, axes)
            if plane is None:
                continue
            masks, dice = _long_axis(networks[view], view, plane, short, axes, options.all_frames)
            values |= {f"series_{view}": name for name in plane.names} | {f"agreement_{view}": round(dice, 3)}
            if dice >= AGREES:
                views[view] = masks
            else:
                warnings.append(f"The {view} view was left out: it agrees with the short axis at a Dice of {dice:.2f}.")
    return Segmentation(views, volumes_ml, values, tuple(warnings))


def _short_axis(
    network: "Segmenter", stack: Cine, options: SegmentOptions
) -> tuple[Masks, np.ndarray, float, list[str]]:
    """A quick look at every frame gives the volume curve, and a careful one the masks that are kept."""
    from cardioform.segmentation.masks import impossible
    from cardioform.segmentation.predict import CAREFUL, QUICK, find_heart, predict
    from cardioform.segmentation.short_axis import rings, volumes_ml

    images, pixel_mm = stack.images, stack.pixel_mm
    window = find_heart(network, images[stack.phases.get("ED", 0)], pixel_mm)
    no_heart = CardioformError("No LV was found in the short-axis stack. Check that it is a bright-blood cardiac cine.")
    if window is None:
        raise no_heart
    looks = QUICK if stack.whole and not options.all_frames else CAREFUL
    found = {frame: predict(network, image, pixel_mm, window, looks) for frame, image in enumerate(images)}
    curve = np.array([volumes_ml(stack, prediction.labels) for prediction in found.values()])
    if not curve[:, 0].any():
        raise no_heart
    phases = name_frames(curve[:, 0], stack.phases, options.ed == "first", False)
    if looks is QUICK:
        found = {frame: predict(network, images[frame], pixel_mm, window, CAREFUL) for frame in phases.values()}
    masks = Masks(stack, {frame: prediction.labels for frame, prediction in found.items()}, phases)
    if rings(masks.at("ED"), pixel_mm) < 2:
        raise no_heart
    warnings = [
        f"The mask at {phase} is anatomically impossible: {', and '.join(faults)}."
        for phase in phases
        if (faults := impossible(masks.at(phase)))
    ]
    if (certainty := min(found[frame].certainty for frame in phases.values())) < SURE:
        warnings.append(
            f"The segmenter is uncertain ({certainty:.2f}, where {SURE} or more is usual). Check the masks."
        )
    if stack.whole and (jump := np.abs(np.diff(curve[:, 0])).max()) > max(_JUMP, 3 / len(curve)) * curve[:, 0].max():
        warnings.append(f"The LV volume jumps by {jump:.0f} mL between two frames. Check the masks.")
    return masks, curve, certainty, warnings


def _long_axis(
    network: "Segmenter", view: str, plane: Cine, short: Masks, axes: "Axes", all_frames: bool
) -> tuple[Masks, float]:
    """The view's masks at the stack's own places in the cycle, and their worst agreement with the stack's."""
    from cardioform.segmentation.long_axis import agreement, long_window
    from cardioform.segmentation.predict import CAREFUL, predict

    phases = plane.phases
    if plane.whole and short.cine.whole:
        phases = dict(
            zip(short.phases, plane.frames_at(short.cine.cycle[[*short.phases.values()]]).tolist(), strict=True)
        )
    if not set(short.phases) <= set(phases):
        return Masks(plane, {}, {}), 0.0
    phases = {phase: phases[phase] for phase in short.phases}
    window = long_window(view, plane, axes, network.architecture.pixel_mm)
    frames = range(len(plane.images)) if all_frames else phases.values()
    labels = {frame: predict(network, plane.images[frame], plane.pixel_mm, window, CAREFUL).labels for frame in frames}
    lv, rv = np.min([agreement(short.cine, short.at(p), plane, labels[frame]) for p, frame in phases.items()], axis=0)
    if view == "2ch" or rv < RV_AGREES:
        labels = {frame: mask * (mask != RV) for frame, mask in labels.items()}
    return Masks(plane, labels, phases), float(lv)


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
