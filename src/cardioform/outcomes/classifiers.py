"""The networks that the multi-objective model is compared with: a CNN on masks, and PointNet on clouds."""

from collections.abc import Callable, Sequence
from functools import lru_cache
from itertools import pairwise

import numpy as np
import pandas as pd
import torch
from scipy.ndimage import map_coordinates
from torch import Tensor, nn

from cardioform.anatomy.slices import LV, MYOCARDIUM, RV, Slice
from cardioform.errors import CardioformError
from cardioform.nets.device import best_device
from cardioform.nets.training import Schedule
from cardioform.nets.weights import mlp
from cardioform.outcomes.features import Hearts
from cardioform.outcomes.stats.folds import INNER_SHARE
from cardioform.outcomes.stats.labels import Labels, Learner, Scorer
from cardioform.outcomes.supervised import cloud_source, cross_entropy, in_chunks, inner_split, supervise
from cardioform.shape.point_vae import EncoderConfig, PointEncoder

FEWEST_STEPS = 300
_FEATURES, _POINTS = 32, 128
_LEVELS = (0.25, 0.5, 0.75)  # the slices that the CNN reads, as shares of the stack from the apex
_PIXELS, _PIXEL_MM, _CENTRE_MM = 48, 3.0, (15, 0)  # its window, centred between the ventricles


def mask_stack(slices: Sequence[Slice], phases: Sequence[str]) -> np.ndarray:
    """An apical, a mid and a basal slice at each phase, turned to the heart frame: (channel, 48, 48).

    Each label has a channel, which holds the share of the pixel that it covers.
    """
    side = (np.arange(2 * _PIXELS) - _PIXELS + 0.5) * _PIXEL_MM / 2
    grid, channels = np.stack(np.meshgrid(side, side)).reshape(2, -1) + np.c_[list(_CENTRE_MM)], []
    for phase in phases:
        stack = [piece for piece in slices if (piece.view, piece.phase) == ("sa", phase)]
        if not stack:
            raise CardioformError(f"The cnn method needs short-axis masks at {phase}. Leave it out.")
        for piece in (stack[int(level * len(stack))] for level in _LEVELS):
            pixels = np.linalg.solve(piece.to_world[:2, :2], grid - piece.to_world[:2, 3:])
            labels = map_coordinates(piece.labels, pixels, order=0).reshape(_PIXELS, 2, _PIXELS, 2)
            channels += [(labels == label).mean(axis=(1, 3)) for label in (LV, MYOCARDIUM, RV)]
    return np.array(channels, np.float16)


def _cnn(channels: int) -> nn.Module:
    blocks = [
        layer
        for a, b in pairwise((channels, 16, 32, 32))
        for layer in (nn.Conv2d(a, b, 3, stride=2, padding=1, bias=False), nn.BatchNorm2d(b), nn.ReLU())
    ]
    return nn.Sequential(*blocks, nn.AdaptiveAvgPool2d(2), nn.Flatten(), nn.Linear(4 * 32, _FEATURES))


def _pointnet(hearts: Hearts) -> nn.Module:
    labels = [surface + 1 for _ in hearts.phases for surface in range(len(hearts.surfaces))]
    encoder = PointEncoder(EncoderConfig((16, 32), (32, 32), (), pool_each=True), labels, _FEATURES)
    return nn.Sequential(encoder, nn.BatchNorm1d(_FEATURES))


def classifier_learner(
    name: str, hearts: Hearts, covariates: Sequence[str], inner_share: float = INNER_SHARE
) -> Learner:
    """`cnn` or `pointnet`, trained from random weights."""
    device = best_device(hearts.device)

    @lru_cache(maxsize=10_000)
    def masks(subject: str) -> np.ndarray:
        return mask_stack(hearts.slices(subject), hearts.phases)

    def shifted_masks(subjects: np.ndarray, training: bool) -> Tensor:
        shift = torch.randint(-2, 3, (2,)).tolist() if training else (0, 0)
        return torch.from_numpy(np.stack(list(map(masks, subjects)))).float().roll(shift, (2, 3))

    source: Callable[[np.ndarray, bool], Tensor] = shifted_masks
    if name == "pointnet":
        source = cloud_source(hearts, hearts.phases, hearts.surfaces, _POINTS)

    def learn(features: pd.DataFrame, labels: Labels, seed: int) -> Scorer:
        torch.manual_seed(seed)
        body = _cnn(3 * len(_LEVELS) * len(hearts.phases)) if name == "cnn" else _pointnet(hearts)
        head = nn.Sequential(nn.Dropout(0.2), mlp([_FEATURES + len(covariates), _FEATURES, 1]))
        network, known = nn.ModuleList([body, head]).to(device), features[list(covariates)].to_numpy(float)

        def logits_of(table: pd.DataFrame) -> Callable[[np.ndarray], Tensor]:
            extra = (table[list(covariates)].to_numpy(float) - known.mean(axis=0)) / (known.std(axis=0) + 1e-6)
            subjects = table.index.to_numpy()

            def logits(rows: np.ndarray) -> Tensor:
                seen = body(source(subjects[rows], network.training).to(device))
                return head(torch.cat([seen, torch.from_numpy(extra[rows]).to(seen)], dim=1))[:, 0]

            return logits

        own, steps = logits_of(features), int(np.clip(4 * len(labels), FEWEST_STEPS, 20_000))
        schedule = Schedule(steps, 3e-3, warmup_steps=20, validate_every=steps // 10, patience=4, seed=seed)
        held = inner_split(labels, inner_share, seed)
        fit = supervise(
            network, own, lambda rows, _: cross_entropy(own(rows), labels.event[rows]), labels, held, schedule
        )
        return lambda table: fit.slope * in_chunks(logits_of(table), np.arange(len(table))) + fit.shift

    return learn
