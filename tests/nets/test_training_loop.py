from dataclasses import replace

import pytest
import torch
from torch import nn

from cardioform.nets.training import Hooks, Schedule, train

SCHEDULE = Schedule(steps=300, learning_rate=0.05, warmup_steps=5, validate_every=50)


def fit_line(schedule=SCHEDULE, hooks=None, validate=None):
    torch.manual_seed(0)
    model = nn.Sequential(nn.Dropout(0.001), nn.Linear(2, 1))

    def loss(x, step):
        return ((model(x)[:, 0] - (3 * x[:, 0] - x[:, 1] + 0.5)) ** 2).mean()

    def batches(rng):
        return torch.from_numpy(rng.normal(size=(16, 2))).float()

    trained = train(model, batches, loss, schedule, validate and (lambda: validate(model)), hooks)
    return torch.cat([parameter.detach().flatten() for parameter in model.parameters()]), trained


def test_it_finds_a_known_line():
    assert fit_line()[0].tolist() == pytest.approx([3, -1, 0.5], abs=0.03)


def test_a_resumed_training_ends_exactly_as_an_unbroken_one():
    saved = []
    unbroken, _ = fit_line(hooks=Hooks(checkpoint=saved.append))
    assert torch.equal(fit_line(hooks=Hooks(resume=saved[1]))[0], unbroken)


def test_it_stops_early_and_keeps_the_best_weights():
    scores, seen = iter([3, 1, 2, 2, 0]), []

    def validate(model):
        seen.append(model[1].bias.item())
        return next(scores)

    weights, trained = fit_line(replace(SCHEDULE, patience=2), validate=validate)
    assert (trained.steps, trained.validation, trained.finished) == (200, 1, True)
    assert weights[2].item() == seen[1]


def test_running_out_of_time_leaves_a_checkpoint():
    saved = []
    trained = fit_line(hooks=Hooks(checkpoint=saved.append, max_minutes=0))[1]
    assert (trained.steps, trained.finished, len(saved)) == (1, False, 1)
