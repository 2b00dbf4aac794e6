"""The cines in a DICOM study's files, classic or enhanced: one for each slice that was acquired."""

import re
import warnings
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from cardioform.anatomy.cine import BEAT_MS, Cine
from cardioform.errors import CardioformError
from cardioform.formats.scans.volumes import MAX_SIDE, MAX_VOXELS

_LPS_TO_RAS = np.diag([-1.0, -1.0, 1.0, 1.0])
_NOT_MAGNITUDE = {"P", "PHASE", "PHASE MAP", "R", "REAL", "I", "IMAGINARY", "VELOCITY MAP", "FLOW_ENCODED", "PERFUSION"}
_BALANCED_FROM_DEG = 25  # the least flip angle of a balanced cine
MIN_FRAMES = 8
_MAX_FRAMES_LOST = 2
"""In a row. Neighbours stand in for so many."""


@dataclass(frozen=True, eq=False)
class DicomFrame:
    file: Any
    """The pydicom dataset. Its pixels are decoded only if they belong to a cine."""
    index: int
    series: int
    """The SeriesNumber, which messages use since it identifies no one."""
    acquisition: tuple[str, ...]
    """Frames of one cine share this."""
    order: tuple[int, int, int]
    pose: np.ndarray
    """Pixel (column, row, 0, 1) to RAS millimetres."""
    time_ms: float | None
    expected: int
    """How many frames the header says that a cycle has, or 0."""
    protocol: str
    derived: bool

    def pixels(self) -> np.ndarray:
        """Shape (column, row)."""
        image = self.file.pixel_array.reshape(-1, self.file.Rows, self.file.Columns)[self.index].T
        return image.max() - image if self.file.PhotometricInterpretation == "MONOCHROME1" else image


def read_frames(path: Path) -> tuple[Any, list[DicomFrame]]:
    """The dataset, and its frames that could be part of a cine. A damaged file raises whatever pydicom does."""
    import pydicom

    file = pydicom.dcmread(path, defer_size="64 KB")
    if not file.StudyInstanceUID or ("MR Image" in file.SOPClassUID.name and "PixelData" not in file):
        raise ValueError("The file ends early.")
    if file.get("Modality", "MR") != "MR" or "PixelData" not in file or file.get("SamplesPerPixel", 1) != 1:
        return file, []
    if "JPEG 2000" in file.file_meta.TransferSyntaxUID.name:
        # GDCM aborts the whole process on a damaged JPEG 2000 stream.
        file.pixel_array_options(decoding_plugin="pillow")
    groups = file.get("PerFrameFunctionalGroupsSequence") or [[]]
    if max(file.Rows, file.Columns) > MAX_SIDE or file.Rows * file.Columns * len(groups) > MAX_VOXELS:
        return file, []
    shared = _items((file.get("SharedFunctionalGroupsSequence") or [[]])[0])
    frames = [_frame(file, index, [*_items(group), *shared, file]) for index, group in enumerate(groups)]
    return file, [frame for frame in frames if frame]


def _items(group: Any) -> list[Any]:
    """The first item of each public sequence in a functional group."""
    return [element.value[0] for element in group if element.VR == "SQ" and element.value and not element.is_private]


