"""The instants of a heartbeat, and which frames of a cine are end diastole and end systole."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from cardioform.anatomy.heart import PHASES
from cardioform.errors import CardioformError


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
    if not all_phases:
        return named
    names = {index: phase for phase, index in named.items()}
    return {names.get(index, f"frame{index + 1:03}"): index for index in labelled.tolist()}
