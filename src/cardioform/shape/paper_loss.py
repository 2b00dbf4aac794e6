"""The papers' loss, in the fastest form that the device allows."""

from collections.abc import Callable
from typing import cast

import torch
from torch import Tensor, nn

from cardioform.nets.chamfer import has_kernel
from cardioform.nets.device import has_bfloat16
from cardioform.shape.vae import PointVAE, draw, kl

Loss = Callable[[Tensor, Tensor], Tensor]
"""From clouds and alpha."""


class _Loss(nn.Module):
    def __init__(self, model: PointVAE, beta: float, bfloat16: bool) -> None:
        super().__init__()
        self.model, self.beta, self.halved = model, beta, bfloat16

    def forward(self, clouds: Tensor, alpha: Tensor) -> Tensor:
        with torch.autocast(clouds.device.type, torch.bfloat16, self.halved, cache_enabled=not clouds.is_cuda):
            posterior = self.model.posterior(clouds)
            return self.model.reconstruction_loss(draw(*posterior), clouds, alpha) + self.beta * kl(*posterior)


def paper_loss(model: PointVAE, beta: float, example: Tensor, bfloat16: bool | None = None) -> Loss:
    """The loss for batches shaped like `example`. On a GPU, each pass is replayed as one CUDA graph."""
    loss = _Loss(model, beta, has_bfloat16(example.device) if bfloat16 is None else bfloat16)
    if not has_kernel(example.device):
        return loss
    with torch.random.fork_rng([example.device]):  # or a resumed training would draw other noise in its first step
        return cast(Loss, torch.cuda.make_graphed_callables(loss, (example.clone(), example.new_ones(()))))
