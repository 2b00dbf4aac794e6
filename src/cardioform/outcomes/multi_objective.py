"""Training the multi-objective autoencoder: reconstruction + beta KL + gamma cross-entropy."""

from collections.abc import Sequence
from copy import deepcopy
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor, nn

from cardioform.anatomy.heart import PHASES, SURFACES
from cardioform.errors import check_choice
from cardioform.nets.decoder import ShellDecoder
from cardioform.nets.device import best_device, has_bfloat16
from cardioform.nets.shell_distance import shell_distance
from cardioform.nets.training import Hooks, Schedule, Trained
from cardioform.outcomes.branches import BranchConfig, Branches
from cardioform.outcomes.folds import INNER_SHARE, PAPER_INNER_SHARE
from cardioform.outcomes.hearts import Hearts
from cardioform.outcomes.supervised import (
    BATCH,
    cloud_source,
    cross_entropy,
    in_chunks,
    inner_split,
    supervise,
)
from cardioform.outcomes.truth import Learner, Scorer, Truth
from cardioform.shape.codes import code_names
from cardioform.shape.vae import PointVAE, VAEConfig, draw, kl

_STAIRS = 5


@dataclass(frozen=True)
class Recipe:
    """Each pair is a weight's first and last value, between which it climbs in steps over half the training."""

    steps: int | None = None
    """By default it grows with the cohort."""
    learning_rate: float = 1e-3
    frozen: bool = True
    """The shape model keeps its weights, and a correction to its code is learnt."""
    wall: bool = True
    joint: bool = True
    """Whether the outcome shapes the code."""
    dropout: float = 0.2
    reconstructed: int = 1
    """How many hearts of each batch are reconstructed. Any number gives the same loss on average."""
    alpha: tuple[float, float] = (0.01, 2.0)
    beta: tuple[float, float] = (0.001, 0.01)
    gamma: tuple[float, float] = (1.0, 5.0)
    inner_share: float = INNER_SHARE

    def schedule(self, subjects: int, seed: int) -> Schedule:
        steps = self.steps or int(np.clip(2 * subjects, 200, 4000))
        return Schedule(
            steps,
            self.learning_rate,
            warmup_steps=20,
            validate_every=max(1, min(steps // 10, 1000)),
            patience=10 if steps > 10_000 else 4,
            seed=seed,
        )


PRESETS = {
    "default": Recipe(),
    "full": Recipe(steps=1000, learning_rate=3e-4, frozen=False, wall=False, reconstructed=2),
    "paper": Recipe(
        steps=80_000, learning_rate=1e-4, frozen=False, wall=False, reconstructed=BATCH, inner_share=PAPER_INNER_SHARE
    ),
}


def recipe_of(preset: str) -> Recipe:
    check_choice("the preset", preset, PRESETS)
    return PRESETS[preset]


def untrained_vae(hearts: Hearts, seed: int) -> PointVAE:
    """The papers' architecture, with random weights."""
    torch.manual_seed(seed)
    return PointVAE(VAEConfig(phases=hearts.phases, surfaces=hearts.surfaces)).to(best_device(hearts.device))


def fit(
    vae: PointVAE,
    features: pd.DataFrame,
    truth: Truth,
    hearts: Hearts,
    recipe: Recipe,
    seed: int,
    covariates: Sequence[str] = (),
    hooks: Hooks | None = None,
) -> tuple[PointVAE, Branches, Trained]:
    """Train from `vae`, which is left as it is. If it is frozen, `features` hold its codes."""
    torch.manual_seed(seed)
    shape, device, subjects = vae.config, vae.encoder.labels.device, features.index.to_numpy()
    whole = (shape.phases, shape.surfaces) == (hearts.phases, hearts.surfaces)
    wall = recipe.wall and recipe.joint and whole and (shape.phases, shape.surfaces) == (PHASES, SURFACES)
    config = BranchConfig(shape.latent, recipe.frozen and recipe.joint, wall, recipe.dropout, tuple(covariates))
    branches, held = Branches(config).to(device), inner_split(truth, recipe.inner_share, seed)
    inputs = torch.from_numpy(config.inputs(features)).to(device)
    branches.start_from(inputs[~held], truth[~held])
    clouds = cloud_source(hearts, shape.phases, shape.surfaces, shape.input_points)
    schedule = recipe.schedule(len(truth), seed)
    if recipe.frozen:
        vae, codes = vae.requires_grad_(False), torch.tensor(features[code_names(shape.latent)].to_numpy(np.float32))
    else:
        vae = deepcopy(vae)
        for name, parameter in vae.named_parameters():
            parameter.requires_grad_(name != "decoder.modes")

    def posterior(rows: np.ndarray) -> tuple[Tensor, Tensor]:
        if recipe.frozen:
            return branches.code(codes[rows].to(device), inputs[rows]), branches.log_variance.expand(len(rows), -1)
        with torch.autocast(device.type, torch.bfloat16, has_bfloat16(device)):
            return vae.posterior(clouds(subjects[rows], branches.training).to(device))

    def reconstruction(code: Tensor, names: np.ndarray, alpha: float) -> Tensor:
        if not (recipe.frozen and whole and isinstance(vae.decoder, ShellDecoder)):
            with torch.autocast(device.type, torch.bfloat16, has_bfloat16(device)):
                return vae.reconstruction_loss(code, clouds(names, True).to(device), alpha)
        targets = np.stack([hearts.shells(name) for name in names])
        return (1 + alpha) * shell_distance(vae.decoder.shells(code), targets).sum(dim=1).mean()

    def loss(rows: np.ndarray, step: int) -> Tensor:
        stair = min(2 * _STAIRS * step // schedule.steps, _STAIRS) / _STAIRS
        alpha, beta, gamma = (a + stair * (b - a) for a, b in (recipe.alpha, recipe.beta, recipe.gamma))
        mean, log_variance = posterior(rows)
        code = draw(mean, log_variance)
        logits = branches(code if recipe.joint else code.detach(), inputs[rows])
        total = beta * kl(mean, log_variance) + gamma * cross_entropy(logits, truth.event[rows])
        if count := recipe.reconstructed * (recipe.joint or not recipe.frozen):
            total = total + reconstruction(code[:count], subjects[rows[:count]], alpha)
        return total

    network = branches if recipe.frozen else nn.ModuleList([vae, branches])
    result = supervise(network, lambda r: branches(posterior(r)[0], inputs[r]), loss, truth, held, schedule, hooks)
    branches.calibration.copy_(torch.tensor([result.slope, result.shift]))
    if wall:  # The inner split has done its work, so the starting regression can now learn from those subjects too.
        branches.add_regression(inputs[~held], truth[~held], -1)
        branches.add_regression(inputs, truth, 1)
    return vae, branches, result.trained


def multi_objective_learner(hearts: Hearts, covariates: Sequence[str], preset: str, changes: dict[str, Any]) -> Learner:
    recipe = replace(recipe_of(preset), **changes)

    def learn(features: pd.DataFrame, truth: Truth, seed: int) -> Scorer:
        start = untrained_vae(hearts, seed) if preset == "paper" else hearts.vae()
        vae, branches, _ = fit(start, features, truth, hearts, recipe, seed, covariates)
        if recipe.frozen:
            return branches.score
        clouds = cloud_source(hearts, vae.config.phases, vae.config.surfaces, vae.config.input_points)

        def score(rows: pd.DataFrame) -> np.ndarray:
            codes = in_chunks(
                lambda names: vae.posterior(clouds(names, False).to(branches.centre))[0], rows.index.to_numpy()
            )
            return branches.score(rows.assign(**dict(zip(code_names(vae.config.latent), codes.T, strict=True))))

        return score

    return learn
