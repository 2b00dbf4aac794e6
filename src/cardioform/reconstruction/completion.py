"""Completion networks: sparse, misaligned contours in, whole surfaces out.

The default gives the weights of linear modes. `FOLDING` is the papers' point completion network (section 2.3 of the
Point VAE's paper), which gives coarse points and folds a patch about each.
"""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from cardioform.anatomy.contours import Contours
from cardioform.anatomy.heart import SURFACES
from cardioform.anatomy.shell import RINGS, SPOKES
from cardioform.anatomy.surface import fit_shell
from cardioform.nets.shell_decoder import ShellDecoder
from cardioform.shape.point_vae import DecoderConfig, EncoderConfig, FoldingDecoder, PointEncoder


@dataclass(frozen=True)
class CompletionConfig:
    encoder: EncoderConfig = field(default=EncoderConfig((32, 64), (96, 160), (384,), pool_each=True))
    decoder: DecoderConfig = field(default=DecoderConfig(hidden=(256,), modes=80))
    latent: int = 80
    points: int = 192
    """Contour points read for each surface."""


FOLDING = CompletionConfig(decoder=DecoderConfig(hidden=(256, 256), folding=(16, 16), rank=96), latent=64)


class CompletionNetwork(nn.Module):
    """One phase at a time, in the stack's frame, so it serves any frame of a cine."""

    def __init__(self, config: CompletionConfig) -> None:
        super().__init__()
        self.config = config
        self.encoder = PointEncoder(config.encoder, range(1, len(SURFACES) + 1), config.latent)
        self.decoder: Any
        if config.decoder.modes:
            self.decoder = ShellDecoder(config.decoder.modes, config.decoder.hidden, config.latent, len(SURFACES))
        else:
            self.decoder = FoldingDecoder(config.decoder, config.latent, len(SURFACES))

    def forward(self, clouds: Tensor) -> Tensor:
        """From contour points (batch, surface, n, 3) to the weights of the decoder's modes (batch, mode)."""
        return self.decoder.scores(self.encoder(clouds))

    @torch.no_grad()
    def complete(self, contours: Contours, phases: tuple[str, ...]) -> np.ndarray:
        """Shells (phase, surface, RINGS, SPOKES, 3) for contours in the stack's frame."""
        clouds = np.stack([contour_cloud(contours, phase, 4 * self.config.points) for phase in phases])
        codes = self.encoder(torch.from_numpy(clouds))
        if isinstance(self.decoder, FoldingDecoder):
            return np.array([[fit_shell(cloud) for cloud in heart] for heart in self.decoder(codes)[1].numpy()])
        return self.decoder.shells(codes).double().numpy()

    @cached_property
    def modes(self) -> np.ndarray | None:
        """The population's modes at one standard deviation (surface, vertex, 3, mode). Folded points have none."""
        if isinstance(self.decoder, FoldingDecoder):
            return None
        scaled = self.decoder.modes.detach() * self.decoder.spread[:, None]
        return scaled.T.reshape(len(SURFACES), RINGS * SPOKES, 3, -1).contiguous().numpy()


def contour_cloud(contours: Contours, phase: str, count: int) -> np.ndarray:
    """`count` of each surface's contour points, spread over all its curves: float32 (surface, count, 3)."""
    clouds = [np.concatenate([curve.points for curve in contours.find(phase, surface)]) for surface in SURFACES]
    return np.stack([cloud[np.arange(count) * len(cloud) // count] for cloud in clouds]).astype(np.float32)
