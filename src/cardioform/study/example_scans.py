"""Synthetic scans on disk, with outcomes that are known."""

from pathlib import Path

import numpy as np
import pandas as pd

from cardioform.formats.masks import write_masks
from cardioform.synthetic.ideal import ideal_shells
from cardioform.synthetic.lesions import thin_at_same_ef
from cardioform.synthetic.masks import rasterised
from cardioform.synthetic.population import Population
from cardioform.synthetic.scanner import Protocol, scan

_INFARCTED_SEGMENTS = (1, 7, 8, 12, 13)


def write_example_scans(folder: Path | str, count: int = 40, seed: int = 0) -> pd.DataFrame:
    """Write synthetic short-axis masks, a folder for each subject, and return the subjects' synthetic outcomes.

    Every second heart has an `infarct`: a thinned anterior wall, with the ejection fraction left as it was.
    """
    rng = np.random.default_rng(seed)
    population = Population(np.stack([ideal_shells(rng) for _ in range(count)]), valve_share=0)
    outcomes = pd.DataFrame(
        {"subject": [f"synthetic{n + 1:02}" for n in range(count)], "infarct": np.arange(count) % 2}
    )
    for subject, infarct in outcomes.itertuples(index=False):
        shells = population.draw(rng)
        for segment in _INFARCTED_SEGMENTS if infarct else ():
            shells = thin_at_same_ef(shells, segment, rng.uniform(0.2, 0.5))
        write_masks(rasterised(scan(shells, rng, Protocol(long_axis=(), shift_mm=1.5))), Path(folder) / subject)
    return outcomes
