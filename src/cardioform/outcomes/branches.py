"""What the multi-objective model adds to a Point VAE: a path into the code, and the prediction branch out of it."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import torch
from torch import Tensor, nn

from cardioform.anatomy.aha import SEGMENT_NAMES
from cardioform.anatomy.heart import MEASURES
from cardioform.nets.encoder import mlp
from cardioform.outcomes.features import log_thickness, wall_summary
from cardioform.outcomes.likelihood import logistic, maximise
from cardioform.outcomes.regression import FREE
from cardioform.outcomes.truth import Truth
from cardioform.shape.codes import code_names

_SEGMENTS, _EACH, _SUMMARIES = len(SEGMENT_NAMES), 3, 12
_OVERALL = 2 * len(MEASURES) + _SUMMARIES
_LOGITS_PER_UNIT = 4.0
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

    def inputs(self, features: pd.DataFrame) -> np.ndarray:
        """A row for each subject: the covariates, then what is measured of the wall."""
        parts = [features[list(self.covariates)].to_numpy(float)]
        if self.wall:
            thickness = log_thickness(features)
            ed, es = (thickness - np.median(thickness, axis=2, keepdims=True)).swapaxes(0, 1)
            parts += [features[list(MEASURES)].to_numpy(float), wall_summary(features).to_numpy()]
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
        count = len(config.covariates) + config.wall * (len(MEASURES) + _SUMMARIES + _SEGMENTS * _EACH)
        self.register_buffer("centre", torch.zeros(count))
        self.register_buffer("spread", torch.ones(count))
        self.register_buffer("calibration", torch.tensor([1.0, 0.0]))
        self.segment = mlp([_EACH, _WIDTH, _WIDTH], nn.SiLU)
        self.correction = _Residual(config.latent + config.wall * (_OVERALL + 2 * _WIDTH), config.latent)
        self.log_variance = nn.Parameter(torch.full((config.latent,), -4.0))
        self.dropout = nn.Dropout(config.dropout)
        self.prediction = _Residual(config.latent + len(config.covariates), 1)

    @torch.no_grad()
    def start_from(self, inputs: Tensor, truth: Truth) -> None:
        """Standardise to these subjects, and start as a logistic regression on their overall measures.

        Its logit takes the place of the code's last component, which moves the surfaces least. Without this start,
        a small cohort is learnt by heart from the code before the wall is read.
        """
        self.centre.copy_(inputs.mean(dim=0))
        self.spread.copy_(torch.from_numpy(inputs.cpu().numpy().std(axis=0)) + 1e-6)
        if self.config.wall:
            self.correction.linear.weight[-1, self.config.latent - 1] = -1
            self.prediction.linear.weight[0, self.config.latent - 1] = _LOGITS_PER_UNIT
            self.add_regression(inputs, truth, 1)

    @torch.no_grad()
    def add_regression(self, inputs: Tensor, truth: Truth, sign: int) -> None:
        """Add the regression fitted to these subjects to the linear paths, or take it away."""
        x = torch.cat(self._parts(inputs)[:2], dim=1).cpu().numpy().astype(float)
        likelihood = logistic(np.column_stack([x, np.ones(len(x))]), truth.event, truth.log_odds)
        weights = torch.from_numpy(sign * maximise(likelihood, np.append(np.ones(x.shape[1]), FREE))[0]).to(inputs)
        latent, known, into = self.config.latent, len(self.config.covariates), self.correction.linear
        into.weight[-1, latent : latent + _OVERALL] += weights[known:-1] / _LOGITS_PER_UNIT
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
        return codes.cpu().numpy(), scores.double().cpu().numpy()

    def score(self, features: pd.DataFrame) -> np.ndarray:
        return self.read(features)[1]

    def _parts(self, inputs: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Standardised covariates, overall measures and segments. The last measures are as in `departures`."""
        known = len(self.config.covariates)
        ends = [known, known + len(MEASURES), known + len(MEASURES) + _SUMMARIES]
        covariates, volumes, wall, segments = ((inputs - self.centre) / self.spread).tensor_split(ends, dim=1)
        return covariates, torch.cat([volumes, wall, (volumes.abs() - 0.8) / 0.6], dim=1), segments
