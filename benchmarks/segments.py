"""Which AHA segments share a border."""

import numpy as np

from cardioform.anatomy.aha import LEVELS, SEGMENT_NAMES, segment_at


def _neighbours() -> dict[int, frozenset[int]]:
    chart = segment_at(*np.meshgrid(LEVELS - 0.01, np.arange(7.5, 370, 15)))
    pairs = {
        *zip(chart[1:].flat, chart[:-1].flat, strict=True),
        *zip(chart[:, 1:].flat, chart[:, :-1].flat, strict=True),
    }
    return {s: frozenset(int(a + b - s) for a, b in pairs if s in (a, b) and a != b) for s in SEGMENT_NAMES}


NEIGHBOURS = _neighbours()
