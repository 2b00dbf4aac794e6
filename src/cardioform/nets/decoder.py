"""The decoders. Each takes codes (batch, latent) to coarse and dense clouds (batch, cloud, n, 3) in millimetres."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from cardioform.anatomy.shell import RINGS, SPOKES, area_shares, sample_weights
from cardioform.nets.encoder import SCALE_MM, mlp

PATCH = 4


@dataclass(frozen=True)
class DecoderConfig:
    hidden: tuple[int, ...] = (1024, 1024)
    coarse_points: int = 750
    folding: tuple[int, ...] = (512, 512)
    modes: int = 0
    """Above 0, a `ShellDecoder` with this many modes takes the place of the papers' coarse points and folding."""


class FoldingDecoder(nn.Module):
    """The papers' decoder: an MLP gives coarse points, and a second folds a 4 x 4 patch around each."""

    patch: Tensor

    def __init__(self, config: DecoderConfig, latent: int, clouds: int) -> None:
        super().__init__()
        self.shape = (clouds, config.coarse_points, 3)
        self.coarse = mlp([latent, *config.hidden, clouds * config.coarse_points * 3])
        side = torch.linspace(-0.05, 0.05, PATCH)
        self.register_buffer("patch", torch.cartesian_prod(side, side), persistent=False)
        # The first layer over (code, coarse point, patch point) is a sum of three small products.
        self.entry = nn.Linear(latent + 3 + 2, config.folding[0])
        self.fold = mlp([*config.folding, 3])

    def rebase(self, offset: Tensor, basis: Tensor) -> None:
        """From now on, decode `codes` as `offset + codes @ basis` was decoded."""
        _rebase(self.coarse[0], offset, basis)
        _rebase(self.entry, offset, basis)

    def forward(self, codes: Tensor, count: int | None = None) -> tuple[Tensor, Tensor]:
        """There are always 16 dense points for each coarse one, whatever the `count`."""
        coarse = self.coarse(codes).float().unflatten(1, self.shape)
        by_code, by_point, by_patch = self.entry.weight.split([codes.shape[1], 3, 2], dim=1)
        centres = nn.functional.linear(coarse, by_point, self.entry.bias) + (codes @ by_code.T)[:, None, None]
        rows, patch = centres.flatten(0, 2), self.patch @ by_patch.T
        chunks = rows.split(len(rows) if rows.is_cuda else 128)
        offsets = torch.cat([self.fold((chunk[:, None] + patch).relu_()) for chunk in chunks])  # (rows, 16, 3)
        dense = coarse[..., None, :] + offsets.float().unflatten(0, coarse.shape[:3])
        return coarse * SCALE_MM, dense.flatten(2, 3) * SCALE_MM


class ShellDecoder(nn.Module):
    """Coarse points are the vertices of shells, and dense points are spread evenly over them.

    The shells are a mean plus fixed smooth modes (`start_from`). The code sets the first modes directly, and an MLP
    that starts at zero adds to all of them. So training starts at PCA, and every output is a smooth surface.
    """

    mean: Tensor
    spread: Tensor

    def __init__(self, config: DecoderConfig, latent: int, clouds: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(clouds, RINGS, SPOKES, 3))
        self.register_buffer("spread", torch.ones(config.modes))
        self.modes = nn.Parameter(torch.zeros(config.modes, self.mean.numel()), requires_grad=False)
        self.linear = nn.Parameter(torch.eye(latent, config.modes))
        self.extra = mlp([latent, *config.hidden, config.modes], nn.SiLU) if config.hidden else None
        if self.extra is not None:
            for parameter in self.extra[-1].parameters():
                nn.init.zeros_(parameter)

    @torch.no_grad()
    def start_from(self, shells: Tensor) -> None:
        """Take the mean and modes from the PCA of `shells` (subject, ...), with vertices weighted by area."""
        self.mean.copy_(shells.mean(dim=0).reshape(self.mean.shape))
        centred = shells.flatten(1) - self.mean.flatten()
        weighted = centred * self.weights().sqrt()
        variances, vectors = torch.linalg.eigh((weighted @ weighted.T).double())
        count = min(len(self.modes), len(shells) - 1)
        variances, vectors = variances.flip(0)[:count].clamp_min(1e-6).float(), vectors.flip(1)[:, :count].float()
        self.spread[:count] = (variances / len(shells)).sqrt()
        self.modes[:count] = (vectors / variances.sqrt()).T @ centred

    def weights(self) -> Tensor:
        """The weight of each coordinate of the flattened shells, under which the modes are orthonormal."""
        return torch.from_numpy(area_shares(self.mean.cpu().numpy()).repeat(3)).to(self.mean.device)

    def projection(self) -> Tensor:
        """The matrix that takes a flattened, centred stack of shells to its standardised scores."""
        return (self.modes * self.weights() / self.spread[:, None]).T

    @torch.no_grad()
    def rebase(self, offset: Tensor, basis: Tensor) -> None:
        """From now on, decode `codes` as `offset + codes @ basis` was decoded."""
        if self.extra is None:
            raise TypeError("A purely linear decoder has no bias to move.")
        last: Any = self.extra[-1]
        last.bias += offset @ self.linear * self.spread
        self.linear.copy_(basis @ self.linear)
        _rebase(self.extra[0], offset, basis)

    def scores(self, codes: Tensor) -> Tensor:
        """The weight of each mode, in millimetres."""
        scores = codes @ self.linear * self.spread
        return scores if self.extra is None else scores + self.extra(codes)

    def shells(self, codes: Tensor) -> Tensor:
        """(batch, cloud, RINGS, SPOKES, 3)."""
        return self.mean + (self.scores(codes) @ self.modes).unflatten(1, self.mean.shape)

    def forward(self, codes: Tensor, count: int | None = None) -> tuple[Tensor, Tensor]:
        shells = self.shells(codes).float()
        rng = np.random.default_rng(int(torch.randint(2**31, ())) if self.training else 0)
        picks = [sample_weights(s, count or RINGS * SPOKES, rng) for s in shells.detach().flatten(0, 1).cpu().numpy()]
        corners, weights = (torch.from_numpy(np.stack(part)).to(codes.device) for part in zip(*picks, strict=True))
        coarse = shells.flatten(2, 3)
        triangles = coarse.flatten(0, 1).take_along_dim(corners.flatten(1)[..., None], dim=1).unflatten(1, (-1, 3))
        return coarse, (triangles * weights.float()[..., None]).sum(dim=2).unflatten(0, coarse.shape[:2])


@torch.no_grad()
def _rebase(layer: Any, offset: Tensor, basis: Tensor) -> None:
    by_code = layer.weight[:, : len(offset)]
    layer.bias += by_code @ offset
    by_code.copy_(by_code @ basis.T)


PointDecoder = FoldingDecoder | ShellDecoder


def make_decoder(config: DecoderConfig, latent: int, clouds: int) -> PointDecoder:
    return (ShellDecoder if config.modes else FoldingDecoder)(config, latent, clouds)
