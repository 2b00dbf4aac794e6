"""A subject's NIfTI masks as a Scan, with their spacing and handedness worked out, and back."""

import json
from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path

import numpy as np
from scipy import ndimage

from cardioform.anatomy.phases import PHASES, Phase, given_frames
from cardioform.anatomy.slices import LV, MYOCARDIUM, RV, SHORT_AXIS, Scan, Slice, widening
from cardioform.digest import digest
from cardioform.errors import CardioformError
from cardioform.formats.atomic import atomic
from cardioform.formats.folders.segmentation import read_record
from cardioform.formats.scans.mask_frames import LONG_VIEWS, MaskFrame, long_axis_frames, short_axis_frames
from cardioform.formats.scans.reader import SubjectFiles
from cardioform.formats.scans.volumes import Volume, check_spacing, read_volume, slice_poses

_MARGIN_MM = 20.0  # kept about the heart when a slice is cropped
_FINEST_SPACING_MM = 4.0


def read_masks(source: SubjectFiles, ed_first: bool = False, all_phases: bool = False) -> Scan:
    """Read the files whose roles are a view (`sa`, `2ch`, `3ch`, `4ch`) for a cine, or such as `sa_ED` for one phase.

    The images behind them have the same roles after `image_`.
    """
    frames = _timed(short_axis_frames(source, ed_first, all_phases), source)
    ed, read_image = frames["ED"], cache(_sound_image)
    stack = ed.volume
    check_spacing(stack.spacing_mm)
    warnings = list(stack.warnings)
    if extra := np.setdiff1d(ed.raw[ed.raw > 0], np.flatnonzero(ed.table)).tolist():
        warnings.append(f"The labels {extra} are not the LV, the myocardium or the RV, and were ignored.")
    # Without a scanner's affine, a slice is as seen from the apex: i to the right and j down, so i x j is to the base.
    flip = np.diag([1, 1, 1 if stack.placed or _base_is_last(ed.table[ed.raw]) else -1, 1])
    slices = []
    for phase, frame in frames.items():
        same_grid = frame.raw.shape == ed.raw.shape and np.allclose(
            frame.volume.spacing_mm, stack.spacing_mm, rtol=0.01
        )
        if not (same_grid or (stack.placed and frame.volume.placed)):
            raise CardioformError(f"The masks at {phase} and at ED are on different grids, which no header relates.")
        to_world = (frame.volume if stack.placed and frame.volume.placed else stack).to_world @ flip
        count = frame.raw.shape[2]
        poses = _stored_poses(source, count) if "poses" in source.files else slice_poses(to_world, count)
        if not (found := _slices(frame, poses, phase, _image(source, frame, phase, read_image))):
            raise CardioformError(f"The short-axis mask at {phase} has none of the labels found at ED.")
        slices += found
    for view, name in LONG_VIEWS.items():
        if (long := long_axis_frames(source, view, frames)) is None:
            warnings.append(f"The {name} view was left out: it shows no LV inside a wall.")
        elif long and not (stack.placed and all(frame.volume.placed for frame in long.values())):
            warnings.append(f"The {name} view was left out: the headers do not place it against the stack.")
        else:
            for phase, frame in ((phase, long[phase]) for phase in frames if phase in long):
                poses = slice_poses(frame.volume.to_world, frame.raw.shape[2])
                slices += _slices(frame, poses, phase, _image(source, frame, phase, read_image))
    to_source = stack.affine @ np.linalg.inv(stack.to_world @ flip)
    return Scan(tuple(slices), to_source, stack.geometry, tuple(warnings), _hash(_image(source, ed, "ED", read_image)))


def write_masks(slices: Sequence[Slice], folder: Path) -> None:
    """Write `seg_<view>_<phase>.nii.gz`. Each view's slices must be whole, in order, evenly spaced and on one grid."""
    import nibabel

    for view, phase in dict.fromkeys((piece.view, piece.phase) for piece in slices):
        stack = [piece for piece in slices if (piece.view, piece.phase) == (view, phase)]
        image = nibabel.Nifti1Image(np.stack([piece.labels for piece in stack], axis=-1), stack[0].to_world)
        with atomic(folder / f"seg_{view}_{phase}.nii.gz") as partial:
            nibabel.save(image, partial)


