"""Any input to hearts: one subject in memory, or a cohort on disk."""

import json
import logging
import tempfile
import zlib
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import pandas as pd

from cardioform.anatomy.contours import Contours
from cardioform.anatomy.heart import POINTS, Clouds, Heart
from cardioform.anatomy.measures import measure
from cardioform.anatomy.phases import PHASES, Phase, frame_name, key_phases
from cardioform.anatomy.shell import Shells
from cardioform.anatomy.slices import MYOCARDIUM, SHORT_AXIS, Scan, Slice
from cardioform.digest import digest
from cardioform.errors import CardioformError, check_choice
from cardioform.formats.atomic import write_json
from cardioform.formats.folders.cohort import Cohort, heart_path, slices_path, write_heart
from cardioform.formats.folders.corrections import Step, read_log, read_original, with_corrections
from cardioform.formats.folders.model import StoredModel, read_model
from cardioform.formats.folders.scan import SOURCE_HASH, UNFITTED, StoredScan, unfitted_path, write_scan
from cardioform.formats.folders.segmentation import read_record
from cardioform.formats.scans.dicom import with_series
from cardioform.formats.scans.discovery import find_sources, survey
from cardioform.formats.scans.labels import parse_labels
from cardioform.formats.scans.layouts import short_axis_only
from cardioform.formats.scans.reader import Images, ReadOptions, SubjectFiles, Unusable
from cardioform.models.loader import shared_network
from cardioform.reconstruction.amendment import FEW_POINTS, amended
from cardioform.reconstruction.coverage import cut_by_edges
from cardioform.reconstruction.fitting import Reconstruction, fit_heart
from cardioform.reconstruction.outlines import planes_of, trace
from cardioform.runner.execution import Execution
from cardioform.runner.stage import make_cohort
from cardioform.runner.tasks import Result, Task
from cardioform.study.ecg.torsos import keep_torso
from cardioform.study.hearts.accounting import log_unused, unused_column, write_unused
from cardioform.study.hearts.segment import SegmentOptions, segment_into
from cardioform.study.review.drawing import Correction, Drawing
from cardioform.study.review.handoff import pick_up
from cardioform.study.withdrawals import identify

if TYPE_CHECKING:
    from cardioform.reconstruction.completion import CompletionNetwork

log = logging.getLogger(__name__)

_MIRROR = np.diag([-1.0, 1, 1, 1])
_FRAMES = ("ed_frame", "es_frame")
_USELESS_CERTAINTY = 0.5
INPUT_CHANGED = "Its input has changed since it was corrected. It is made from the corrected masks, as they were."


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
    stored: StoredScan | None = None
    """All of its masks, where it has any."""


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
    return _fit(_read(source, options, device), options)


def _read(source: SubjectFiles, options: ReconstructionOptions, device: str | None) -> StoredScan | Contours | Clouds:
    """What the files hold. Images give their masks."""
    source = source if options.long_axis else short_axis_only(source)
    labels = parse_labels(options.labels) if options.labels else None
    every = options.phases == "all" or options.beat
    found = source.reader.read(source, ReadOptions(options.ed == "first", every, labels))
    if isinstance(found, Scan):
        return StoredScan(found, source.warnings, cine=read_record(source.files.get("cine")))
    if not isinstance(found, Images):
        return found
    with tempfile.TemporaryDirectory() as folder:
        segmented = segment_into(found, source.info, Path(folder), options.segmentation, device)
        stored = _read(find_sources(Path(folder))[0], replace(options, labels=None), device)
    assert isinstance(stored, StoredScan)
    return replace(stored, warnings=segmented.warnings, values=segmented.values)


def _fit(
    found: StoredScan | Contours | Clouds, options: ReconstructionOptions, correction: Correction | None = None
) -> Subject:
    if isinstance(found, StoredScan):
        return _from_masks(found, options, correction)
    mirror, every = _MIRROR if options.mirror else np.eye(4), options.phases == "all"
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


def _fit_scan(scan: Scan, options: ReconstructionOptions) -> Reconstruction:
    scan = _as_fitted(scan, options)
    contours, cut, every = trace(scan.slices), cut_by_edges(scan.slices), options.phases == "all"
    return fit_heart(contours, options.network(), scan.to_source, options.points, cut, scan.segmented, every)


def _as_fitted(scan: Scan, options: ReconstructionOptions) -> Scan:
    if not options.mirror:
        return scan
    slices = tuple(replace(piece, to_world=_MIRROR @ piece.to_world) for piece in scan.slices)
    return replace(scan, slices=slices, to_source=scan.to_source @ _MIRROR)


