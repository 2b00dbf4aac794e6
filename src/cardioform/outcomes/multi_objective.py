"""The multi-objective autoencoder: what it adds to a Point VAE, and its loss.

Reference: "Multi-objective point cloud autoencoders for explainable myocardial infarction prediction", sections 2.2
and 2.3, whose equations are numbered here. The `full` and `paper` presets are that model. The default keeps the Point
VAE frozen, and learns a correction to its code that also reads the measures and the wall's thickness.
"""

from collections.abc import Sequence
from copy import deepcopy
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor, nn

from cardioform.anatomy.aha import SEGMENT_NAMES
from cardioform.anatomy.heart import SURFACES
from cardioform.anatomy.measures import MEASURES
from cardioform.anatomy.phases import PHASES
from cardioform.errors import CardioformError, check_choice
from cardioform.nets.device import best_device, has_bfloat16
from cardioform.nets.shell_decoder import ShellDecoder
from cardioform.nets.shell_distance import shell_distance
from cardioform.nets.training import Hooks, Schedule, Trained
from cardioform.nets.weights import mlp
from cardioform.outcomes.features import Hearts, log_thickness, wall_summary
from cardioform.outcomes.stats.folds import INNER_SHARE, PAPER_INNER_SHARE
from cardioform.outcomes.stats.labels import Labels, Learner, Scorer
from cardioform.outcomes.stats.regression import logistic
from cardioform.outcomes.supervised import BATCH, cloud_source, cross_entropy, in_chunks, inner_split, supervise
from cardioform.shape.codes import code_names
from cardioform.shape.point_vae import ALPHA, PointVAE, VAEConfig, annealed, draw, kl

_SEGMENTS, _EACH, _SUMMARIES = len(SEGMENT_NAMES), 3, 12
"""The wall is read as each segment's thickness at ED, at ES and between, and as the columns of `wall_summary`."""
_LOGITS_PER_UNIT = 4.0
"""Keeps the starting logit, which is carried in the code, near the spread of the code's prior."""
_ABSOLUTE_MEAN, _ABSOLUTE_SD = 0.8, 0.6
"""Of a standard normal value's distance from 0."""
_WIDTH = 32


@dataclass(frozen=True)
class BranchConfig:
    latent: int = 16
    adapt: bool = True
    """Learn a correction to a frozen encoder's code."""
    wall: bool = True
    """The correction also reads volumes and the wall thickness of each segment."""
    dropout: float = 0.2
    covariates: tuple[str, ...] = ()
    measures: tuple[str, ...] = (
        "lv_edv_ml",
        "lv_esv_ml",
        "lv_ef_pct",
        "rv_edv_ml",
        "rv_esv_ml",
        "rv_ef_pct",
        "lv_mass_g",
    )
    """Those that `wall` reads. The default is what models stored up to 0.2.0 read, as they name none."""

    @property
    def overall(self) -> int:
        """How many values describe the whole heart: each measure, its departure, and the wall's summaries."""
        return 2 * len(self.measures) + _SUMMARIES

    def inputs(self, features: pd.DataFrame) -> np.ndarray:
        """A row for each subject: the covariates, then what is measured of the wall."""
        parts = [features[list(self.covariates)].to_numpy(float)]
        if self.wall:
            if missing := [name for name in self.measures if name not in features]:
                raise CardioformError(f"The model reads {missing[0]}, which this cohort lacks. Reconstruct it again.")
            thickness = log_thickness(features)
            ed, es = (thickness - np.median(thickness, axis=2, keepdims=True)).swapaxes(0, 1)
            parts += [features[list(self.measures)].to_numpy(float), wall_summary(features).to_numpy()]
            parts.append(np.stack([ed, es, es - ed], axis=-1).reshape(len(features), -1))
        return np.hstack(parts).astype(np.float32)


