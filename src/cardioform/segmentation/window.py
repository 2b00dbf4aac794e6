"""What the network looks at: evenly lit images, through a window that is turned to follow the heart."""

from dataclasses import dataclass

import numpy as np
import torch
from scipy import ndimage
from torch import Tensor
from torch.nn import functional

from cardioform.anatomy.slices import LV, RV, SHORT_AXIS
from cardioform.segmentation.masks import opening

SHAPE = (112, 96)
"""The window that training uses, along and across the heading."""
_LIGHT_MM = 40.0
_BRIGHTEST = 4.0  # normalised intensities are clipped here


def normalise(images: np.ndarray, pixel_mm: np.ndarray) -> Tensor:
    """Divide images (n, h, w) by their local brightness, which removes the scanner's units and the coils' shading."""
    values = torch.from_numpy(np.nan_to_num(np.array(images, np.float32, order="C"), copy=False))[:, None]
    values -= values.amin((2, 3), keepdim=True)
    cell = [max(1, min(round(_LIGHT_MM / 4 / mm), side)) for mm, side in zip(pixel_mm, images.shape[1:], strict=True)]
    power = functional.avg_pool2d(values.square(), cell, ceil_mode=True).numpy()
    power = ndimage.gaussian_filter(power, _LIGHT_MM / (pixel_mm * cell), axes=(2, 3))
    light = torch.from_numpy(np.sqrt(power + 0.1 * power.mean((2, 3), keepdims=True)) + 1e-20)
    return (values / functional.interpolate(light, images.shape[1:], mode="bilinear")).clamp_(max=_BRIGHTEST)[:, 0]


@dataclass(frozen=True, eq=False)
class Window:
    """A grid laid over an image. Positions are millimetres along the image's two axes, from the image's centre."""

    centre_mm: np.ndarray
    steps_mm: np.ndarray
    """Row k is the step from one grid point to the next along the grid's axis k."""
    shape: tuple[int, int]

    @classmethod
    def turned(cls, centre_mm: np.ndarray, angle: float, step_mm: float, shape: tuple[int, int]) -> "Window":
        cos, sin = np.cos(angle), np.sin(angle)
        return cls(centre_mm, step_mm * np.array([[cos, sin], [-sin, cos]]), shape)

    def points_mm(self) -> Tensor:
        """The grid's positions (h, w, 2)."""
        first, second = (torch.arange(side) - (side - 1) / 2 for side in self.shape)
        steps = torch.from_numpy(self.steps_mm).float()
        return first[:, None, None] * steps[0] + (second[:, None] * steps[1] + torch.from_numpy(self.centre_mm).float())


def sample(images: Tensor, pixel_mm: np.ndarray, points_mm: Tensor) -> Tensor:
    """Interpolate images (n, h, w) at a grid of positions, with zero outside them."""
    grid = (points_mm / torch.from_numpy(pixel_mm * images.shape[1:] / 2).float()).flip(-1)
    return functional.grid_sample(images[None], grid[None].to(images.device), align_corners=False)[0]


def to_mm(pixels: np.ndarray, images: np.ndarray, pixel_mm: np.ndarray) -> np.ndarray:
    """Pixel indices as positions from the centre of the images."""
    return (pixels - (np.array(images.shape[-2:]) - 1) / 2) * pixel_mm


def heart_pose(labels: np.ndarray, pixel_mm: np.ndarray, view: str) -> tuple[np.ndarray, float]:
    """The centre of the heart in labels (n, h, w), and its heading: to the RV in short axis, else to the base."""

    def centroid(mask: np.ndarray) -> np.ndarray:
        index = np.argwhere(mask)[:, 1:]
        return to_mm(index.mean(0), labels, pixel_mm) if len(index) else np.zeros(2)

    centre = centroid(labels > 0)
    if view == SHORT_AXIS:
        heading = centroid(labels == RV) - centre
    else:
        heading = centroid(opening(labels)) - centroid(labels == LV)
    return centre, float(np.arctan2(heading[1], heading[0]))


def with_neighbours(count: int) -> np.ndarray:
    """For each slice of a stack, the slices that the network is given. An end slice stands in for what it lacks."""
    return np.clip(np.arange(count)[:, None] + [-1, 0, 1], 0, count - 1)