def _frame(file: Any, index: int, places: list[Any]) -> DicomFrame | None:
    def tag(*names: str, default: Any = None) -> Any:
        values = (place.get(name) for name in names for place in places)
        return next((value for value in values if value is not None and value != ""), default)

    geometry = [tag(name) for name in ("ImageOrientationPatient", "ImagePositionPatient", "PixelSpacing")]
    kind = list(np.atleast_1d(tag("FrameType", "ImageType", default="ORIGINAL")))
    sequence = re.findall("[A-Z]+", str(tag("ScanningSequence", default="")))
    inverted = "IR" in sequence or tag("InversionRecovery") == "YES"
    if any(value is None for value in geometry) or inverted or _NOT_MAGNITUDE & {*kind, tag("ComplexImageComponent")}:
        return None
    orientation, position, spacing = (np.array(value, float) for value in geometry)
    # PixelSpacing gives the distance between rows first; the orientation gives the direction along a row first.
    along, down = orientation[:3] * spacing[1], orientation[3:] * spacing[0]
    across = np.cross(orientation[:3], orientation[3:]) * abs(float(tag("SliceThickness", default=0)) or 8)
    pose = _LPS_TO_RAS @ np.vstack([np.column_stack([along, down, across, position]), [0, 0, 0, 1]])
    if not abs(np.linalg.det(pose)) > 1e-3:
        return None
    time = tag("NominalCardiacTriggerDelayTime", "TriggerTime")
    # Tagged and flow cines have low flip angles, and are often planned on the very slices of the stack.
    balanced = float(tag("FlipAngle", default=90)) >= _BALANCED_FROM_DEG
    return DicomFrame(
        file,
        index,
        series=int(tag("SeriesNumber", default=0)),
        acquisition=tuple(map(str, (tag("SeriesInstanceUID"), tag("EchoNumbers"), file.Rows, file.Columns, kind))),
        order=(int(tag("AcquisitionNumber", default=0)), int(tag("InstanceNumber", default=0)), index),
        pose=pose,
        time_ms=None if time is None else float(time),
        expected=int(tag("CardiacNumberOfImages", default=0)),
        protocol="balanced" if balanced else "spoiled",
        derived=kind[0] == "DERIVED",
    )


def read_cines(paths: Iterable[Path]) -> tuple[list[Cine], dict[str, str], list[str]]:
    """The cines in order of acquisition, a warning for each that is incomplete, and warnings about the study."""
    with quiet():
        frames, total, damaged = _read_all(paths)
        runs = [run for plane in _planes(frames) for run in _repeats(plane) if _spans_a_cycle(run)]
        # A scanner's own analysis saves copies of the slices, with its contours burnt in.
        originals = [run[0] for run in runs if not run[0].derived]
        runs = [run for run in runs if not (run[0].derived and any(_coplanar(run[0], other) for other in originals))]
        runs.sort(key=lambda run: (run[0].series, min(frame.order for frame in run)))
        cines, incomplete, warnings = [], {}, []
        for name, run in zip(_names(runs), runs, strict=True):
            whole = [(frame, image) for frame in run if (image := _decode(frame)) is not None]
            damaged |= {id(frame.file) for frame in run} - {id(frame.file) for frame, _ in whole}
            fractions, count, beat_ms = _fractions(run)
            fractions = fractions[[run.index(frame) for frame, _ in whole]]
            if not whole or np.diff(fractions, append=fractions[0] + 1).max() * count > _MAX_FRAMES_LOST + 1.5:
                warnings.append(f"Series {name} was left out: only {len(whole)} of its {count} frames can be read.")
                continue
            if len(whole) < count:
                incomplete[name] = (
                    f"Series {name} lacks {count - len(whole)} of its {count} frames; the nearest stood in."
                )
            images = np.stack([image for _, image in whole])[:, None]
            cines.append(Cine(images, run[0].pose[None], fractions, (name,), run[0].protocol, beat_ms=beat_ms))
    if damaged:
        warnings.insert(0, f"{len(damaged)} of the {total} DICOM files are corrupt or cut short. Copy them again.")
    if not cines:
        raise CardioformError(
            f"The study has no cine: none of its {total} DICOM files belong to a magnitude MR series with "
            f"{MIN_FRAMES} or more frames across a heartbeat. {' '.join(warnings)}".strip()
        )
    return cines, incomplete, warnings


def _read_all(paths: Iterable[Path]) -> tuple[list[DicomFrame], int, set[object]]:
    """Frames, without those of files that were copied twice; the number of files; and the damaged ones."""
    files: dict[object, list[DicomFrame]] = {}
    patients, total = set(), 0
    damaged: set[object] = set()
    for path in paths:
        total += 1
        try:
            file, frames = read_frames(path)
            patients.add(str(file.get("PatientID")))
            # Some anonymisers give every file one SOPInstanceUID, so that alone does not make a copy.
            place = [(frame.acquisition, frame.time_ms, frame.order, frame.pose.tobytes()) for frame in frames[:1]]
            files[file.get("SOPInstanceUID"), *place] = frames
        except Exception:  # A damaged file can raise nearly anything.
            damaged.add(path)
    if len(patients) > 1:
        raise CardioformError(
            f"{len(patients)} patients share one StudyInstanceUID, so their images cannot be told apart. "
            "Export them again with a UID for each study."
        )
    return [frame for frames in files.values() for frame in frames], total, damaged


