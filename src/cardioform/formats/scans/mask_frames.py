"""Which frame of which mask file stands for each view at each phase."""

from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from cardioform.anatomy.phases import PHASES, given_frames, name_frames
from cardioform.anatomy.slices import LV, MYOCARDIUM, RV, SHORT_AXIS
from cardioform.errors import CardioformError
from cardioform.formats.scans.labels import convention, whole_numbers
from cardioform.formats.scans.reader import SubjectFiles
from cardioform.formats.scans.volumes import Volume, read_volume

LONG_VIEWS = {"2ch": "two-chamber", "3ch": "three-chamber", "4ch": "four-chamber"}
VIEWS = {SHORT_AXIS: "short-axis"} | LONG_VIEWS
_UKBB_TABLE = np.array([0, LV, MYOCARDIUM, RV] + [0] * 252, np.uint8)


@dataclass(frozen=True, eq=False)
class MaskFrame:
    """One view at one phase: its file's role and voxels, its index in them, and the table to our labels."""

    role: str
    volume: Volume
    index: int
    table: np.ndarray
    moment: float | None = None
    """How far through the cine it is, from 0 to 1, if that is known."""

    @property
    def raw(self) -> np.ndarray:
        return self.volume.data[..., self.index]


def short_axis_frames(source: SubjectFiles, ed_first: bool, all_phases: bool) -> dict[str, MaskFrame]:
    """The stack at each phase. A file that names its phase goes before the cine, since it may have been corrected."""
    named: dict[str, MaskFrame] = {}
    for phase in PHASES:
        if (role := f"{SHORT_AXIS}_{phase}") in source.files:
            volume = _read(source, role)
            table = _table(volume, named["ED"].table) if "ED" in named else convention(volume.data[..., 0])
            named[phase] = MaskFrame(role, volume, 0, table)
    needs_cine = all_phases or len(named) < 2 or any(view in source.files for view in LONG_VIEWS)
    if not (SHORT_AXIS in source.files and needs_cine):
        if "ED" not in named:
            raise CardioformError("There is no short-axis mask at ED, nor of the cine.")
        return named
    cine = _read(source, SHORT_AXIS)
    stacks, table = np.moveaxis(cine.data, 3, 0), _table(cine)
    given = given_frames(source.info)
    for phase, frame in named.items():
        if frame.raw.shape != stacks.shape[1:]:
            raise CardioformError(f"The short-axis masks of the cine and of {phase} are on different grids.")
        same = np.arange(256)
        same[frame.table > 0] = [np.argmax(table == label) for label in frame.table[frame.table > 0]]
        wanted = same.astype(np.uint8)[frame.raw]
        given[phase] = int(np.argmin([np.count_nonzero(stack != wanted) for stack in stacks]))
    frames = {}
    for phase, index in name_frames(_lv_sizes(cine, table), given, ed_first, all_phases).items():
        frame = named.get(phase) or MaskFrame(SHORT_AXIS, cine, index, table)
        frames[phase] = replace(frame, moment=index / len(stacks) if len(stacks) > 1 else None)
    return frames


def long_axis_frames(source: SubjectFiles, view: str, short: dict[str, MaskFrame]) -> dict[str, MaskFrame] | None:
    """The view at the stack's own frames where both are cines, else as its files name them.

    None if it shows no LV inside a wall, as a mask of the atria does not.
    """
    roles = {phase: role for phase in short if (role := f"{view}_{phase}") in source.files}
    moments = {phase: frame.moment for phase, frame in short.items() if frame.moment is not None}
    from_cine = view in source.files and (bool(moments) or len(roles) < len(short))
    volumes = {role: _read(source, role) for role in ([view] if from_cine else roles.values())}
    tables = {}
    for role, volume in volumes.items():
        if source.files[role].name.lower().startswith("seg4_"):
            tables[role] = _UKBB_TABLE
        elif not volume.data.any():
            return None
        elif len(np.unique(volume.data[volume.data > 0])) > 3:
            tables[role] = short["ED"].table
        else:
            try:
                tables[role] = _table(volume)
            except CardioformError:
                return None
    if not from_cine:
        return {phase: MaskFrame(role, volumes[role], 0, tables[role]) for phase, role in roles.items()}
    cine, count = volumes[view], volumes[view].data.shape[3]
    if not (sizes := _lv_sizes(cine, tables[view])).any():
        return None
    if moments and count > 1:
        indices = {phase: round(moment * count) % count for phase, moment in moments.items()}
    else:
        indices = name_frames(sizes, {}, False, False)
    return {phase: MaskFrame(view, cine, index, tables[view]) for phase, index in indices.items() if phase in short}


def _read(source: SubjectFiles, role: str) -> Volume:
    view, _, phase = role.partition("_")
    name = f"The {VIEWS[view]} mask" + (f" at {phase}" if phase else "")
    volume = read_volume(source.files[role], name)
    if phase and volume.data.shape[3] > 1:
        raise CardioformError(f"{name} has {volume.data.shape[3]} frames. Expected one.")
    blank = view != SHORT_AXIS and not volume.data.any()
    return replace(volume, data=volume.data.astype(np.uint8) if blank else whole_numbers(volume.data, name))


def _table(volume: Volume, otherwise: np.ndarray | None = None) -> np.ndarray:
    """The labels' meaning, from the fullest frame. A cavity that has all but closed may not show it."""
    stacks = np.moveaxis(volume.data, 3, 0)
    fullest = stacks[np.argmax([np.count_nonzero(stack) for stack in stacks])]
    if otherwise is None:
        return convention(fullest)
    with suppress(CardioformError):
        return convention(fullest)
    return otherwise


def _lv_sizes(cine: Volume, table: np.ndarray) -> np.ndarray:
    cavity = np.uint8(np.argmax(table == LV))
    return np.array([np.count_nonzero(stack == cavity) for stack in np.moveaxis(cine.data, 3, 0)])