def _fit_corrected(correction: Correction, scan: Scan, options: ReconstructionOptions) -> Reconstruction:
    """`scan` is the corrected one. Where the segmenter's own masks gave a heart, only what was corrected changes."""
    before, after, changes = correction.before, correction.after, correction.changes
    if scan.segmented and before.stored.poses is not None:
        rough, drawn = replace(options, points=FEW_POINTS, phases="ed-es"), None
        with suppress(CardioformError):
            if changes:
                scans = (each.scan(correction.frames) for each in (replace(before, events=after.events), after))
                old, new = (_fit_scan(replace(each, segmented=None), rough) for each in scans)
                drawn = old, new
            if fitted := amended(
                _fit_scan(before.uncorrected(), rough),
                drawn,
                {(after.name(frame), surface) for _, frame, surface in changes},
                correction.planes,
                {event: after.phases[frame].frame for event, frame in after.events.items()},
                options.points,
                options.phases == "all",
            ):
                return fitted
    segmented = None if changes or not scan.segmented else replace(scan.segmented, fixed=PHASES)
    return _fit_scan(replace(scan, segmented=segmented), options)


def _from_masks(stored: StoredScan, options: ReconstructionOptions, correction: Correction | None = None) -> Subject:
    scan, cine = stored.scan, stored.cine
    if scan.segmented and cine["certainty"] < _USELESS_CERTAINTY and not (correction and correction.changes):
        raise CardioformError(
            f"The segmenter's certainty is {cine['certainty']:.2f}, at which its volumes are wrong. "
            "Correct the masks with `review`, or those that `segment` writes."
        )
    fitted = _fit_corrected(correction, scan, options) if correction and correction.steps else _fit_scan(scan, options)
    values: dict[str, Any] = {
        "geometry": scan.geometry,
        "content_hash": scan.content_hash(),
        "image_hash": scan.image_hash,
    }
    values |= _scar_share(scan) | unused_column(scan.unused)
    if scan.segmented and scan.segmented.bundled_long_axis and fitted.values["base"] == "valve plane":
        values["valve_by"] = "bundled segmenter"
    events = {name: n for name in key_phases(fitted.heart.phases) if (n := fitted.heart.phase(name).frame)}
    chosen = correction and any(step.events for step in correction.steps)
    frames = {f"{name.lower()}_frame": n for name, n in events.items() if "ed_frame" in cine or chosen}
    placed = _placed(_as_fitted(scan, options), fitted)
    poses = fitted.poses @ _MIRROR if options.mirror else fitted.poses
    return Subject(
        fitted.heart,
        fitted.values | values | frames | stored.values | frames,
        (*stored.warnings, *scan.warnings, *fitted.warnings),
        list(placed.values()),
        cine,
        _beat(fitted, options),
        replace(stored, events=events, poses=poses, placed=list(placed)),
    )


def _scar_share(scan: Scan) -> dict[str, Any]:
    """The share of the wall that is labelled as scar at ED, where any is."""
    ed = [piece for piece in scan.slices if (piece.view, piece.phase) == (SHORT_AXIS, "ED") and piece.scar is not None]
    scar, wall = (
        sum(np.count_nonzero(np.asarray(piece.scar)) for piece in ed),
        sum(np.sum(piece.labels == MYOCARDIUM) for piece in ed),
    )
    return {"labelled_scar_pct": round(100 * scar / wall, 1)} if scar else {}


def _placed(scan: Scan, fitted: Reconstruction) -> dict[int, Slice]:
    """The labelled slices in the heart frame, by index: for each phase, from apex to base and then the long axes."""
    heart, placed = fitted.heart, {}
    for index, (piece, plane) in enumerate(zip(scan.slices, planes_of(scan.slices)[1], strict=True)):
        # The fit may have found ED or ES at another frame than the masks did.
        name = frame_name(frame) if (frame := Phase.of(piece.phase).frame) else piece.phase
        if piece.labels.any() and heart.has(name, "lv_endo"):
            phase, to_world = heart.phase(name), fitted.poses[plane] @ piece.to_world
            image = piece.image if phase.event else None
            placed[index] = replace(piece, phase=phase.event or phase, to_world=to_world, image=image)

    def order(piece: Slice) -> tuple[int, bool, str, float]:
        middle = piece.to_world @ [*np.divide(piece.labels.shape, 2), 0, 1]
        return heart.position(piece.phase, "lv_endo")[0], piece.view != SHORT_AXIS, piece.view, middle[2]

    return dict(sorted(placed.items(), key=lambda item: order(item[1])))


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
    stamps = _correction_stamps(out, execution)
    prints = (_fingerprint(s, segmenters if s.subject in segmented else "") for s in sources)
    tasks = [
        Task(s.subject, own + stamps.get(s.subject, ""), s, _columns(s)) for s, own in zip(sources, prints, strict=True)
    ]
    work = partial(_work, out=out.absolute(), options=options, device=execution.device)

    def revise(table: pd.DataFrame) -> pd.DataFrame:
        failed = set(table["subject"][table["status"] == "failed"])
        for path in (path for path in (out / UNFITTED).glob("*") if path.stem not in failed):
            path.unlink()
        return _with_duplicates(write_unused(table, found.unused, out))

    return make_cohort(work, tasks, out, settings | (remarks or {}), execution, revise)