def _planes(frames: list[DicomFrame]) -> Iterator[list[DicomFrame]]:
    """Frames of one series that lie in one place."""
    series: dict[tuple[str, ...], list[list[DicomFrame]]] = defaultdict(list)
    for frame in sorted(frames, key=lambda frame: frame.order):
        planes = series[frame.acquisition]
        same = (plane for plane in reversed(planes) if np.abs(plane[0].pose - frame.pose).max() < 0.05)
        if plane := next(same, None):
            plane.append(frame)
        else:
            planes.append([frame])
    return (plane for planes in series.values() for plane in planes)


def _coplanar(first: DicomFrame, second: DicomFrame) -> bool:
    """Whether the second's axes and origin lie within a tenth of a slice of the first's plane."""
    across = np.linalg.solve(first.pose, second.pose)[2]
    return bool(np.abs(across[[0, 1, 3]] * [100, 100, 1]).max() < 0.1)


def _repeats(plane: list[DicomFrame]) -> list[list[DicomFrame]]:
    """Each pass through the cycle, in order of time. One series may hold a slice twice."""
    if any(frame.time_ms is None for frame in plane):
        return [plane]
    times = np.array([frame.time_ms for frame in plane])
    restarts = np.flatnonzero(np.diff(times) < 0) + 1
    repeated = (times - times.min() < np.ptp(times) / len(times) / 2).sum() > 1
    passes = np.split(np.arange(len(plane)), restarts if repeated else [])
    return [[plane[index] for index in indices[times[indices].argsort()]] for indices in passes]


def _spans_a_cycle(run: list[DicomFrame]) -> bool:
    """Maps and perfusion also repeat one slice, but at one trigger time, or over many beats."""
    count = max(len(run), run[0].expected)
    if count < MIN_FRAMES or len(run) < 2:
        return False
    if any(frame.time_ms is None for frame in run):
        return len(run) == run[0].expected
    times = np.array([frame.time_ms for frame in run])
    step = np.median(np.diff(times))
    return bool(step * count > max(BEAT_MS[0], np.ptp(times) / 2) and np.ptp(times) < BEAT_MS[1])


def _fractions(run: list[DicomFrame]) -> tuple[np.ndarray, int, float | None]:
    """Each frame's place in this slice's own heartbeat, how many frames that beat should have, and its ms."""
    if any(frame.time_ms is None for frame in run):
        return np.arange(len(run)) / len(run), len(run), None
    times = np.array([frame.time_ms for frame in run])
    gaps = np.diff(times)
    step = np.ptp(times) / np.rint(gaps / np.median(gaps)).sum()
    lost_first = 0 if len(run) >= run[0].expected else np.floor(times[0] / step + 0.25)
    times += lost_first * step - times[0]
    count = round(times[-1] / step) + 1
    count = run[0].expected if count < run[0].expected < BEAT_MS[1] / step else count
    return times / (step * count), count, float(step * count)


def _decode(frame: DicomFrame) -> np.ndarray | None:
    try:
        return frame.pixels()
    except Exception:  # Each decoder has errors of its own.
        return None


def _names(runs: list[list[DicomFrame]]) -> Iterator[str]:
    """The series' number, followed by `p` and a count where the series holds several slices."""
    sizes = Counter(run[0].series for run in runs)
    seen: Counter[int] = Counter()
    for series in (run[0].series for run in runs):
        seen[series] += 1
        yield f"{series}p{seen[series]}" if sizes[series] > 1 else str(series)


@contextmanager
def quiet() -> Iterator[None]:
    """Silence pydicom's remarks on malformed tags, which quote their values."""
    with warnings.catch_warnings(action="ignore"):
        yield
