"""What every network that learns an outcome shares: an inner split to stop and calibrate on, and even batches."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import torch
from torch import Tensor, nn

from cardioform.nets.training import Hooks, Schedule, Trained, train
from cardioform.outcomes.features import Hearts
from cardioform.outcomes.stats.folds import hold_out
from cardioform.outcomes.stats.labels import Labels
from cardioform.outcomes.stats.regression import recalibrate
from cardioform.shape.codes import subsets

BATCH = 8
_MOST_HELD = 1000  # of each class, in the inner split
_CALIBRATION_RIDGE = 4.0
"""Keeps a handful of subjects from moving the calibration far. Hundreds outweigh it."""
_CACHED_POINTS = 2**23


@dataclass(frozen=True)
class Fit:
    trained: Trained
    slope: float
    shift: float
    """With `slope`, takes the network's logit to a log odds ratio."""


def inner_split(labels: Labels, share: float, seed: int) -> np.ndarray:
    """A mask of the subjects kept back to stop and calibrate on."""
    return hold_out(labels, min(share, _MOST_HELD / min(labels.people)), np.random.default_rng(seed))


def supervise(
    network: nn.Module,
    logits: Callable[[np.ndarray], Tensor],
    loss: Callable[[np.ndarray, int], Tensor],
    labels: Labels,
    held: np.ndarray,
    schedule: Schedule,
    hooks: Hooks | None = None,
) -> Fit:
    """Train on batches of row numbers, half of them cases, so that logits do not depend on the prevalence."""
    classes = [np.flatnonzero(~held & side) for side in (labels.event, ~labels.event)]
    inner = np.concatenate([np.flatnonzero(held & side)[:_MOST_HELD] for side in (labels.event, ~labels.event)])
    event = labels.event[inner]

    def batches(rng: np.random.Generator) -> np.ndarray:
        return rng.permutation(np.concatenate([rng.choice(rows, BATCH // 2) for rows in classes]))

    def validate() -> float:
        errors = np.logaddexp(0, np.where(event, -1, 1) * in_chunks(logits, inner))
        return float(errors[event].mean() + errors[~event].mean()) / 2

    trained = train(network, batches, loss, schedule, validate, hooks)
    slope, shift = recalibrate(in_chunks(logits, inner), labels[inner], _CALIBRATION_RIDGE)
    return Fit(trained, max(slope, 0.05), shift)


@torch.no_grad()
def in_chunks(function: Callable[[np.ndarray], Tensor], rows: np.ndarray) -> np.ndarray:
    parts = [function(part).cpu().numpy() for part in np.array_split(rows, -(-len(rows) // 64))]
    return np.concatenate(parts).astype(float)


def cross_entropy(logits: Tensor, event: np.ndarray) -> Tensor:
    return nn.functional.binary_cross_entropy_with_logits(logits, torch.from_numpy(event).to(logits))


def cloud_source(
    hearts: Hearts, phases: tuple[str, ...], surfaces: tuple[str, ...], points: int
) -> Callable[[np.ndarray, bool], Tensor]:
    """From subjects, and whether they are for training, to clouds (batch, cloud, points, 3)."""
    count = 4 if points <= 1000 else 1

    @lru_cache(maxsize=_CACHED_POINTS // (points * count))
    def drawn(subject: str) -> np.ndarray:
        heart = hearts.heart(subject).select(phases, surfaces)
        return subsets(heart.points, points, count).reshape(count, -1, points, 3)

    def clouds(subjects: np.ndarray, training: bool) -> Tensor:
        which = int(torch.randint(count, ())) if training else 0
        return torch.from_numpy(np.stack([drawn(subject)[which] for subject in subjects]))

    return clouds
