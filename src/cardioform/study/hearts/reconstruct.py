"""Any input to hearts: one subject in memory, or a cohort on disk."""

import json
import tempfile
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import pandas as pd

from cardioform.anatomy.contours import Contours
from cardioform.anatomy.heart import POINTS, Heart
from cardioform.anatomy.measures import measure
from cardioform.anatomy.phases import PHASES, Phase, frame_name, key_phases
from cardioform.anatomy.shell import Shells
from cardioform.anatomy.slices import MYOCARDIUM, SHORT_AXIS, Scan, Slice
from cardioform.digest import digest
from cardioform.errors import CardioformError, check_choice
from cardioform.formats.atomic import write_json
from cardioform.formats.folders.cohort import Cohort, heart_path, slices_path, write_heart, write_slices
from cardioform.formats.folders.model import StoredModel, read_model
from cardioform.formats.folders.segmentation import read_record
from cardioform.formats.scans.dicom import with_series
from cardioform.formats.scans.discovery import find_sources, survey
from cardioform.formats.scans.labels import parse_labels
from cardioform.formats.scans.layouts import short_axis_only
from cardioform.formats.scans.reader import Images, ReadOptions, SubjectFiles, Unusable
from cardioform.models.loader import shared_network
from cardioform.reconstruction.coverage import cut_by_edges
from cardioform.reconstruction.fitting import Reconstruction, fit_heart
from cardioform.reconstruction.outlines import planes_of, trace
from cardioform.runner.execution import Execution
from cardioform.runner.stage import make_cohort
from cardioform.runner.tasks import Result, Task
from cardioform.study.hearts.accounting import log_unused, unused_column, write_unused
from cardioform.study.hearts.segment import SegmentOptions, segment_into
from cardioform.study.withdrawals import identify

if TYPE_CHECKING:
    from cardioform.reconstruction.completion import CompletionNetwork


_MIRROR = np.diag([-1.0, 1, 1, 1])
_FRAMES = ("ed_frame", "es_frame")
_USELESS_CERTAINTY = 0.5


@dataclass(frozen=True)
class ReconstructionOptions:
    """How a subject's files become a heart.

    Attributes:
        method: From contours to surfaces by `completion`, with the network, or `geometric`, with no model.
        completion: The completion network's folder, or the name of the bundled one.
        mirror: Take the input as a mirror image of what its headers or its layout say.
        ed: In a cine that names none, ED is the `largest` LV or the `first` frame.
        phases: The heart has points at `ed-es`, or at `all` frames.
        points: On each surface.
        long_axis: Use long-axis views where there are any.
        segmenter: Segmenters in place of the bundled ones, for subjects with no masks.
        labels: What the masks' numbers mean, such as `lv=1,myocardium=2,scar=3+4`. By default their anatomy tells.
        beat: Keep the surfaces of every frame of a cine, for curves and rates.
    """

    method: Literal["completion", "geometric"] = "completion"
    completion: StoredModel | Path | str = "bundled:completion"
    mirror: bool = False
    ed: Literal["largest", "first"] = "largest"
    phases: Literal["ed-es", "all"] = "ed-es"
    points: int = POINTS
    long_axis: bool = True
    segmenter: tuple[Path | str, ...] = ()
    labels: str | None = None
    beat: bool = True

    def __post_init__(self) -> None:
        check_choice("method", self.method, ("completion", "geometric"))
        check_choice("ed", self.ed, ("largest", "first"))
        check_choice("phases", self.phases, ("ed-es", "all"))
        if self.labels:
            parse_labels(self.labels)
        if not 500 <= self.points <= 200_000:
            raise CardioformError(f"Expected from 500 to 200,000 points a surface, got {self.points}.")

    def network(self) -> "CompletionNetwork | None":
        return None if self.method == "geometric" else shared_network(read_model(self.completion, "completion"), "cpu")

    @property
    def segmentation(self) -> SegmentOptions:
        return SegmentOptions(self.segmenter, True, self.ed, self.long_axis)


@dataclass(frozen=True, eq=False)
class Subject:
    heart: Heart
    values: dict[str, Any]
    """How it was made: its columns in subjects.csv, beyond the measures."""
    warnings: tuple[str, ...]
    slices: list[Slice] = field(default_factory=list)
    """The labelled slices, in the heart frame."""
    cine: dict[str, Any] = field(default_factory=dict)
    """The segmenter's record of the cine."""
    beat: Shells | None = None
    """The surfaces at every frame of a cine."""


