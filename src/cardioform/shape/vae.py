"""The Point VAE."""

from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor, nn

from cardioform.anatomy.heart import PHASES, SURFACES
from cardioform.nets.chamfer import chamfer
from cardioform.nets.decoder import DecoderConfig, ShellDecoder, make_decoder
from cardioform.nets.encoder import EncoderConfig, PointEncoder
from cardioform.shape.guide import Guide


@dataclass(frozen=True)
class VAEConfig:
    latent: int = 16
    phases: tuple[str, ...] = PHASES
    surfaces: tuple[str, ...] = SURFACES
    input_points: int = 12_000
    """The points of each surface that the encoder sees at once. Max-pooling ties its output to this density."""
    encoder: EncoderConfig = field(default_factory=EncoderConfig)
    decoder: DecoderConfig = field(default_factory=DecoderConfig)


class PointVAE(nn.Module):
    """A cloud is one surface at one phase: `heart.points` with its first two axes joined."""

    def __init__(self, config: VAEConfig) -> None:
        super().__init__()
        self.config = config
        labels = [surface + 1 for _ in config.phases for surface in range(len(config.surfaces))]
        self.encoder = PointEncoder(config.encoder, labels, 2 * config.latent)
        self.decoder = make_decoder(config.decoder, config.latent, len(labels))
        self.guide = Guide(config.decoder.modes, config.latent) if config.decoder.modes else None

    @torch.no_grad()
    def rebase(self, offset: Tensor, basis: Tensor) -> None:
        """Change the code's axes, and nothing else: an old code is `offset + new @ basis`."""
        self.decoder.rebase(offset, basis)
        forward = basis.inverse().T
        last: Any = self.encoder.head[-1]
        (mean_weight, variance_weight), (mean_bias, variance_bias) = last.weight.chunk(2), last.bias.chunk(2)
        mean_weight.copy_(forward @ mean_weight)
        mean_bias.copy_(forward @ (mean_bias - offset))
        # Exact where the axes are only reordered and scaled. A turned posterior is no longer diagonal.
        total = (forward**2).sum(dim=1)
        variance_weight.copy_(forward**2 / total[:, None] @ variance_weight)
        variance_bias.copy_(forward**2 / total[:, None] @ variance_bias + total.log())
        if self.guide is not None:
            self.guide.rebase(offset, forward)

    def posterior(self, clouds: Tensor) -> tuple[Tensor, Tensor]:
        """The mean and the log variance (batch, latent), from clouds (batch, cloud, input_points, 3)."""
        mean, log_variance = self.encoder(clouds).float().chunk(2, dim=1)
        return mean, log_variance

    def reconstruction_loss(self, codes: Tensor, clouds: Tensor, alpha: float | Tensor) -> Tensor:
        """Coarse plus `alpha` times dense Chamfer distance in mm, summed over clouds, the mean of the batch."""
        coarse, dense = self.decoder(codes, clouds.shape[2])
        if isinstance(self.decoder, ShellDecoder):  # its dense points lie on its coarse surface
            return (1 + alpha) * chamfer(dense, clouds).sum(dim=1).mean()
        return (chamfer(coarse, clouds) + alpha * chamfer(dense, clouds)).sum(dim=1).mean()


def draw(mean: Tensor, log_variance: Tensor) -> Tensor:
    """The reparameterisation trick."""
    return mean + torch.randn_like(mean) * (log_variance / 2).exp()


def kl(mean: Tensor, log_variance: Tensor) -> Tensor:
    """The divergence from a standard normal prior, the mean of the batch."""
    return (mean**2 + log_variance.exp() - log_variance - 1).sum(dim=1).mean() / 2
