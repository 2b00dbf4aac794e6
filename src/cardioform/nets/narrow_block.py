"""A PointNet block that is narrow enough to learn from a few dozen hearts."""

import torch
from torch import Tensor, nn

from cardioform.nets.weights import mlp

POINTS = 96
"""Of each cloud, pooled at once. So few, drawn afresh at each step, keep a small cohort from being learnt by heart."""
_WIDTHS, _DROPOUT = (24, 16), 0.3


class NarrowBlock(nn.Module):
    """From clouds (batch, cloud, n, 3), with coordinates near 1 and points in random order, to (batch, outputs).

    Each cloud has its own layers and its own max-pool. Hearts are so alike that the pooled features are nearly
    constant, so they are batch-normalised. Training reads the first `POINTS`, and scoring averages over all such runs.
    """

    def __init__(self, clouds: int, outputs: int) -> None:
        super().__init__()
        self.each = nn.ModuleList(mlp([3, *_WIDTHS]) for _ in range(clouds))
        width = clouds * _WIDTHS[-1]
        self.head = nn.Sequential(nn.BatchNorm1d(width), nn.Dropout(_DROPOUT), nn.Linear(width, outputs))

    def forward(self, clouds: Tensor) -> Tensor:
        runs = 1 if self.training else max(1, clouds.shape[2] // POINTS)
        points = clouds[:, :, : runs * POINTS].unflatten(2, (runs, -1))  # (batch, cloud, run, point, 3)
        pooled = [layers(cloud).amax(dim=2) for layers, cloud in zip(self.each, points.unbind(dim=1), strict=True)]
        return self.head(torch.cat(pooled, dim=-1).mean(dim=1))