class _Residual(nn.Module):
    """A linear layer plus an MLP, which both start at zero."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.linear, self.curved = nn.Linear(inputs, outputs), mlp([inputs, _WIDTH, outputs], nn.SiLU)
        for parameter in (*self.linear.parameters(), *self.curved[-1].parameters()):
            nn.init.zeros_(parameter)

    def forward(self, x: Tensor) -> Tensor:
        return self.linear(x) + self.curved(x)


class Branches(nn.Module):
    """One small network reads every segment, and is pooled over them, so that a lesion is learnt wherever it lies."""

    centre: Tensor
    spread: Tensor
    calibration: Tensor

    def __init__(self, config: BranchConfig) -> None:
        super().__init__()
        self.config = config
        count, into_code = len(config.covariates), config.latent
        if config.wall:
            count += len(config.measures) + _SUMMARIES + _SEGMENTS * _EACH
            into_code += config.overall + 2 * _WIDTH
        self.register_buffer("centre", torch.zeros(count))
        self.register_buffer("spread", torch.ones(count))
        self.register_buffer("calibration", torch.tensor([1.0, 0.0]))
        self.segment = mlp([_EACH, _WIDTH, _WIDTH], nn.SiLU)
        self.correction = _Residual(into_code, config.latent)
        self.log_variance = nn.Parameter(torch.full((config.latent,), -4.0))
        self.dropout = nn.Dropout(config.dropout)
        self.prediction = _Residual(config.latent + len(config.covariates), 1)

    @torch.no_grad()
    def start_from(self, inputs: Tensor, labels: Labels) -> None:
        """Standardise to these subjects, and start as a logistic regression on their overall measures.

        Its logit takes the place of the code's last component, which moves the surfaces least. Without this start,
        a small cohort is learnt by heart from the code before the wall is read.
        """
        self.centre.copy_(inputs.mean(dim=0))
        self.spread.copy_(torch.from_numpy(inputs.cpu().numpy().std(axis=0)) + 1e-6)
        if self.config.wall:
            self.correction.linear.weight[-1, self.config.latent - 1] = -1
            self.prediction.linear.weight[0, self.config.latent - 1] = _LOGITS_PER_UNIT
            self.add_regression(inputs, labels, 1)

    @torch.no_grad()
    def add_regression(self, inputs: Tensor, labels: Labels, sign: int) -> None:
        """Add the regression fitted to these subjects to the linear paths, or take it away."""
        x = torch.cat(self._parts(inputs)[:2], dim=1).cpu().numpy().astype(float)
        weights = torch.from_numpy(sign * np.append(*logistic(x, labels, ridge=1))).to(inputs)
        latent, known, into = self.config.latent, len(self.config.covariates), self.correction.linear
        into.weight[-1, latent : latent + self.config.overall] += weights[known:-1] / _LOGITS_PER_UNIT
        into.bias[-1] += weights[-1] / _LOGITS_PER_UNIT
        self.prediction.linear.weight[0, latent:] += weights[:known]

    def code(self, codes: Tensor, inputs: Tensor) -> Tensor:
        """The task's code (batch, latent), from the encoder's."""
        if not self.config.adapt:
            return codes
        parts = [codes]
        if self.config.wall:
            _, overall, segments = self._parts(inputs)
            each = self.segment(segments.unflatten(1, (_SEGMENTS, _EACH)))  # (batch, segment, width)
            parts += [overall, each.amax(dim=1), each.mean(dim=1)]
        return codes + self.correction(torch.cat(parts, dim=1))

    def forward(self, codes: Tensor, inputs: Tensor) -> Tensor:
        """The logit (batch,) of the task's codes. The sigmoid comes once the prevalence is known."""
        return self.prediction(torch.cat([self.dropout(codes), self._parts(inputs)[0]], dim=1))[:, 0]

    @torch.no_grad()
    def read(self, features: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
        """The task's codes and the calibrated log odds ratios of subjects whose encoder's codes are in `features`."""
        arrays = features[code_names(self.config.latent)].to_numpy(np.float32), self.config.inputs(features)
        codes, inputs = (torch.tensor(array, device=self.centre.device) for array in arrays)
        codes = self.code(codes, inputs)
        scores = self(codes, inputs) * self.calibration[0] + self.calibration[1]
        return codes.cpu().numpy(), scores.cpu().numpy().astype(float)

    def score(self, features: pd.DataFrame) -> np.ndarray:
        return self.read(features)[1]

    def _parts(self, inputs: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Standardised covariates, overall measures and segments. The last measures are as in `departures`."""
        ends = np.cumsum([len(self.config.covariates), len(self.config.measures), _SUMMARIES]).tolist()
        covariates, volumes, wall, segments = ((inputs - self.centre) / self.spread).tensor_split(ends, dim=1)
        return covariates, torch.cat([volumes, wall, (volumes.abs() - _ABSOLUTE_MEAN) / _ABSOLUTE_SD], dim=1), segments


@dataclass(frozen=True)
class Recipe:
    """Each pair is the first and last value of a weight that is `annealed`."""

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
    alpha: tuple[float, float] = ALPHA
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
    labels: Labels,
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
    measures = tuple(name for name in MEASURES if name in features)
    config = BranchConfig(
        shape.latent, recipe.frozen and recipe.joint, wall, recipe.dropout, tuple(covariates), measures
    )
    branches, held = Branches(config).to(device), inner_split(labels, recipe.inner_share, seed)
    inputs = torch.from_numpy(config.inputs(features)).to(device)
    branches.start_from(inputs[~held], labels[~held])
    clouds = cloud_source(hearts, shape.phases, shape.surfaces, shape.input_points)
    schedule = recipe.schedule(len(labels), seed)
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
        """Equation 2."""
        if not (recipe.frozen and whole and isinstance(vae.decoder, ShellDecoder)):
            with torch.autocast(device.type, torch.bfloat16, has_bfloat16(device)):
                return vae.reconstruction_loss(code, clouds(names, True).to(device), alpha)
        targets = np.stack([hearts.shells(name) for name in names])
        return (1 + alpha) * shell_distance(vae.decoder.shells(code), targets).sum(dim=1).mean()

    def loss(rows: np.ndarray, step: int) -> Tensor:
        """Equation 1: reconstruction, plus beta times the KL divergence, plus gamma times the cross-entropy."""
        alpha, beta, gamma = (
            annealed(pair, step, schedule.steps) for pair in (recipe.alpha, recipe.beta, recipe.gamma)
        )
        mean, log_variance = posterior(rows)
        code = draw(mean, log_variance)
        logits = branches(code if recipe.joint else code.detach(), inputs[rows])
        total = beta * kl(mean, log_variance) + gamma * cross_entropy(logits, labels.event[rows])
        if (count := recipe.reconstructed) and (recipe.joint or not recipe.frozen):
            total = total + reconstruction(code[:count], subjects[rows[:count]], alpha)
        return total

    network = branches if recipe.frozen else nn.ModuleList([vae, branches])
    result = supervise(network, lambda r: branches(posterior(r)[0], inputs[r]), loss, labels, held, schedule, hooks)
    branches.calibration.copy_(torch.tensor([result.slope, result.shift]))
    if wall:  # The inner split has done its work, so the starting regression can now learn from those subjects too.
        branches.add_regression(inputs[~held], labels[~held], -1)
        branches.add_regression(inputs, labels, 1)
    return vae, branches, result.trained


def multi_objective_learner(hearts: Hearts, covariates: Sequence[str], preset: str, changes: dict[str, Any]) -> Learner:
    recipe = replace(recipe_of(preset), **changes)

    def learn(features: pd.DataFrame, labels: Labels, seed: int) -> Scorer:
        start = untrained_vae(hearts, seed) if preset == "paper" else hearts.vae()
        vae, branches, _ = fit(start, features, labels, hearts, recipe, seed, covariates)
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