def _columns(source: SubjectFiles) -> dict[str, Any]:
    return {name: value for name, value in source.info.items() if name not in _FRAMES or "cine" in source.files}


def _choices(source: SubjectFiles) -> dict[str, Any]:
    return {name: value for name, value in source.info.items() if name in _FRAMES or name.startswith("series_")}


def _fingerprint(source: SubjectFiles, segmenters: str) -> str:
    choices = _choices(source)
    text = json.dumps([list(source.files), choices, segmenters, source.warnings, isinstance(source.reader, Unusable)])
    return source.fingerprint() + digest(text)[:8]


def _correction_stamps(out: Path, execution: Execution) -> dict[str, str]:
    """What changes with each subject's corrections, once those saved in another program are picked up."""
    stamps = {}
    for subject in (subject for subject in with_corrections(out) if subject not in execution.exclude):
        try:
            for fault in pick_up(out, subject):
                log.warning("%s: %s", subject, fault)
            stamps[subject] = read_log(out, subject).stamp
        except CardioformError:
            stamps[subject] = "corrupt"  # Its own work will say so.
    if count := sum(map(bool, stamps.values())):
        log.info("Corrected in review, and made from those corrections: %d.", count)
    return stamps


def _work(
    task: Task[SubjectFiles], folder: Path, out: Path, options: ReconstructionOptions, device: str | None
) -> Result:
    # Another segmenter would draw other masks, but is no reason to doubt those that a person corrected.
    source = task.fingerprint[:SOURCE_HASH] + digest(json.dumps(_choices(task.payload)))
    if steps := read_log(out, task.subject).active:
        return corrected_work(task, folder, out, options, steps, lambda stored: stored != source)
    unfitted_path(out, task.subject).unlink(missing_ok=True)
    found = _read(task.payload, options, device)
    if isinstance(found, StoredScan):
        labels = b"".join(piece.labels.tobytes() for piece in found.scan.slices)
        masks = digest(f"{task.fingerprint} {found.scan.content_hash()} {zlib.crc32(labels)}")
        found = replace(found, source=source, masks=masks)
    return _store(found, task, folder, out, options)


def corrected_work(
    task: Task[Any],
    folder: Path,
    out: Path,
    options: ReconstructionOptions,
    steps: Sequence[Step],
    has_changed: Callable[[str], bool],
) -> Result:
    """Make a subject of the cohort in `out` from its masks as they were when first corrected, and these `steps`.

    `has_changed` tells whether the input is no longer the one with that fingerprint.
    """
    before = Drawing.of(read_original(out, task.subject))
    correction = Correction.of(before, steps)
    if not options.long_axis:
        correction = correction.short_axis()
    stored = correction.stored()
    if steps and has_changed(stored.source):
        stored = replace(stored, warnings=[*stored.warnings, INPUT_CHANGED])
    return _store(stored, task, folder, out, options, correction)


def _store(
    found: StoredScan | Contours | Clouds,
    task: Task[Any],
    folder: Path,
    out: Path,
    options: ReconstructionOptions,
    correction: Correction | None = None,
) -> Result:
    try:
        subject = _fit(found, options, correction)
    except CardioformError:
        if isinstance(found, StoredScan):  # A person may yet correct them.
            write_scan(_with_previews(replace(found, poses=None)), unfitted_path(out, task.subject))
        raise
    heart = subject.heart
    values = measure(heart, subject.beat) | subject.values
    key = key_phases(heart.phases)
    absent = [f"{name} at {when}" for when in key for name in heart.surfaces if not heart.has(when, name)]
    if absent := absent + ([str(values["absent"])] if "absent" in values else []):
        values["absent"] = ", ".join(absent)
    write_heart(subject.heart, heart_path(folder, task.subject), subject.beat)
    if task.payload:  # A review has no input. It keeps the torso that is there.
        values |= keep_torso(task.payload, heart, subject.values.get("geometry"), folder, task.subject)
    if subject.stored:
        write_scan(_with_previews(subject.stored), slices_path(folder, task.subject), subject.slices)
    if subject.cine:
        write_json(slices_path(folder, task.subject).with_name(f"{task.subject}.json"), subject.cine)
    return Result(values, subject.warnings)


def _with_previews(stored: StoredScan) -> StoredScan:
    """With images at ED and ES alone."""

    def is_key(phase: Phase) -> bool:
        return phase.frame in stored.events.values() if len(stored.events) == len(PHASES) else bool(phase.event)

    slices = (piece if is_key(Phase.of(piece.phase)) else replace(piece, image=None) for piece in stored.scan.slices)
    return replace(stored, scan=replace(stored.scan, slices=tuple(slices)))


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