def reconstruct_subject(
    source: SubjectFiles | Path | str, options: ReconstructionOptions | None = None, device: str | None = None
) -> Subject:
    """The heart of `source`, one subject's file or folder, as `options` say. Images are segmented on the `device`.

    Returns:
        Its `heart`, its `values` for subjects.csv, its `warnings`, its labelled `slices` in the heart frame, and
        the `beat` of a cine.
    """
    options = options or ReconstructionOptions()
    if not isinstance(source, SubjectFiles):
        if len(sources := find_sources(Path(source))) > 1:
            raise CardioformError(f"{source} holds {len(sources)} subjects. Use reconstruct_cohort, or name one.")
        source = sources[0]
    source = source if options.long_axis else short_axis_only(source)
    labels = parse_labels(options.labels) if options.labels else None
    every = options.phases == "all"
    found = source.reader.read(source, ReadOptions(options.ed == "first", every or options.beat, labels))
    mirror = _MIRROR if options.mirror else np.eye(4)
    if isinstance(found, Images):
        return _from_images(found, source, options, device)
    if isinstance(found, Scan):
        return _from_masks(found, source, options)
    if isinstance(found, Contours):
        contours = found if options.long_axis else found.without(set(found.views) - {SHORT_AXIS})
        fitted = fit_heart(contours.moved(mirror), options.network(), mirror, options.points, all_phases=every)
    else:
        from cardioform.reconstruction.clouds import heart_from_clouds

        fitted = heart_from_clouds(
            {key: cloud @ mirror[:3, :3] for key, cloud in found.items()}, mirror, options.points
        )
    values = fitted.values | {"content_hash": fitted.heart.select(fitted.heart.phases[:1]).content_hash()}
    return Subject(fitted.heart, values, fitted.warnings, beat=_beat(fitted, options))


def _beat(fitted: Reconstruction, options: ReconstructionOptions) -> Shells | None:
    return fitted.shells if options.beat and len(fitted.shells.phases) > len(PHASES) else None


def _from_images(images: Images, source: SubjectFiles, options: ReconstructionOptions, device: str | None) -> Subject:
    with tempfile.TemporaryDirectory() as folder:
        segmented = segment_into(images, source.info, Path(folder), options.segmentation, device)
        subject = reconstruct_subject(folder, replace(options, labels=None))
    frames = {name: subject.values[name] for name in _FRAMES if name in subject.values}
    return replace(
        subject, values=subject.values | segmented.values | frames, warnings=(*segmented.warnings, *subject.warnings)
    )


def _from_masks(scan: Scan, source: SubjectFiles, options: ReconstructionOptions) -> Subject:
    cine = read_record(source.files.get("cine"))
    if scan.segmented and cine["certainty"] < _USELESS_CERTAINTY:
        raise CardioformError(
            f"The segmenter's certainty is {cine['certainty']:.2f}, at which its volumes are wrong. "
            "Correct the masks that `segment` writes."
        )
    if options.mirror:
        slices = tuple(replace(piece, to_world=_MIRROR @ piece.to_world) for piece in scan.slices)
        scan = replace(scan, slices=slices, to_source=scan.to_source @ _MIRROR)
    cut, every = cut_by_edges(scan.slices), options.phases == "all"
    fitted = fit_heart(
        trace(scan.slices), options.network(), scan.to_source, options.points, cut, scan.segmented, every
    )
    values: dict[str, Any] = {
        "geometry": scan.geometry,
        "content_hash": scan.content_hash(),
        "image_hash": scan.image_hash,
    }
    values |= _scar_share(scan) | unused_column(scan.unused)
    if scan.segmented and scan.segmented.bundled_long_axis and fitted.values["base"] == "valve plane":
        values["valve_by"] = "bundled segmenter"
    if "ed_frame" in cine:
        values |= {
            f"{phase.lower()}_frame": fitted.heart.phase(phase).frame for phase in key_phases(fitted.heart.phases)
        }
    return Subject(
        fitted.heart,
        fitted.values | values,
        source.warnings + scan.warnings + fitted.warnings,
        _placed(scan, fitted),
        cine,
        _beat(fitted, options),
    )


def _scar_share(scan: Scan) -> dict[str, Any]:
    """The share of the wall that is labelled as scar at ED, where any is."""
    ed = [piece for piece in scan.slices if (piece.view, piece.phase) == (SHORT_AXIS, "ED") and piece.scar is not None]
    scar, wall = (
        sum(np.count_nonzero(np.asarray(piece.scar)) for piece in ed),
        sum(np.sum(piece.labels == MYOCARDIUM) for piece in ed),
    )
    return {"labelled_scar_pct": round(100 * scar / wall, 1)} if scar else {}


