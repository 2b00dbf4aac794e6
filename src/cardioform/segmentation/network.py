"""A compact U-Net that does no work at full resolution."""

from dataclasses import dataclass
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils import fuse_conv_bn_eval

CLASSES = 4
"""Background, LV, myocardium and RV."""


@dataclass(frozen=True)
class Architecture:
    view: str = "sa"
    """`sa`, `2ch`, `4ch`, or `la` for both long-axis views."""
    widths: tuple[int, ...] = (24, 48, 80, 112)
    """Channels at 1/2, 1/4, 1/8 and 1/16 of the input's resolution."""
    pixel_mm: float = 1.4


def _convolution(inputs: int, outputs: int, size: int = 3, stride: int = 1) -> nn.Sequential:
    return nn.Sequential(nn.Conv2d(inputs, outputs, size, stride, (size - 1) // 2, bias=False), nn.BatchNorm2d(outputs))


class Segmenter(nn.Module):
    """The first layer halves the resolution, and the last gives the scores of four pixels at once."""

    def __init__(self, architecture: Architecture) -> None:
        super().__init__()
        self.architecture = architecture
        widths = list(architecture.widths)
        self.halve = nn.ModuleList(
            [_convolution(3, widths[0], size=4, stride=2)]
            + [_convolution(fine, coarse, stride=2) for fine, coarse in pairwise(widths)]
        )
        self.encode = nn.ModuleList(_convolution(width, width) for width in widths)
        self.context = _convolution(widths[-1], widths[-1])
        self.narrow = nn.ModuleList(_convolution(coarse, fine, size=1) for fine, coarse in pairwise(widths))
        self.decode = nn.ModuleList(_convolution(width, width) for width in widths[:-1])
        self.score = nn.Conv2d(widths[0], 4 * CLASSES, 1)
        self.to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    def forward(self, images: Tensor) -> Tensor:
        """Slices between their neighbours (batch, 3, h, w) to logits (batch, 4, h, w). Sides are multiples of 16."""
        features = (images - 1).contiguous(memory_format=torch.channels_last)
        skips = []
        for halve, encode in zip(self.halve, self.encode, strict=True):
            features = halve(features).relu_()
            features = (features + encode(features)).relu_()
            skips.append(features)
        features = (features + self.context(features)).relu_()
        for level in reversed(range(len(self.decode))):
            features = functional.interpolate(self.narrow[level](features), scale_factor=2.0) + skips[level]
            features = self.decode[level](features).relu_()
        return functional.pixel_shuffle(self.score(features), 2).contiguous()

    def fused(self) -> "Segmenter":
        """Fold each batch normalisation into its convolution. The network then predicts faster, and cannot train."""
        for block in [module for module in self.eval().modules() if isinstance(module, nn.Sequential)]:
            block[0] = fuse_conv_bn_eval(block[0], block.pop(1))  # type: ignore[type-var,arg-type]
        return self
