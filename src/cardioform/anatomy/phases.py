"""The instants of a heartbeat, and which frames of a cine are end diastole and end systole."""

from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np

from cardioform.errors import CardioformError

PHASES = ("ED", "ES")


class Phase(str):
    """The name of one instant of a heartbeat, with what is known of it. It compares and prints as that name.

    Attributes:
        event: `ED` at end diastole, `ES` at end systole, else None.
        frame: Its frame in the cine, counting from 1, or None.
        time_ms: Its time since the cine's first frame, or None.
    """

    event: str | None
    frame: int | None
    time_ms: float | None

    def __new__(
        cls, name: str, frame: int | None = None, time_ms: float | None = None, event: str | None = None
    ) -> Self:
        phase = super().__new__(cls, name)
        phase.event, phase.frame, phase.time_ms = str(name) if name in PHASES else event, frame, time_ms
        return phase

    @classmethod
    def of(cls, name: str) -> "Phase":
        return name if isinstance(name, Phase) else cls(name)

    @property
    def names(self) -> tuple[str, ...]:
        """All that it answers to, such as `frame009` and `ES`."""
        return tuple(name for name in (str(self), self.event, self.frame and frame_name(self.frame)) if name)

    def called(self, name: str) -> "Phase":
        return Phase(name, self.frame, self.time_ms, self.event)


def frame_name(frame: int) -> str:
    return f"frame{frame:03}"


def key_phases(phases: Sequence[str]) -> tuple[str, ...]:
    """ED and ES, as far as they are among these phases, or else the first."""
    events = {Phase.of(phase).event for phase in phases}
    return tuple(name for name in PHASES if name in events) or tuple(phases[:1])


def by_frame(phases: Sequence[str]) -> tuple[Phase, ...]:
    """More phases than ED and ES go by their frames, which subjects share though their ES differs."""
    known = tuple(map(Phase.of, phases))
    if len(known) <= len(PHASES):
        return known
    return tuple(phase.called(frame_name(phase.frame)) if phase.frame else phase for phase in known)


def given_frames(info: Mapping[str, Any]) -> dict[str, int]:
    """The indices of the phases that an input names, as `ed_frame` and `es_frame`, counting from 1."""
    return {phase: int(info[key]) - 1 for phase in PHASES if (key := f"{phase.lower()}_frame") in info}


def name_frames(
    lv_sizes: Sequence[float] | np.ndarray, given: dict[str, int], ed_first: bool, all_phases: bool
) -> dict[str, int]:
    """The index of each phase to keep, given the LV's size in each frame, which is 0 where none is labelled.

    Unless `given` names them, ED is the largest LV (or the first) and ES the smallest. Others count from `frame001`.
    """
    sizes = np.asarray(lv_sizes, np.float64)
    labelled = np.flatnonzero(sizes > 0.02 * sizes.max())
    for phase, index in given.items():
        if index not in labelled:
            raise CardioformError(f"{phase} is given as frame {index + 1}, which has no LV labelled.")
    ed = given.get("ED", int(labelled[0] if ed_first else sizes.argmax()))
    named = {"ED": ed}
    if len(others := labelled[labelled != ed]):
        named["ES"] = given.get("ES", int(others[sizes[others].argmin()]))
    if all_phases:
        events = {index: name for name, index in named.items()}
        named = {events.get(index, frame_name(index + 1)): index for index in labelled.tolist()}
    return {Phase(name, index + 1 if len(sizes) > 1 else None): index for name, index in named.items()}
