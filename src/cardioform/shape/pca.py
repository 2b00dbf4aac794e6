"""PCA of shells: the baseline, and where the default decoder starts."""

import numpy as np
import torch

from cardioform.anatomy.shell import RINGS, SPOKES, vertex_areas
from cardioform.nets.decoder import DecoderConfig, ShellDecoder


def shell_areas(shells: np.ndarray) -> torch.Tensor:
    """The vertex areas (cloud, RINGS, SPOKES) of one heart's shells."""
    return torch.from_numpy(np.stack([vertex_areas(shell) for shell in shells.reshape(-1, RINGS, SPOKES, 3)])).float()


def start_at_pca(decoder: ShellDecoder, shells: np.ndarray) -> np.ndarray:
    """Give the decoder the mean and area-weighted modes of `shells` (subject, phase, surface, RINGS, SPOKES, 3).

    Returns the matrix that takes flattened, centred shells to their standardised scores.
    """
    return decoder.start_from(torch.from_numpy(shells).float(), shell_areas(shells.mean(axis=0))).numpy()


class ShellPCA:
    """A linear model of shells. `decoder` can be refined against like any other."""

    def __init__(self, shells: np.ndarray, latent: int = 16) -> None:
        self.decoder = ShellDecoder(DecoderConfig(hidden=(), modes=latent), latent, shells.shape[1] * shells.shape[2])
        self._projection = start_at_pca(self.decoder, shells)

    def project(self, shells: np.ndarray) -> np.ndarray:
        """The scores (subject, latent) of a stack of hearts' shells."""
        return (shells.reshape(len(shells), -1) - self.decoder.mean.numpy().ravel()) @ self._projection
