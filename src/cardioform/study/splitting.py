"""Which subjects a network that learns without outcomes is validated on."""

from collections.abc import Sequence
from fnmatch import fnmatchcase

import numpy as np

from cardioform.errors import CardioformError
from cardioform.formats.subjects import participant


def validating(subjects: Sequence[str], pattern: str | None) -> np.ndarray:
    """A mask of the subjects that match `pattern`, or else of every tenth participant with all their scans."""
    tenth = set(list(dict.fromkeys(map(participant, subjects)))[::10])
    held = np.array([fnmatchcase(name, pattern) if pattern else participant(name) in tenth for name in subjects])
    if held.all() or not held.any():
        raise CardioformError(f"{held.sum()} of {len(held)} subjects would validate. Change --validate.")
    return held
