import shutil

import numpy as np
import pytest
import torch

from cardioform.formats.cohort import read_cohort
from cardioform.formats.model import write_model
from cardioform.nets.decoder import DecoderConfig
from cardioform.nets.encoder import EncoderConfig
from cardioform.shape.vae import PointVAE, VAEConfig
from cardioform.study.execution import Execution
from cardioform.study.planted import planted_cohort
from cardioform.study.shape_model import store_vae
from cardioform.synthetic.lesions import plant


@pytest.fixture(scope="session")
def linear_vae():
    """Six principal components of other synthetic hearts. Refinement finds the codes, so it needs no training."""
    torch.manual_seed(0)
    parts = {"encoder": EncoderConfig((8, 8), (8, 8), ()), "decoder": DecoderConfig(hidden=(), modes=6)}
    network = PointVAE(VAEConfig(latent=6, input_points=64, **parts))
    network.decoder.start_from(torch.from_numpy(np.stack([plant(1, index).shells for index in range(30)])).float())
    return network.eval()


@pytest.fixture(scope="session")
def planted(tmp_path_factory):
    return planted_cohort(tmp_path_factory.mktemp("planted"), 24, 1, 0.6, points=1500, execution=Execution(jobs=1))


@pytest.fixture(scope="session")
def shape_model(linear_vae, planted, tmp_path_factory):
    """It claims to have seen the first eight hearts."""
    folder = tmp_path_factory.mktemp("vae")
    write_model(store_vae(linear_vae, seen=tuple(planted.table["content_hash"][:8])), folder)
    return folder


@pytest.fixture(scope="session")
def described(planted, shape_model):
    from cardioform.study.evaluate import evaluate
    from cardioform.study.questions import EvaluationOptions

    return evaluate(planted, EvaluationOptions(target="lesion", model=shape_model, repeats=1), Execution(jobs=1))


@pytest.fixture
def cohort(planted, described, tmp_path):
    """A copy to write into, whose hearts are already measured and encoded."""
    return read_cohort(shutil.copytree(planted.folder, tmp_path / "cohort"))
