"""A subject's NIfTI masks as a Scan: labels, phases, spacing and handedness."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import ndimage

from cardioform.anatomy.heart import PHASES
from cardioform.anatomy.slices import LV, MYOCARDIUM, RV, SHORT_AXIS, Scan, Slice, widening
from cardioform.errors import CardioformError
from cardioform.formats.labels import convention, whole_numbers
from cardioform.formats.nifti import Volume, read_volume
from cardioform.formats.phases import name_frames
from cardioform.formats.source import Source

VIEWS = {SHORT_AXIS: "short-axis", "2ch": "two-chamber", "3ch": "three-chamber", "4ch": "four-chamber"}
_MARGIN_MM = 20.0
_FINEST_SPACING_MM = 4.0
_OUR_LABELS = np.array([0, LV, MYOCARDIUM, RV] + [0] * 252, np.uint8)


@dataclass(frozen=True, eq=False)
class _Frame:
    """One view at one phase: the volume that holds it, the role of its file, and its index in time."""

    volume: Volume
    role: str
    index: int = 0

    @property
    def labels(self) -> np.ndarray:
        return self.volume.data[..., self.index]


def read_masks(source: Source, ed_first: bool = False, all_phases: bool = False) -> Scan:
    """Read the files whose roles are a view (`sa`, `2ch`, `3ch`, `4ch`) for a cine, or such as `sa_ED` for one phase.

    The images behind them have the same roles after `image_`.
    """
    frames, table, frame_count = _short_axis(source, ed_first, all_phases)
    first = frames.get("ED", next(iter(frames.values())))
    stack = first.volume
    _check_spacing(stack.spacing_mm)
    warnings = list(stack.warnings)
    if (extra := np.setdiff1d(np.flatnonzero(np.bincount(first.labels.ravel())), [0, *np.flatnonzero(table)])).size:
        warnings.append(f"The labels {extra.tolist()} are not the LV, the myocardium or the RV, and were ignored.")
    # Without a scanner's affine, a slice is as seen from the apex: i to the right and j down, so i x j is to the base.
    flip = np.diag([1, 1, 1 if stack.placed or _base_is_last(table[first.labels]) else -1, 1])
    slices = []
    for phase, frame in frames.items():
        if frame.volume.placed != stack.placed or not (stack.placed or frame.labels.shape == first.labels.shape):
            raise CardioformError(f"The masks at {phase} and at ED are on different grids that cannot be related.")
        slices += _slices(source, frame, table, (frame.volume if stack.placed else stack).to_world @ flip, phase)
    for view in list(VIEWS)[1:]:
        long = _long_axis(source, view, frames, table, frame_count)
        if all(frame.volume.placed and stack.placed for frame in long.values()):
            for phase, frame in long.items():
                own = _OUR_LABELS if source.files[frame.role].name.lower().startswith("seg4_") else table
                slices += _slices(source, frame, own, frame.volume.to_world, phase)
        else:
            warnings.append(f"The {VIEWS[view]} view was left out: the headers do not place it against the stack.")
    return Scan(tuple(slices), stack.affine @ np.linalg.inv(stack.to_world @ flip), stack.geometry, tuple(warnings))


def _read(source: Source, role: str) -> Volume:
    view, _, phase = role.partition("_")
    name = f"The {VIEWS[view]} mask" + (f" at {phase}" if phase else "")
    volume = read_volume(source.files[role], name)
    if view != SHORT_AXIS and not volume.data.any():
        return replace(volume, data=np.zeros(volume.data.shape, np.uint8))
    if phase and volume.data.shape[3] > 1:
        raise CardioformError(f"{name} has {volume.data.shape[3]} frames. Expected one.")
    return replace(volume, data=whole_numbers(volume.data, name))


def _short_axis(source: Source, ed_first: bool, all_phases: bool) -> tuple[dict[str, _Frame], np.ndarray, int]:
    """The stack at each phase, its table of labels, and the length of the cine that the frames index, if any."""
    roles = {phase: role for phase in PHASES if (role := f"{SHORT_AXIS}_{phase}") in source.files}
    named = {phase: _Frame(_read(source, role), role) for phase, role in roles.items()}
    needs_cine = all_phases or len(named) < 2 or any(view in source.files for view in list(VIEWS)[1:])
    if not (SHORT_AXIS in source.files and needs_cine):
        if not named:
            raise CardioformError("There is no short-axis mask. Long-axis views alone are not enough.")
        return named, convention(next(iter(named.values())).labels), 0
    cine = _read(source, SHORT_AXIS)
    stacks = np.moveaxis(cine.data, 3, 0)
    table = convention(stacks[np.argmax([np.count_nonzero(stack) for stack in stacks])])
    given = {phase: int(source.info[key]) - 1 for phase in PHASES if (key := f"{phase.lower()}_frame") in source.info}
    for phase, frame in named.items():
        if frame.labels.shape == stacks.shape[1:]:
            given[phase] = int(np.argmin([np.count_nonzero(stack != frame.labels) for stack in stacks]))
    cavity = int(np.argmax(table == LV))
    indices = name_frames([np.count_nonzero(stack == cavity) for stack in stacks], given, ed_first, all_phases)
    frames = {phase: _Frame(cine, SHORT_AXIS, index) for phase, index in indices.items()}
    for phase, frame in named.items():
        if phase in frames and np.array_equal(convention(frame.labels), table):
            # A file that names its phase may have been corrected since the cine was written.
            if frame.labels.shape == stacks.shape[1:]:
                stacks[indices[phase]] = frame.labels
    return frames, table, len(stacks)


def _long_axis(
    source: Source, view: str, short: dict[str, _Frame], table: np.ndarray, frame_count: int
) -> dict[str, _Frame]:
    """The view at the stack's own frames where both are cines, else at the phases that its files name."""
    roles = {phase: role for phase in short if (role := f"{view}_{phase}") in source.files}
    if view not in source.files or (not frame_count and len(roles) == len(short)):
        return {phase: _Frame(_read(source, role), role) for phase, role in roles.items()}
    cine = _read(source, view)
    count = cine.data.shape[3]
    if frame_count and (count > 1 or frame_count == 1):
        indices = {phase: round(frame.index * count / frame_count) % count for phase, frame in short.items()}
    else:
        cavity = LV if source.files[view].name.lower().startswith("seg4_") else int(np.argmax(table == LV))
        sizes = np.count_nonzero(cine.data == cavity, axis=(0, 1, 2))
        indices = name_frames(sizes, {}, False, False) if sizes.any() else {}
    return {phase: _Frame(cine, view, index) for phase, index in indices.items() if phase in short}


