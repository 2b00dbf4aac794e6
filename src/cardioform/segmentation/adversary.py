"""An adversarial loss: a critic learns to tell a network's masks from true ones, and the network learns to fool it."""

import torch
from torch import Tensor, nn
from torch.nn import functional

_WEIGHT = 0.05


class Critic(nn.Sequential):
    """Scores patches of a mask over its image."""

    def __init__(self) -> None:
        super().__init__(
            *(nn.Conv2d(5, 16, 4, 2, 1), nn.LeakyReLU(0.2)),
            *(nn.Conv2d(16, 32, 4, 2, 1), nn.LeakyReLU(0.2)),
            *(nn.Conv2d(32, 48, 4, 2, 1), nn.LeakyReLU(0.2)),
            nn.Conv2d(48, 1, 3),
        )

    def loss(self, images: Tensor, chances: Tensor, shares: Tensor) -> Tensor:
        """Both players' losses in one sum. Each term's gradient reaches only its own player."""
        found, true = (torch.cat([images[:, 1:2], masks], 1) for masks in (chances, shares))
        frozen = {name: parameter.detach() for name, parameter in self.named_parameters()}
        fooling = functional.softplus(-torch.func.functional_call(self, frozen, found)).mean()
        telling = functional.softplus(self(found.detach())).mean() + functional.softplus(-self(true)).mean()
        return _WEIGHT * (fooling + telling)
