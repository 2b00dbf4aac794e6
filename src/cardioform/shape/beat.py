"""A heartbeat at fixed phases, which subjects share whatever their frames and heart rates."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from cardioform.anatomy.phases import PHASES, Phase
from cardioform.errors import CardioformError

if TYPE_CHECKING:
    from cardioform.anatomy.shell import Shells

FEWEST_PHASES, MOST_PHASES = 3, 50
_BETWEEN = re.compile(r"(systole|diastole)(\d+)of([1-9]\d*)")
"""`systole1of3` is a third of the time from ED to ES, and `diastole1of3` a third of that from ES to the next ED."""
_WIDEST_GAP = 0.25
"""The most of a beat that may lie between two frames for a surface to be blended from them."""


def beat_phases(count: int) -> tuple[str, ...]:
    """ED, ES and the rest of `count` phases, at equal steps of time through systole and through diastole."""
    if not FEWEST_PHASES <= count <= MOST_PHASES:
        raise CardioformError(f"Expected a beat of {FEWEST_PHASES} to {MOST_PHASES} phases, got {count}.")
    halves = ("ED", "systole", count // 2), ("ES", "diastole", count - count // 2)
    return tuple(f"{half}{n}of{steps}" if n else event for event, half, steps in halves for n in range(steps))


def asked_phases(phases: Sequence[str], beat: int | None) -> tuple[str, ...]:
    """Those of `--phases` or of `--beat`."""
    if phases and beat is not None:
        raise CardioformError("Give either --phases or --beat.")
    return tuple(phases) if beat is None else beat_phases(beat)


def needs_beat(phases: Sequence[str]) -> bool:
    return any(map(_BETWEEN.fullmatch, phases))


def resample_beat(beat: "Shells | None", phases: Sequence[str], surfaces: Sequence[str]) -> "Shells":
    """These surfaces at some `beat_phases`, each blended in time from the nearest frames that have it."""
    if beat is None:
        raise CardioformError(
            "The shape model reads a whole beat, and this heart has none. Reconstruct it from a cine with every frame."
        )
    times = _times(beat)
    es = times[beat.phases.index(beat.phase("ES"))]
    vertices = np.empty((len(phases), len(surfaces), *beat.vertices.shape[2:]), np.float32)
    for column, surface in enumerate(surfaces):
        own = beat.vertices[:, beat.position("ED", surface)[1]]
        frames = sorted(np.flatnonzero(~np.isnan(own[:, 0, 0, 0])), key=times.__getitem__)
        known = np.append(times[frames], 1)  # ED comes round again
        for row, phase in enumerate(phases):
            if phase in PHASES:
                vertices[row, column] = beat[phase, surface]
                continue
            time = _time_of(phase, es)
            after = int(np.searchsorted(known, time))
            gap = known[after] - known[after - 1]
            share = (time - known[after - 1]) / gap
            if gap > _WIDEST_GAP + 1e-6 and 1e-6 < share < 1 - 1e-6:
                raise CardioformError(
                    f"Expected {surface} at least every {_WIDEST_GAP:.0%} of the beat, got a gap of {gap:.0%} "
                    f"after {beat.phases[frames[after - 1]]}."
                )
            vertices[row, column] = (1 - share) * own[frames[after - 1]] + share * own[frames[after % len(frames)]]
    return replace(beat, vertices=vertices, phases=tuple(map(str, phases)), surfaces=tuple(surfaces))


def _times(beat: "Shells") -> np.ndarray:
    """Each frame's time since ED, as a share of the beat, which lasts one step beyond its last frame."""
    phases = list(map(Phase.of, beat.phases))
    times = np.array([phase.time_ms for phase in phases], float)
    if not (np.isfinite(times).all() and (np.diff(times) > 0).all()):
        times = np.array([phase.frame or number for number, phase in enumerate(phases, 1)], float)
    if len(times) < FEWEST_PHASES:
        raise CardioformError(f"Expected a whole beat, got only {', '.join(phases)}.")
    period = np.ptp(times) + np.median(np.diff(times))
    return (times - times[phases.index(beat.phase("ED"))]) / period % 1


def _time_of(phase: str, es: float) -> float:
    match = _BETWEEN.fullmatch(phase)
    if not (match and 0 < (share := int(match[2]) / int(match[3])) < 1):
        raise CardioformError(f"Expected a phase of a beat, such as ED, ES or systole1of3, got {phase}.")
    return share * es if match[1] == "systole" else es + share * (1 - es)
