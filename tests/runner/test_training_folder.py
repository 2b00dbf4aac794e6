import numpy as np
import pytest

from cardioform.formats.folders.model import StoredModel, read_model
from cardioform.runner.execution import Execution
from cardioform.study.train.common import train_into


def train(out, weight, ending=True):
    def fit(hooks):
        if isinstance(ending, BaseException):
            import torch

            hooks.checkpoint({"step": torch.tensor(7)})
            raise ending
        return StoredModel("vae", {}, {"w": np.array([weight])}, {"resumed": bool(hooks.resume)}), ending

    return train_into(out, "vae", {"weight": weight}, fit, Execution(overwrite=True))


@pytest.mark.parametrize("ending", [ValueError(), KeyboardInterrupt(), False], ids=["failed", "killed", "out of time"])
def test_a_model_is_replaced_only_by_a_finished_one(tmp_path, ending):
    train(tmp_path, 1.0)
    if ending:
        with pytest.raises(type(ending)):
            train(tmp_path, 2.0, ending)
    else:
        train(tmp_path, 2.0, ending)
        assert read_model(tmp_path / "unfinished", "vae").weights["w"] == [2.0]
    assert read_model(tmp_path, "vae").weights["w"] == [1.0]
    assert train(tmp_path, 2.0).training["resumed"] == bool(ending)
    assert read_model(tmp_path, "vae").weights["w"] == [2.0]
    assert sorted(path.name for path in tmp_path.glob("[!.]*")) == ["model.json", "weights.safetensors"]
