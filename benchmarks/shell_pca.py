"""PCA of shells: the baseline of shape.py."""

import numpy as np
import torch

from cardioform.nets.shell_decoder import ShellDecoder


class ShellPCA:
    """A linear model of shells. `decoder` can be refined against like any other."""

    def __init__(self, shells: np.ndarray, latent: int = 16) -> None:
        self.decoder = ShellDecoder(latent, (), latent, shells.shape[1] * shells.shape[2])
        self.decoder.start_from(torch.from_numpy(shells).float())
        self._projection = self.decoder.projection().numpy()

    def project(self, shells: np.ndarray) -> np.ndarray:
        """The scores (subject, latent) of a stack of hearts' shells."""
        return (shells.reshape(len(shells), -1) - self.decoder.mean.numpy().ravel()) @ self._projection
