"""DICOM-SEG: the masks that a workstation saves within a study."""

import re
from collections import Counter, defaultdict
from dataclasses import dataclass
from typing import Any

import numpy as np

from cardioform.anatomy.frame import plane_normal
from cardioform.anatomy.phases import PHASES
from cardioform.anatomy.slices import SHORT_AXIS
from cardioform.errors import CardioformError
from cardioform.formats.scans.dicom_cines import StudyFiles, cycle_fractions, heartbeats
from cardioform.formats.scans.dicom_frames import find_tag, frame_places, frame_pose, quiet
from cardioform.formats.scans.labels import structure_of
from cardioform.formats.scans.volumes import Volume, slice_poses


@dataclass(frozen=True, eq=False)
class _Drawn:
    """One segment on one slice."""

    name: str
    instant: tuple[str, int]
    """The frame of the cine that it was drawn on or, failing that, what tells its phase from the others."""
    pose: np.ndarray
    pixels: np.ndarray


@quiet()
def segmented_volumes(study: StudyFiles) -> dict[str, Volume]:
    """The short-axis masks, under the roles of a `MaskSet`."""
    runs = heartbeats(study.frames)[0]
    count = int(np.median([len(run) for run in runs])) if runs else 0
    frames = {
        (frame.file.get("SOPInstanceUID"), frame.index): round(fraction * count) % count
        for run in runs
        for frame, fraction in zip(run, cycle_fractions(run)[0], strict=True)
    }
    try:
        drawn = [part for number, file in enumerate(study.segmentations) for part in _parts(file, number, frames)]
    except Exception as error:  # A damaged file can raise nearly anything.
        raise CardioformError("The study's DICOM-SEG is corrupt, or lacks its geometry. Export it again.") from error
    if not drawn:
        raise CardioformError("The study's DICOM-SEG is empty.")
    normals = np.array([plane_normal(part.pose) for part in drawn])
    parallel = np.abs(normals @ normals.T) > np.cos(np.radians(4))
    drawn = [part for part, kept in zip(drawn, parallel[parallel.sum(axis=1).argmax()], strict=True) if kept]
    if len({part.pixels.shape for part in drawn}) > 1:
        raise CardioformError("The study's DICOM-SEG has short-axis slices of different sizes.")
    poses, slots = _stack(drawn)
    instants = sorted({part.instant for part in drawn})
    segments: dict[tuple[str, int], dict[str, np.ndarray]] = defaultdict(dict)
    for instant in instants:
        for name in {part.name for part in drawn}:
            segments[instant][name] = np.zeros((*drawn[0].pixels.shape, len(poses), 1), bool)
    for part, slot in zip(drawn, slots, strict=True):
        segments[part.instant][part.name][..., slot, 0] |= part.pixels
    volumes = {}
    for number, instant in enumerate(instants):
        kind, index = instant
        when = kind if kind in PHASES else index + 1 if all(kind == "frame" for kind, _ in instants) else number + 1
        data = np.any(list(segments[instant].values()), axis=0).view(np.uint8)
        volumes[f"{SHORT_AXIS}_{when}"] = Volume(
            data, poses[0], poses[0], "dicom", (0, 1, 2), segments=segments[instant], poses=poses
        )
    return volumes


def _parts(file: Any, number: int, frames: dict[tuple[str, int], int]) -> list[_Drawn]:
    names = {segment.SegmentNumber: _name(segment) for segment in file.SegmentSequence}
    images, parts = file.pixel_array.reshape(-1, file.Rows, file.Columns), []
    repeats: Counter[tuple[int, bytes]] = Counter()
    for image, places in zip(images, frame_places(file), strict=True):
        if (pose := frame_pose(places)) is None:
            raise ValueError("A frame has no place.")
        source = find_tag(places, "SourceImageSequence", default=[{}])[0]
        frame = frames.get((source.get("ReferencedSOPInstanceUID"), int(source.get("ReferencedFrameNumber") or 1) - 1))
        if file.SegmentationType == "LABELMAP":
            regions = {segment: image == segment for segment in names if segment}
        else:
            regions = {find_tag(places, "ReferencedSegmentNumber"): image > file.get("MaximumFractionalValue", 1) / 2}
        for segment, region in regions.items():
            name, phase = names[segment]
            repeats[place := (segment, pose.round(1).tobytes())] += 1
            instant = ("frame", frame) if frame is not None else (phase or f"file {number}", repeats[place])
            if region.any():
                parts.append(_Drawn(name, instant, pose, region.T))
    return parts


def _name(segment: Any) -> tuple[str, str]:
    """What a segment is, and the phase in its label, if there is one."""
    label = str(segment.SegmentLabel)
    phase = re.search(r"(?<![a-z])E[DS](?![a-z])", label, re.IGNORECASE)
    label = label.replace(phase[0], "") if phase else label
    meaning = str(segment.SegmentedPropertyTypeCodeSequence[0].CodeMeaning)
    return structure_of(label) or structure_of(meaning) or label.strip(), phase[0].upper() if phase else ""


def _stack(drawn: list[_Drawn]) -> tuple[np.ndarray, np.ndarray]:
    """The pose of each slice, and the slice of each part. Empty slices are not stored, so they are put back."""
    normal = plane_normal(drawn[0].pose)
    heights = np.array([part.pose[:3, 3] @ normal for part in drawn])
    gaps = np.diff(np.sort(heights))
    spacing_mm = np.quantile(gaps[gaps > 0.3], 0.25, method="lower") if (gaps > 0.3).any() else 10.0
    slots = np.rint((heights - heights.min()) / spacing_mm).astype(int) + 1
    first = drawn[heights.argmin()].pose.copy()
    first[:3, 2] = normal * spacing_mm
    first[:3, 3] -= first[:3, 2]
    poses = slice_poses(first, slots.max() + 2)
    for part, slot in zip(drawn, slots, strict=True):
        poses[slot][:, [0, 1, 3]] = part.pose[:, [0, 1, 3]]
    return poses, slots