def _timed(frames: dict[str, MaskFrame], source: SubjectFiles) -> dict[str, MaskFrame]:
    """Under phases that know their frame and time, as far as the files, Info.cfg or the segmenter's record tell."""
    record = read_record(source.files["cine"]) if "cine" in source.files else {}
    given, timed = given_frames(record | source.info), dict[str, MaskFrame]()
    for name, frame in frames.items():
        number = Phase.of(name).frame or (given[name] + 1 if name in given else None)
        count = frame.volume.data.shape[3]
        cycle = record.get("cycle") or np.arange(count) / count
        beat_ms = record.get("beat_ms") or frame.volume.beat_ms
        time_ms = round(float(cycle[number - 1] * beat_ms), 1) if number and beat_ms and number <= len(cycle) else None
        timed[Phase(name, number, time_ms)] = frame
    return timed


def _base_is_last(labels: np.ndarray) -> bool:
    heights = np.arange(labels.shape[2])
    regions = (labels == LV, (labels == LV) | (labels == MYOCARDIUM), labels == RV)
    areas = [np.count_nonzero(region, axis=(0, 1)) for region in regions]
    return sum(widening(heights, area * (area > 0.03 * area.max())) for area in areas) >= 0


def _stored_poses(source: SubjectFiles, count: int) -> np.ndarray:
    """Each slice's own place, which `segment` records because DICOM slices need not lie on an even grid."""
    try:
        return np.array(json.loads(source.files["poses"].read_bytes())[SHORT_AXIS], np.float64).reshape(count, 4, 4)
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise CardioformError(f"poses.json does not hold a matrix for each of the {count} slices.") from error


def _slices(frame: MaskFrame, poses: np.ndarray, phase: str, image: np.ndarray | None) -> list[Slice]:
    """The frame's planes, cropped about the heart. A stack finer than any cine is thinned."""
    spacing_mm, view = frame.volume.spacing_mm, frame.role.partition("_")[0]
    boxes = ndimage.find_objects(frame.raw.any(axis=2).astype(np.uint8))
    if not boxes:
        return []
    margins = np.rint(_MARGIN_MM / spacing_mm[:2]).astype(int)
    i, j = (slice(max(side.start - m, 0), side.stop + m) for side, m in zip(boxes[0], margins, strict=True))
    labels = frame.table[frame.raw[i, j]]
    step = int(np.ceil(_FINEST_SPACING_MM / spacing_mm[2])) if spacing_mm[2] < 3 else 1
    crop = np.array([[1, 0, 0, i.start], [0, 1, 0, j.start], [0, 0, step, 0], [0, 0, 0, 1]])
    first = (len(poses) - 1) % step // 2
    return [
        Slice(labels[..., k].copy(), poses[k] @ crop, view, phase, None if image is None else image[i, j, k].copy())
        for k in range(first, len(poses), step)
        if labels.any()
    ]


def _image(
    source: SubjectFiles, frame: MaskFrame, phase: str, read: Callable[[Path], Volume | None]
) -> np.ndarray | None:
    """The image under an ED or ES mask, if there is one on its grid."""
    own = f"image_{frame.role.partition('_')[0]}_{phase}"
    for role in dict.fromkeys((f"image_{frame.role}", own)) if phase in PHASES else ():
        if role in source.files and (image := read(source.files[role])):
            same = image.data.shape == frame.volume.data.shape
            alone = role == own and image.data.shape == (*frame.raw.shape, 1) and frame.role == SHORT_AXIS
            if (same or alone) and np.allclose(image.affine, frame.volume.affine, atol=0.01):
                return image.data[..., frame.index if same else 0]
    return None


def _sound_image(path: Path) -> Volume | None:
    """An image only illustrates the report, so a damaged one costs the subject nothing else."""
    try:
        return read_volume(path)
    except CardioformError:
        return None


def _hash(image: np.ndarray | None) -> str:
    if image is None or image.min() == image.max():
        return ""
    return digest(np.sort(image.astype(np.float32).ravel("K")).tobytes())
