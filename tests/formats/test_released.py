"""Cohorts and models stored by a release open in every later one.

The folders in `released/` hold synthetic hearts. Never remake them: add a folder for each new format version.
"""

import json
import shutil
from pathlib import Path

import pandas as pd
import pytest
import torch

import cardioform as cf
from cardioform.formats.folders.model import read_model
from cardioform.models.loader import load_network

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


def outputs(folder):
    return json.loads((folder / "outputs.json").read_text())


@pytest.mark.parametrize(("kind", "options"), [("predictor", {}), ("survival", {"horizon_years": 3})])
@pytest.mark.parametrize("folder", RELEASED, ids=lambda folder: folder.name)
def test_a_stored_risk_model_still_gives_its_risk(folder, kind, options, tmp_path):
    cohort = shutil.copytree(folder / "cohort", tmp_path / "cohort")
    (risk,) = cf.predict(cohort, folder / kind, **options).table["probability"]
    assert risk == pytest.approx(outputs(folder)[kind], abs=2e-5 if kind == "predictor" else 1e-3)


@torch.no_grad()
@pytest.mark.parametrize("folder", RELEASED, ids=lambda folder: folder.name)
def test_stored_completion_and_segmentation_networks_still_give_their_outputs(folder):
    modes = load_network(read_model(folder / "completion", "completion"), "cpu")(
        torch.linspace(-40, 40, 144).reshape(1, 3, 16, 3)
    )
    assert modes.flatten().tolist() == pytest.approx(outputs(folder)["completion"], abs=1e-4)
    segmenter = load_network(read_model(folder / "segmenter", "segmenter"), "cpu")
    logits = segmenter(torch.linspace(0, 2, 768).reshape(1, 3, 16, 16))
    assert logits[0, :, 8, 8].tolist() == pytest.approx(outputs(folder)["segmenter"], abs=1e-4)
