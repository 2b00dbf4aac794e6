"""Cohorts and models stored by a release open in every later one.

The folders in `released/` hold synthetic hearts. Never remake them: add a folder for each new format version.
"""

from pathlib import Path

import pandas as pd
import pytest

import cardioform as cf

RELEASED = sorted((Path(__file__).parent / "released").iterdir())


@pytest.mark.parametrize("folder", RELEASED, ids=lambda folder: folder.name)
def test_a_stored_cohort_opens_whole(folder):
    cohort = cf.read_cohort(folder / "cohort")
    (row,) = cohort.usable.itertuples()
    assert cf.measure(cohort.heart(row.subject))["lv_edv_ml"] == pytest.approx(row.lv_edv_ml, rel=0.03)


@pytest.mark.parametrize("folder", RELEASED, ids=lambda folder: folder.name)
def test_a_stored_shape_model_still_gives_its_codes(folder):
    (stored,) = pd.read_csv(folder / "latents.csv").itertuples()
    code = cf.encode(cf.load_vae(folder / "vae"), cf.read_cohort(folder / "cohort").heart(stored.subject), refine=False)
    assert code == pytest.approx([stored.z01, stored.z02], abs=0.01)
