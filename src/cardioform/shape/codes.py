"""From a Heart to its code, and back."""

from dataclasses import replace

import numpy as np
import torch

from cardioform.anatomy.heart import POINTS, Heart
from cardioform.anatomy.neighbours import chamfer_mm
from cardioform.anatomy.phases import Phase, name_frames
from cardioform.anatomy.separate import separate
from cardioform.anatomy.shell import RINGS, SPOKES, Shells, heart_from_shells
from cardioform.anatomy.surface import MIN_POINTS, fit_shells
from cardioform.errors import CardioformError
from cardioform.nets.shell_decoder import ShellDecoder
from cardioform.nets.shell_distance import distance_terms
from cardioform.shape.beat import needs_beat, resample_beat
from cardioform.shape.point_vae import PointVAE

_SUBSETS = 4
"""An encoder that max-pools reads so many subsets of a heart's points, and their codes are averaged."""
PRIOR_MM = 0.002
"""The cost of a squared unit of code. It pins down components that move no surface."""
_STEPS = 12
_NUDGE = 0.02  # the step of the finite differences, in SDs of the code


def code_names(latent: int) -> list[str]:
    return [f"z{number:02}" for number in range(1, latent + 1)]


def subsets(points: np.ndarray, size: int, count: int) -> np.ndarray:
    """From clouds (..., n, 3), `count` subsets (count, ..., size, 3) that do not depend on the points' order.

    They are disjoint while there are points enough; after that, points repeat.
    """
    bits = np.ascontiguousarray(points, np.float32).view(np.uint32).astype(np.uint64)
    # Any large odd multipliers would do: they hash each point to its place in the order.
    keys = bits @ np.array([0x9E3779B97F4A7C15, 0xC2B2AE3D27D4EB4F, 0xD6E8FEB86659FD93], np.uint64)
    order = np.argsort(keys, axis=-1)[..., np.arange(size * count) % points.shape[-2]]
    chosen = np.take_along_axis(points, order[..., None], axis=-2)
    return np.moveaxis(chosen.reshape(*points.shape[:-2], count, size, 3), -3, 0)