def _placed(scan: Scan, fitted: Reconstruction) -> list[Slice]:
    """The heart's labelled slices in its frame: for each phase, from the apex to the base and then the long axes."""
    heart, placed = fitted.heart, []
    for piece, plane in zip(scan.slices, planes_of(scan.slices)[1], strict=True):
        # The fit may have found ED or ES at another frame than the masks did.
        name = frame_name(frame) if (frame := Phase.of(piece.phase).frame) else piece.phase
        if piece.labels.any() and heart.has(name, "lv_endo"):
            phase, to_world = heart.phase(name), fitted.poses[plane] @ piece.to_world
            image = piece.image if phase.event else None
            placed.append(replace(piece, phase=phase.event or phase, to_world=to_world, image=image))

    def order(piece: Slice) -> tuple[int, bool, str, float]:
        middle = piece.to_world @ [*np.divide(piece.labels.shape, 2), 0, 1]
        return heart.position(piece.phase, "lv_endo")[0], piece.view != SHORT_AXIS, piece.view, middle[2]

    return sorted(placed, key=order)


def reconstruct_cohort(
    source: Path | str,
    out: Path | str,
    options: ReconstructionOptions | None = None,
    execution: Execution | None = None,
    key: Path | None = None,
    series: Path | None = None,
    remarks: dict[str, Any] | None = None,
) -> Cohort:
    """Reconstruct every subject. One that fails has its cause in the cohort's table, and the rest go on.

    Args:
        source, out: One subject's file or folder, a tree of them, or a manifest; and the cohort's folder.
        options, execution: How hearts are made, and where the work is done.
        key, series: For DICOM, where to write the link from pseudonyms to patients, and a table that chooses
            series.
        remarks: Join the settings in cohort.json.

    >>> outcomes = cf.write_example_scans("scans", count=2)
    >>> cf.reconstruct_cohort("scans", "study").subjects
    ['synthetic01', 'synthetic02']
    """
    options, out = options or ReconstructionOptions(), Path(out)
    found = survey(Path(source))
    log_unused(found.unused, Path(source).absolute())
    sources = with_series(found.sources, series) if series else found.sources
    execution = identify(sources, out, execution or Execution(), key)
    settings = {name: getattr(options, name) for name in ("method", "mirror", "ed", "phases", "points", "long_axis")}
    if options.labels:
        settings["labels"] = options.labels
    if not options.beat:
        settings["beat"] = False
    if options.method == "completion":
        stored = read_model(options.completion, "completion")
        options, settings["completion"] = replace(options, completion=stored), stored.hash
    # The segmenters join only their own subjects' fingerprints, so a cohort of masks does not depend on them.
    segmented = {s.subject for s in sources if (images := s.reader.images(s)) and images.files == s.files}
    segmenters = str(options.segmentation.settings()["models"]) if segmented else ""
    tasks = [
        Task(s.subject, _fingerprint(s, segmenters if s.subject in segmented else ""), s, _columns(s)) for s in sources
    ]
    work = partial(_work, options=options, device=execution.device)

    def revise(table: pd.DataFrame) -> pd.DataFrame:
        return _with_duplicates(write_unused(table, found.unused, out))

    return make_cohort(work, tasks, out, settings | (remarks or {}), execution, revise)


def _columns(source: SubjectFiles) -> dict[str, Any]:
    return {name: value for name, value in source.info.items() if name not in _FRAMES or "cine" in source.files}


def _fingerprint(source: SubjectFiles, segmenters: str) -> str:
    choices = {name: value for name, value in source.info.items() if name in _FRAMES or name.startswith("series_")}
    text = json.dumps([list(source.files), choices, segmenters, source.warnings, isinstance(source.reader, Unusable)])
    return source.fingerprint() + digest(text)[:8]


def _work(task: Task[SubjectFiles], folder: Path, options: ReconstructionOptions, device: str | None) -> Result:
    subject = reconstruct_subject(task.payload, options, device)
    heart = subject.heart
    values = measure(heart, subject.beat) | subject.values
    key = key_phases(heart.phases)
    absent = [f"{name} at {when}" for when in key for name in heart.surfaces if not heart.has(when, name)]
    if absent := absent + ([str(values["absent"])] if "absent" in values else []):
        values["absent"] = ", ".join(absent)
    write_heart(subject.heart, heart_path(folder, task.subject), subject.beat)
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
