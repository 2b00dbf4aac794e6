"""A small encoder of fitted shells, which guides the training of the point encoder and the shell decoder."""

from typing import Any

import torch
from torch import Tensor, nn

from cardioform.nets.weights import mlp


class Guide(nn.Module):
    """From a heart's standardised scores on the decoder's modes to its code. It starts as PCA, as the decoder does.

    A point encoder needs thousands of steps to see fine detail, and a decoder trained behind it forgets that detail
    meanwhile. With the guide, the decoder has good codes from the first step, and the encoder learns to match them.
    """

    def __init__(self, modes: int, latent: int) -> None:
        super().__init__()
        self.linear = nn.Parameter(torch.eye(latent, modes))
        self.extra: Any = mlp([modes, 128, 128, latent], nn.SiLU)
        for parameter in self.extra[-1].parameters():
            nn.init.zeros_(parameter)

    def forward(self, scores: Tensor, spread: Tensor) -> Tensor:
        return scores @ self.linear.T + self.extra(scores * spread)

    @torch.no_grad()
    def rebase(self, offset: Tensor, forward: Tensor) -> None:
        """From now on, give `forward @ (code - offset)`."""
        self.extra[-1].bias.copy_(forward @ (self.extra[-1].bias - offset))
        for weight in (self.linear, self.extra[-1].weight):
            weight.copy_(forward @ weight)