@torch.no_grad()
def encode(model: PointVAE, heart: Heart | Shells, refine: bool = True, shells: Shells | None = None) -> np.ndarray:
    """The code (latent,) of a heart, in SDs of the model's training hearts.

    Args:
        model: From `load_vae`.
        heart: It needs the model's phases and surfaces. For a model of the whole beat, give `cohort.beat(subject)`.
        refine: For a default model from before release 0.4.0, refine the code against the surfaces. Others ignore it.
        shells: `fit_shells(heart)`, if that is at hand.

    >>> model = cf.load_vae()
    >>> code = cf.encode(model, cf.decode(model, np.zeros(16)))
    >>> bool(np.abs(code).max() < 0.5)
    True
    """
    config = model.config
    if not isinstance(heart, Heart):
        at_phases = resample_beat if needs_beat(config.phases) else Shells.select
        shells = at_phases(heart, config.phases, config.surfaces)
        heart = heart_from_shells(shells, np.random.default_rng(0))
    heart = heart.select(config.phases, config.surfaces)
    if config.encoder.anchors and not config.narrow:
        clouds = torch.tensor(heart.points).flatten(0, 1)[None]
    else:
        count = min(_SUBSETS, max(1, heart.points.shape[2] // config.input_points))
        clouds = torch.from_numpy(subsets(heart.points, config.input_points, count)).flatten(1, 2)
    code = model.posterior(clouds.to(model.encoder.labels.device))[0].mean(dim=0).cpu().numpy()
    if refine and isinstance(model.decoder, ShellDecoder) and not config.encoder.anchors:
        shells = shells.select(config.phases, config.surfaces) if shells else fit_shells(heart)
        return refine_code(model.decoder, shells.vertices, code)
    return code


@torch.no_grad()
def decode(model: PointVAE, code: np.ndarray, count: int = POINTS) -> Heart:
    """The heart of a `code` (latent,), by a `model` from `load_vae`.

    It has `count` points a surface, or the very points that the papers' decoder makes.
    """
    if isinstance(model.decoder, ShellDecoder):
        return decode_with_shells(model, code, count)[0]
    return _heart(model, model.decoder(_batch(model, code))[1])


def _heart(model: PointVAE, clouds: torch.Tensor) -> Heart:
    config = model.config
    return Heart(
        clouds[0].unflatten(0, (len(config.phases), -1)).cpu().numpy(), config.phases, config.surfaces, np.eye(4)
    )


def decode_with_shells(model: PointVAE, code: np.ndarray, count: int = POINTS) -> tuple[Heart, Shells]:
    """A heart to measure and mesh, whose points lie on `decode_shells`, and those shells."""
    shells = decode_shells(model, code)
    return heart_from_shells(shells, np.random.default_rng(0), count), shells


@torch.no_grad()
def decode_shells(model: PointVAE, code: np.ndarray) -> Shells:
    """The surfaces of a code, parted where they touch.

    Those of the papers' decoder are fitted to its coarse points. Its dense ones hedge, in a layer too thick for the RV.
    """
    config = model.config
    if isinstance(model.decoder, ShellDecoder):
        vertices = model.decoder.shells(_batch(model, code)).cpu().numpy()
        shells = Shells(vertices.reshape(len(config.phases), -1, RINGS, SPOKES, 3), config.phases, config.surfaces)
    else:
        coarse = model.decoder.coarse_points(_batch(model, code))
        shells = fit_shells(_heart(model, coarse) if coarse.shape[2] >= MIN_POINTS else decode(model, code))
    return with_events(separate(shells, unfold=True))


def with_events(shells: Shells) -> Shells:
    """A model of numbered frames does not know ED and ES, which are then its largest LV and its smallest."""
    if shells.has("ED", "lv_endo") or shells.has("ES", "lv_endo") or "lv_endo" not in shells.surfaces:
        return shells
    sizes = [shells.volume_ml(phase, "lv_endo") for phase in shells.phases]
    events = {index: str(name) for name, index in name_frames(sizes, {}, False, False).items()}
    return replace(shells, phases=tuple(Phase(name, event=events.get(n)) for n, name in enumerate(shells.phases)))


def reconstruction_error_mm(heart: Heart, decoded: Heart) -> np.ndarray:
    """The Chamfer distance (phase, surface) from each surface of `decoded` to the same one of `heart`."""
    pairs = zip(heart.select(decoded.phases, decoded.surfaces).points, decoded.points, strict=True)
    return np.array([[chamfer_mm(a, b) for a, b in zip(*pair, strict=True)] for pair in pairs])


def _batch(model: PointVAE, code: np.ndarray) -> torch.Tensor:
    if np.shape(code) != (model.config.latent,) or not np.isfinite(code).all():
        raise CardioformError(f"Expected a code of {model.config.latent} finite numbers, got {code}.")
    return torch.tensor(np.asarray(code, np.float32)[None], device=model.encoder.labels.device)


@torch.no_grad()
def refine_code(decoder: ShellDecoder, shells: np.ndarray, start: np.ndarray) -> np.ndarray:
    """The code near `start` whose surfaces are closest to `shells`, by reweighted Gauss-Newton steps."""
    target = shells.reshape(-1, RINGS, SPOKES, 3).astype(np.float32)
    code, identity = start.astype(np.float32), np.eye(len(start), dtype=np.float32)
    for _ in range(_STEPS):
        nudged = decoder.shells(torch.from_numpy(np.vstack([code, code + _NUDGE * identity])).to(decoder.mean.device))
        current, slopes = nudged[0].cpu().numpy(), ((nudged[1:] - nudged[0]) / _NUDGE).flatten(1).cpu().numpy()
        _, gradient, blocks = distance_terms(current, target, curvature=True)
        bent = blocks.reshape(-1, 3, 3) @ np.ascontiguousarray(slopes.T).reshape(-1, 3, len(code))
        matrix = slopes @ bent.reshape(-1, len(code)) + PRIOR_MM * identity
        # Reweighting overestimates the curvature of a distance, so a longer step converges sooner.
        step = 1.4 * np.linalg.solve(matrix, slopes @ gradient.ravel() + PRIOR_MM * code)
        step /= max(1, np.abs(step).max())
        code -= step
        if np.abs(step).max() < 0.005:
            break
    return code
