"""The point cloud encoder: two PointNet blocks and an MLP."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import torch
from torch import Tensor, nn

SCALE_MM = 40.0
"""Networks see millimetres divided by this, so that their inputs and outputs are near 1."""
_CPU_CHUNK = 2**18  # activations that stay in the cache
_RUN = 32


@dataclass(frozen=True)
class EncoderConfig:
    first: tuple[int, int] = (128, 256)
    second: tuple[int, int] = (512, 1024)
    head: tuple[int, ...] = (256,)
    pool_each: bool = False
    """Pool each cloud apart, rather than all together as the papers do: more features for the same work."""
    reference_points: int = 0
    """Above 0, the head reads how the features differ from those of `reference`, a mean heart with this many points a
    cloud. Hearts are so alike that the raw features are nearly constant, and learning from those is slow."""


def mlp(widths: Sequence[int], activation: type[nn.Module] = nn.ReLU) -> nn.Sequential:
    layers = [layer for a, b in pairwise(widths) for layer in (nn.Linear(a, b), activation())]
    return nn.Sequential(*layers[:-1])


class PointEncoder(nn.Module):
    """From clouds (batch, cloud, n, 3) in millimetres, each with its class in `labels`, to (batch, outputs).

    Only a point that wins a max-pool affects the output. So the blocks run on all points without gradients, to find
    the winners, and then with gradients on the winners alone. The gradient is the same.
    """

    labels: Tensor
    reference: Tensor

    def __init__(self, config: EncoderConfig, labels: Sequence[int], outputs: int) -> None:
        super().__init__()
        self.config = config
        self.register_buffer("labels", torch.tensor(labels, dtype=torch.float32), persistent=False)
        if config.reference_points:
            self.register_buffer("reference", torch.zeros(1, len(labels), config.reference_points, 3))
        self.first = mlp([4, *config.first])
        # The second block sees each point's features, carried past the pool, beside the pooled ones. The pooled half
        # of that concatenation is the same for all points, so it is computed once and added as a bias.
        self.local = nn.Linear(config.first[1], config.second[0], bias=False)
        self.pooled = nn.Linear(config.first[1], config.second[0])
        self.second = nn.Linear(*config.second)
        self.width = config.second[1] * (len(labels) if config.pool_each else 1)
        self.head = mlp([self.width, *config.head, outputs], nn.SiLU)

    def forward(self, clouds: Tensor) -> Tensor:
        return self.head(self.features(clouds))

    def features(self, clouds: Tensor) -> Tensor:
        """The pooled features (batch, width) that the head reads."""
        if self.config.reference_points:
            return 10 * (self._pool(clouds) - self._pool(self.reference))
        return self._pool(clouds)

    def _pool(self, clouds: Tensor) -> Tensor:
        x = self.labelled(clouds)  # (group, n, 4)
        if x.shape[1] > self.config.first[1] + self.config.second[1]:
            x = x.take_along_dim(self._winners(x)[..., None], dim=1)
        local = self.first(x)
        pooled = self._second_block(local, self.pooled(local.amax(dim=1, keepdim=True))).amax(dim=1)
        return pooled.reshape(len(clouds), self.width)

    def labelled(self, clouds: Tensor) -> Tensor:
        """Scaled points with their class, in the groups that are pooled together: (group, n, 4)."""
        x = torch.cat([clouds / SCALE_MM, self.labels[:, None, None].expand(*clouds.shape[:3], 1)], dim=-1)
        return x.flatten(0, 1) if self.config.pool_each else x.flatten(1, 2)

    def _second_block(self, local: Tensor, bias: Tensor) -> Tensor:
        return self.second(self.local(local).add_(bias).relu_())

    @torch.no_grad()
    def _winners(self, x: Tensor) -> Tensor:
        count = x.shape[1]
        x = torch.cat([x, x[:, -1:].expand(-1, -count % _RUN, -1)], dim=1)
        chunk = x.shape[:2].numel() if x.is_cuda else _CPU_CHUNK // max(self.config.second) // _RUN * _RUN
        winners = []
        for groups in x.split(max(1, chunk // x.shape[1])):
            local = [self.first(part) for part in groups.split(chunk, dim=1)]
            top, first = _best([_run_max(part) for part in local], chunk)
            bias = self.pooled(top)[:, None]
            second = _best([_run_max(self._second_block(part, bias)) for part in local], chunk)[1]
            winners.append(torch.cat([first, second], dim=1))
        return torch.cat(winners).clamp_max(count - 1)


def _run_max(values: Tensor) -> tuple[Tensor, Tensor]:
    """`values.max(dim=1)` in two steps, since `amax` is vectorised and `max` is not."""
    runs = values.unflatten(1, (-1, _RUN))  # (group, run, _RUN, feature)
    top, run = runs.amax(dim=2).max(dim=1)
    within = runs.gather(1, run[:, None, None].expand(-1, 1, _RUN, -1))[:, 0].max(dim=1).indices
    return top, run * _RUN + within


def _best(chunks: list[tuple[Tensor, Tensor]], chunk: int) -> tuple[Tensor, Tensor]:
    """The maxima and their positions over all chunks, from those of each."""
    values, positions = (torch.stack(column) for column in zip(*chunks, strict=True))
    top, which = values.max(dim=0)
    return top, which * chunk + positions.gather(0, which[None])[0]
