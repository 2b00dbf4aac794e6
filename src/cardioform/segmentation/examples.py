"""Training examples: windows on labelled images, varied as scanners and patients vary."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from cardioform.anatomy.cine import LabelledImages
from cardioform.anatomy.slices import LV, MYOCARDIUM, RV
from cardioform.segmentation.network import Architecture
from cardioform.segmentation.window import SHAPE, Window, heart_pose, normalise, sample, with_neighbours

_ANY_HEADING = 0.25  # the share of examples that are turned at random
_ANYWHERE = 0.08
"""The shares of windows that ignore the heart's heading, and its place too. They teach the network to find it."""


@dataclass(frozen=True, eq=False)
class _Stack:
    images: Tensor
    labels: Tensor
    pixel_mm: np.ndarray
    centre_mm: np.ndarray
    angle: float


class Examples:
    """Batches of images (n, channel, h, w), each with the share of every pixel in each class (n, 4, h, w)."""

    def __init__(self, scans: Sequence[LabelledImages], architecture: Architecture) -> None:
        self.architecture = architecture
        self.stacks = [
            _Stack(
                normalise(scan.images, scan.pixel_mm).half(),
                torch.from_numpy(np.ascontiguousarray(scan.labels)),
                scan.pixel_mm,
                *heart_pose(scan.labels, scan.pixel_mm, architecture.view),
            )
            for scan in scans
        ]
        self.slices = [(stack, index) for stack in self.stacks for index in range(len(stack.images))]
        weights = np.concatenate([_weights(scan.labels) for scan in scans])
        self.chances = weights / weights.sum()

    def plain(self, stack: _Stack) -> tuple[Tensor, Tensor]:
        """Every slice of a stack, with no variation."""
        points = Window.turned(stack.centre_mm, stack.angle, self.architecture.pixel_mm, (128, 128)).points_mm()
        images = sample(stack.images.float(), stack.pixel_mm, points)
        shares = torch.stack([_shares(labels, stack.pixel_mm, points) for labels in stack.labels])
        return images[with_neighbours(len(images))], shares

    def batch(self, rng: np.random.Generator, size: int) -> tuple[Tensor, Tensor]:
        warps_mm = _smooth((size, 2), 5) * 4 * torch.rand(size, 1, 1, 1)
        images, shares = [], []
        for pick, warp_mm in zip(rng.choice(len(self.slices), size, p=self.chances), warps_mm, strict=True):
            stack, index = self.slices[pick]
            points = self._window(stack, rng).points_mm() + warp_mm.permute(1, 2, 0)
            images.append(sample(stack.images[self._inputs(stack, index, rng)].float(), stack.pixel_mm, points))
            shares.append(_shares(stack.labels[index], stack.pixel_mm, points))
        return _relight(torch.stack(images)), torch.stack(shares)

    def _window(self, stack: _Stack, rng: np.random.Generator) -> Window:
        chance = rng.random()
        angle = rng.uniform(0, 2 * np.pi) if chance < _ANY_HEADING else stack.angle + rng.normal(0, 0.25)
        centre_mm = stack.centre_mm + rng.normal(0, 14 if chance < _ANY_HEADING else 7, 2)
        if chance < _ANYWHERE:
            centre_mm = rng.uniform(-0.4, 0.4, 2) * stack.pixel_mm * stack.images.shape[1:]
        window = Window.turned(centre_mm, angle, self.architecture.pixel_mm * np.exp(rng.normal(0, 0.12)), SHAPE)
        stretch = np.eye(2) + rng.normal(0, 0.05, (2, 2))
        return Window(centre_mm, np.diag([1, rng.choice([-1, 1])]) @ stretch @ window.steps_mm, SHAPE)

    def _inputs(self, stack: _Stack, index: int, rng: np.random.Generator) -> np.ndarray:
        """The slice between its neighbours, which come in either order, and may be missing or twice as far."""
        gaps = rng.choice([0, 1, 2], 2, p=[0.12, 0.76, 0.12]) * rng.choice([-1, 1])
        return np.clip([index - gaps[0], index, index + gaps[1]], 0, len(stack.images) - 1)


def _weights(labels: np.ndarray) -> np.ndarray:
    """Slices where a chamber begins or ends are the hardest, so they are drawn twice as often."""
    present = np.stack([(labels == label).any((1, 2)) for label in (LV, RV)], 1)
    return 1.0 + (present[with_neighbours(len(labels))] != present[:, None]).any((1, 2))


def _shares(labels: Tensor, pixel_mm: np.ndarray, points_mm: Tensor) -> Tensor:
    inside = sample(torch.stack([labels == label for label in (LV, MYOCARDIUM, RV)]).float(), pixel_mm, points_mm)
    return torch.cat([1 - inside.sum(0, keepdim=True), inside])


def _smooth(leading: tuple[int, int], knots: int) -> Tensor:
    """Random fields of the window's shape, with a spread of about 1."""
    coarse = functional.interpolate(torch.randn(*leading, knots, knots), (14, 12), mode="bicubic", align_corners=True)
    return functional.interpolate(coarse, SHAPE, mode="bilinear", align_corners=True)


def _relight(images: Tensor) -> Tensor:
    """Vary contrast, shading, sharpness and noise."""

    def normal(spread: float) -> Tensor:
        return spread * torch.randn(len(images), 1, 1, 1)

    images = (
        (images + 1e-3).log() * normal(0.22).exp() + normal(0.15) + normal(0.15) * _smooth((len(images), 1), 4)
    ).exp()
    blurred = functional.avg_pool2d(images, 3, 1, 1)
    images = torch.lerp(images, blurred, (normal(0.6) + 0.1).clamp(-1, 1))
    return (images + normal(0.06) * torch.randn_like(images) + normal(0.06)).clamp_(0, 5)
