"""From a Heart to its code, and back."""

import numpy as np
import torch

from cardioform.anatomy.heart import POINTS, Heart
from cardioform.anatomy.neighbours import chamfer_mm
from cardioform.anatomy.separate import separate
from cardioform.anatomy.shell import RINGS, SPOKES, heart_from_shells
from cardioform.anatomy.surface import fit_shells
from cardioform.errors import CardioformError
from cardioform.nets.decoder import ShellDecoder
from cardioform.shape.refine import refine as refine_code
from cardioform.shape.vae import PointVAE

_SUBSETS = 4


def code_names(latent: int) -> list[str]:
    return [f"z{number:02}" for number in range(1, latent + 1)]


def subsets(points: np.ndarray, size: int, count: int) -> np.ndarray:
    """From clouds (..., n, 3), `count` subsets (count, ..., size, 3) that do not depend on the points' order.

    They are disjoint while there are points enough; after that, points repeat.
    """
    bits = np.ascontiguousarray(points, np.float32).view(np.uint32).astype(np.uint64)
    keys = bits @ np.array([0x9E3779B97F4A7C15, 0xC2B2AE3D27D4EB4F, 0xD6E8FEB86659FD93], np.uint64)
    order = np.argsort(keys, axis=-1)[..., np.arange(size * count) % points.shape[-2]]
    chosen = np.take_along_axis(points, order[..., None], axis=-2)
    return np.moveaxis(chosen.reshape(*points.shape[:-2], count, size, 3), -3, 0)


@torch.no_grad()
def encode(model: PointVAE, heart: Heart, refine: bool = True, shells: np.ndarray | None = None) -> np.ndarray:
    """The heart's code. The papers' decoder is too slow to refine against, so its codes are the encoder's own.

    Give `shells` if `fit_shells` of the model's phases and surfaces is at hand.
    """
    config = model.config
    heart = heart.select(config.phases, config.surfaces)
    count = min(_SUBSETS, max(1, heart.points.shape[2] // config.input_points))
    clouds = torch.from_numpy(subsets(heart.points, config.input_points, count)).flatten(1, 2)
    code = model.posterior(clouds.to(model.encoder.labels.device))[0].mean(dim=0).cpu().numpy()
    if refine and isinstance(model.decoder, ShellDecoder):
        return refine_code(model.decoder, fit_shells(heart) if shells is None else shells, code)
    return code


def decode(model: PointVAE, code: np.ndarray, count: int = POINTS) -> Heart:
    """The heart of a code, with `count` points a surface, or as many as the papers' decoder makes."""
    return decode_with_shells(model, code, count)[0]


@torch.no_grad()
def decode_with_shells(model: PointVAE, code: np.ndarray, count: int = POINTS) -> tuple[Heart, np.ndarray | None]:
    """`decode`, and the heart's shells if the decoder made them on the way."""
    config = model.config
    if isinstance(model.decoder, ShellDecoder):
        shells = decode_shells(model, code)
        return heart_from_shells(shells, np.random.default_rng(0), config.phases, config.surfaces, count), shells
    dense = model.decoder(_batch(model, code))[1][0].unflatten(0, (len(config.phases), -1))
    return Heart(dense.cpu().numpy(), config.phases, config.surfaces, np.eye(4)), None


@torch.no_grad()
def decode_shells(model: PointVAE, code: np.ndarray) -> np.ndarray:
    """The shells (phase, surface, RINGS, SPOKES, 3) of a code."""
    if not isinstance(model.decoder, ShellDecoder):
        return fit_shells(decode(model, code))
    shells = model.decoder.shells(_batch(model, code)).cpu().numpy()
    return separate(shells.reshape(len(model.config.phases), -1, RINGS, SPOKES, 3), model.config.surfaces, unfold=True)


def reconstruction_error_mm(heart: Heart, decoded: Heart) -> np.ndarray:
    """The Chamfer distance (phase, surface) from each surface of `decoded` to the same one of `heart`."""
    pairs = zip(heart.select(decoded.phases, decoded.surfaces).points, decoded.points, strict=True)
    return np.array([[chamfer_mm(a, b) for a, b in zip(*pair, strict=True)] for pair in pairs])


def _batch(model: PointVAE, code: np.ndarray) -> torch.Tensor:
    if np.shape(code) != (model.config.latent,) or not np.isfinite(code).all():
        raise CardioformError(f"Expected a code of {model.config.latent} finite numbers, got {code}.")
    return torch.tensor(np.asarray(code, np.float32)[None], device=model.encoder.labels.device)