def _check_spacing(spacing_mm: np.ndarray) -> None:
    if not (spacing_mm[:2].min() >= 0.25 and spacing_mm[:2].max() <= 5 and 0.25 <= spacing_mm[2] <= 30):
        found = " x ".join(f"{length:.3g}" for length in spacing_mm)
        raise CardioformError(f"The voxels measure {found} mm, which no cine does. Check the header's units.")


def _base_is_last(labels: np.ndarray) -> bool:
    heights = np.arange(labels.shape[2])
    regions = (labels == LV, (labels == LV) | (labels == MYOCARDIUM), labels == RV)
    areas = [region.sum(axis=(0, 1)) for region in regions]
    return sum(widening(heights, area * (area > 0.03 * area.max())) for area in areas) >= 0


def _slices(source: Source, frame: _Frame, table: np.ndarray, to_world: np.ndarray, phase: str) -> list[Slice]:
    """The frame's planes, cropped about the heart. A stack finer than any cine is thinned."""
    labels, spacing_mm, view = table[frame.labels], frame.volume.spacing_mm, frame.role.partition("_")[0]
    boxes = ndimage.find_objects(labels.any(axis=2).view(np.uint8))
    if not boxes:
        if view == SHORT_AXIS:
            raise CardioformError(f"The short-axis mask at {phase} has none of the labels found at ED.")
        return []
    margins = np.rint(_MARGIN_MM / spacing_mm[:2]).astype(int)
    i, j = (slice(max(side.start - m, 0), side.stop + m) for side, m in zip(boxes[0], margins, strict=True))
    image = _image(source, frame, phase)
    step = int(np.ceil(_FINEST_SPACING_MM / spacing_mm[2])) if spacing_mm[2] < 3 and view == SHORT_AXIS else 1
    slices = []
    for k in range(0, labels.shape[2], step):
        placed = to_world @ np.array([[1, 0, 0, i.start], [0, 1, 0, j.start], [0, 0, step, k], [0, 0, 0, 1]])
        slices.append(Slice(labels[i, j, k].copy(), placed, view, phase, None if image is None else image[i, j, k]))
    return slices


def _image(source: Source, frame: _Frame, phase: str) -> np.ndarray | None:
    """The image under an ED or ES mask, if there is a sound one on its grid. It only illustrates the report."""
    view = frame.role.partition("_")[0]
    role = next((r for r in (f"image_{view}_{phase}", f"image_{frame.role}") if r in source.files), None)
    if role is None or phase not in PHASES:
        return None
    try:
        image = read_volume(source.files[role])
    except CardioformError:
        return None
    fits = image.data.shape[:3] == frame.labels.shape and np.allclose(image.affine, frame.volume.affine, atol=0.01)
    index = frame.index if image.data.shape[3] > 1 else 0
    return image.data[..., index].copy() if fits and index < image.data.shape[3] else None
