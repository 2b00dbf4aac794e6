"""The cines in a DICOM study, one for each slice that was acquired."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

from cardioform.anatomy.cine import Cine
from cardioform.errors import CardioformError
from cardioform.formats.dicom import quiet
from cardioform.formats.dicom_frames import Frame, read_frames

MIN_FRAMES = 8
_CYCLE_MS = (250, 2500)
_MAX_FRAMES_LOST = 2
"""In a row. Neighbours stand in for so many."""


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
            fractions, count = _fractions(run)
            fractions = fractions[[run.index(frame) for frame, _ in whole]]
            if not whole or np.diff(fractions, append=fractions[0] + 1).max() * count > _MAX_FRAMES_LOST + 1.5:
                warnings.append(f"Series {name} was left out: only {len(whole)} of its {count} frames can be read.")
                continue
            if len(whole) < count:
                incomplete[name] = (
                    f"Series {name} lacks {count - len(whole)} of its {count} frames; the nearest stood in."
                )
            images = np.stack([image for _, image in whole])[:, None]
            cines.append(Cine(images, run[0].pose[None], fractions, (name,), run[0].protocol))
    if damaged:
        warnings.insert(0, f"{len(damaged)} of the {total} DICOM files are corrupt or cut short. Copy them again.")
    if not cines:
        raise CardioformError(
            f"The study has no cine: none of its {total} DICOM files belong to a magnitude MR series with "
            f"{MIN_FRAMES} or more frames across a heartbeat. {' '.join(warnings)}".strip()
        )
    return cines, incomplete, warnings


def _read_all(paths: Iterable[Path]) -> tuple[list[Frame], int, set[object]]:
    """Frames, without those of files that were copied twice; the number of files; and the damaged ones."""
    files: dict[object, list[Frame]] = {}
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


def _planes(frames: list[Frame]) -> Iterator[list[Frame]]:
    """Frames of one series that lie in one place."""
    series: dict[tuple[str, ...], list[list[Frame]]] = defaultdict(list)
    for frame in sorted(frames, key=lambda frame: frame.order):
        planes = series[frame.acquisition]
        same = (plane for plane in reversed(planes) if np.abs(plane[0].pose - frame.pose).max() < 0.05)
        if plane := next(same, None):
            plane.append(frame)
        else:
            planes.append([frame])
    return (plane for planes in series.values() for plane in planes)


def _coplanar(first: Frame, second: Frame) -> bool:
    """Whether the second's axes and origin lie within a tenth of a slice of the first's plane."""
    across = np.linalg.solve(first.pose, second.pose)[2]
    return bool(np.abs(across[[0, 1, 3]] * [100, 100, 1]).max() < 0.1)


def _repeats(plane: list[Frame]) -> list[list[Frame]]:
    """Each pass through the cycle, in order of time. One series may hold a slice twice."""
    if any(frame.time_ms is None for frame in plane):
        return [plane]
    times = np.array([frame.time_ms for frame in plane])
    restarts = np.flatnonzero(np.diff(times) < 0) + 1
    repeated = (times - times.min() < np.ptp(times) / len(times) / 2).sum() > 1
    passes = np.split(np.arange(len(plane)), restarts if repeated else [])
    return [[plane[index] for index in indices[times[indices].argsort()]] for indices in passes]


def _spans_a_cycle(run: list[Frame]) -> bool:
    """Maps and perfusion also repeat one slice, but at one trigger time, or over many beats."""
    count = max(len(run), run[0].expected)
    if count < MIN_FRAMES or len(run) < 2:
        return False
    if any(frame.time_ms is None for frame in run):
        return len(run) == run[0].expected
    times = np.array([frame.time_ms for frame in run])
    step = np.median(np.diff(times))
    return bool(step * count > max(_CYCLE_MS[0], np.ptp(times) / 2) and np.ptp(times) < _CYCLE_MS[1])


def _fractions(run: list[Frame]) -> tuple[np.ndarray, int]:
    """Each frame's place in this slice's own heartbeat, and how many frames that beat should have."""
    if any(frame.time_ms is None for frame in run):
        return np.arange(len(run)) / len(run), len(run)
    times = np.array([frame.time_ms for frame in run])
    gaps = np.diff(times)
    step = np.ptp(times) / np.rint(gaps / np.median(gaps)).sum()
    lost_first = 0 if len(run) >= run[0].expected else np.floor(times[0] / step + 0.25)
    times += lost_first * step - times[0]
    count = round(times[-1] / step) + 1
    count = run[0].expected if count < run[0].expected < _CYCLE_MS[1] / step else count
    return times / (step * count), count


def _decode(frame: Frame) -> np.ndarray | None:
    try:
        return frame.pixels()
    except Exception:  # Each decoder has errors of its own.
        return None


def _names(runs: list[list[Frame]]) -> Iterator[str]:
    """The series' number, followed by `p` and a count where the series holds several slices."""
    sizes = Counter(run[0].series for run in runs)
    seen: Counter[int] = Counter()
    for series in (run[0].series for run in runs):
        seen[series] += 1
        yield f"{series}p{seen[series]}" if sizes[series] > 1 else str(series)
