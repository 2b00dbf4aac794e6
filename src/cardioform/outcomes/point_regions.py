"""Which regions of a heart drove the score of a model that reads its points."""

from collections.abc import Callable

import numpy as np
import pandas as pd
import torch
from scipy import ndimage

from cardioform.anatomy.heart import Heart
from cardioform.anatomy.shell import RINGS, SPOKES, sample_weights
from cardioform.anatomy.surface import fit_shells
from cardioform.errors import CardioformError
from cardioform.outcomes.multi_objective import PredictionBranch
from cardioform.outcomes.regions import REGIONS, vertex_regions
from cardioform.shape.codes import decode_shells
from cardioform.shape.point_vae import PointVAE

_FADE = 1.0  # vertices over which a change fades into the next region


@torch.no_grad()
def point_contributions(
    vae: PointVAE, branch: PredictionBranch, rows: pd.DataFrame, heart: Callable[[str], Heart], typical_code: np.ndarray
) -> pd.DataFrame:
    """For each subject, how far its score falls when one of the `REGIONS` is given the typical heart's shape.

    Each typical surface is first stretched to fit this heart's, so that size and contraction belong to no region.
    Nothing is added by any region where there is no LV, or the model's hearts are not yet surfaces.
    """
    config, added = vae.config, pd.DataFrame(0.0, rows.index, list(REGIONS))
    try:
        typical = decode_shells(vae, typical_code)
        typical.position(config.phases[0], "lv_endo")
    except CardioformError:
        return added
    for subject, known in zip(rows.index, branch.columns(rows, branch.config.covariates), strict=True):
        own = fit_shells(heart(subject).select(config.phases, config.surfaces)).vertices
        clouds = _clouds(own, typical.vertices, config.surfaces, config.input_points)
        codes = vae.posterior(clouds.to(vae.encoder.labels.device))[0].to(known.device)
        scores = branch.calibration[0] * branch(codes, known.expand(len(codes), -1))
        added.loc[subject] = (scores[0] - scores[1:]).cpu().numpy()
    return added


def _clouds(own: np.ndarray, typical: np.ndarray, surfaces: tuple[str, ...], count: int) -> torch.Tensor:
    """The same points (1 + region, cloud, count, 3) of the heart as it is, and with each region changed."""
    regions = np.concatenate([vertex_regions(phase, surfaces) for phase in own])
    inside = (regions == np.arange(-1, len(REGIONS))[:, None, None, None]).astype(np.float32)
    shares = ndimage.gaussian_filter(inside, _FADE, mode=("nearest", "wrap"), axes=(2, 3))
    own, typical = (shells.reshape(-1, RINGS * SPOKES, 3) for shells in (own, typical))
    rng, clouds = np.random.default_rng(0), []
    for shell, model, share in zip(own, typical, shares.swapaxes(0, 1), strict=True):
        affine = np.column_stack([model, np.ones(len(model))])
        change = affine @ np.linalg.lstsq(affine, shell, rcond=None)[0] - shell
        some = rng.permutation(4 * count)[:count]
        corners, weights = (part[some] for part in sample_weights(shell, 4 * count, rng))
        moved = shell[corners] + share.reshape(len(share), -1, 1)[:, corners] * change[corners]
        clouds.append((weights[..., None] * moved).sum(axis=2))
    return torch.from_numpy(np.stack(clouds, axis=1)).float()
