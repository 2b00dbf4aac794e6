"""Running a segmenter: find the heart in the whole image, then label it through a window."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from scipy import ndimage
from torch import Tensor

from cardioform.anatomy.slices import LV, MYOCARDIUM, SHORT_AXIS
from cardioform.segmentation.masks import clean, expected_dice, trim
from cardioform.segmentation.network import Segmenter
from cardioform.segmentation.window import SHAPE, Window, heart_pose, normalise, sample, to_mm, with_neighbours

QUICK = ((0.0, 1, 1.0),)
CAREFUL = ((-0.2, 1, 1.0), (0.2, -1, 1.0), (0.1, 1, 0.9), (-0.1, -1, 0.9), (0.0, 1, 1.1), (0.0, -1, 1.1))
"""Augmentations to average, each a turn in radians, a mirroring and a scale."""
_SEARCH_SLICES = 4
_SEARCH_MM = 450
_MARGIN_MM = 14
_PIXELS_AT_ONCE = 70_000
"""Few enough for the features to stay in the processor's cache."""


@dataclass(frozen=True, eq=False)
class Prediction:
    labels: np.ndarray
    """uint8 of shape (slice, i, j)."""
    certainty: float
    """The expected Dice of the labels, if the network's probabilities were true."""
    doubtful: float
    """How many of the LV's voxels would then be expected to be wrong."""


def find_heart(model: Segmenter, images: np.ndarray, pixel_mm: np.ndarray) -> Window | None:
    """A window that holds the heart in a short-axis stack (slice, i, j), or None if there is no LV."""
    step = model.architecture.pixel_mm
    field = Window.turned(np.zeros(2), 0, step, _sides(np.minimum(pixel_mm * images.shape[1:], _SEARCH_MM) / step))
    rows = np.unique(np.linspace(0, len(images) - 1, _SEARCH_SLICES + 2)[1:-1].round().astype(int))
    seen = sample(normalise(images, pixel_mm), pixel_mm, field.points_mm())
    chances = _chances(model, seen[with_neighbours(len(images))[rows]]).sum(0).numpy()
    # Only the LV has both blood and muscle about it in slice after slice.
    blood, muscle = (ndimage.gaussian_filter(chances[label, ::4, ::4], 15 / (4 * step)) for label in (LV, MYOCARDIUM))
    i, j = np.unravel_index((blood * muscle).argmax(), blood.shape)
    around = Window.turned(field.points_mm()[4 * i, 4 * j].numpy().astype(float), 0, step, (144, 144))
    labels = predict(model, images, pixel_mm, around).labels
    if not (labels == LV).any():
        return None
    centre_mm, angle = heart_pose(labels, pixel_mm, SHORT_AXIS)
    return window_over(to_mm(np.argwhere(labels.any(0)), images, pixel_mm), centre_mm, angle, step)


def window_over(points_mm: np.ndarray, centre_mm: np.ndarray, angle: float, step_mm: float) -> Window:
    """The window with this centre and heading that holds the points with a margin."""
    steps = Window.turned(centre_mm, angle, step_mm, SHAPE).steps_mm
    reach = np.abs((points_mm - centre_mm) @ np.linalg.inv(steps)).max(0) + _MARGIN_MM / step_mm
    return Window(centre_mm, steps, _sides(np.maximum(2 * reach, SHAPE)))


def predict(model: Segmenter, images: np.ndarray, pixel_mm: np.ndarray, window: Window) -> Prediction:
    """Label a stack (slice, i, j) on its own grid, with one quick look through the window."""
    chances = chances_of(model, normalise(images, pixel_mm), pixel_mm, window, QUICK)
    return labelled(chances, pixels_under(window, images.shape[1:], pixel_mm), images.shape)


def pixels_under(window: Window, shape: Sequence[int], pixel_mm: np.ndarray) -> tuple[slice, slice]:
    """The rows and columns of an image that hold the window."""
    size = np.array(shape)
    corners = window.points_mm()[[0, 0, -1, -1], [0, -1, 0, -1]].numpy() / pixel_mm + (size - 1) / 2
    low = np.clip(np.floor(corners.min(0)), 0, size - 1).astype(int)
    high = np.clip(np.ceil(corners.max(0)), low + 1, size).astype(int)
    return slice(low[0], high[0]), slice(low[1], high[1])


def chances_of(
    model: Segmenter,
    normalised: Tensor,
    pixel_mm: np.ndarray,
    window: Window,
    augmentations: tuple[tuple[float, int, float], ...],
) -> Tensor:
    """Each label's chance (slice, 3, i, j) in the pixels under the window, as the mean of several augmentations."""
    size, neighbours = np.array(normalised.shape[1:]), with_neighbours(len(normalised))
    low, high = np.transpose([(side.start, side.stop) for side in pixels_under(window, normalised.shape[1:], pixel_mm)])
    pixels = Window((low + high - size) / 2 * pixel_mm, np.diag(pixel_mm), (high[0] - low[0], high[1] - low[1]))
    total = torch.zeros(len(normalised) * 3, *pixels.shape)
    for turn, mirror, scale in augmentations:
        change = Window.turned(window.centre_mm, turn, scale, SHAPE).steps_mm * [[1], [mirror]]
        view = Window(window.centre_mm, change @ window.steps_mm, window.shape)
        chances = _chances(model, sample(normalised, pixel_mm, view.points_mm())[neighbours[:, ::mirror].copy()])
        back = (pixels.points_mm() - torch.from_numpy(view.centre_mm)) @ torch.from_numpy(np.linalg.inv(view.steps_mm))
        total += sample(chances[:, 1:].flatten(0, 1), np.ones(2), back.float())
    return total.unflatten(0, (-1, 3)) / len(augmentations)


def labelled(inside: Tensor, box: tuple[slice, slice], shape: Sequence[int]) -> Prediction:
    """The likeliest labels, cleaned, in a stack of this shape, given their chances within a box of it."""
    every = torch.cat([1 - inside.sum(1, keepdim=True), inside], 1)
    kept = trim(clean(every.max(1).indices.byte().numpy()), every.numpy())
    labels = np.zeros(shape, np.uint8)
    labels[:, box[0], box[1]] = kept
    chances = inside.numpy()
    doubtful = np.abs((kept == LV) - chances[:, 0]).sum()
    return Prediction(labels, expected_dice(kept[:, None] == np.arange(1, 4)[:, None, None], chances), float(doubtful))


@torch.no_grad()
def _chances(model: Segmenter, images: Tensor) -> Tensor:
    device = next(model.parameters()).device
    count = max(1, _PIXELS_AT_ONCE // images[0, 0].numel()) if device.type == "cpu" else len(images)
    return torch.cat([model(batch.to(device)).softmax(1).cpu() for batch in images.split(count)])


def _sides(pixels: np.ndarray) -> tuple[int, int]:
    height, width = (16 * int(np.ceil(side / 16)) for side in pixels)
    return height, width
