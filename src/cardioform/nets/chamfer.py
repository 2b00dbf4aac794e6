"""The Chamfer distance, with a gradient."""

from importlib.util import find_spec

import numpy as np
import torch
from torch import Tensor

from cardioform.anatomy.neighbours import nearest


def chamfer(a: Tensor, b: Tensor) -> Tensor:
    """The papers' distance (unsquared, the mean of both directions) between clouds (..., n, 3) and (..., m, 3)."""
    first, second = a.flatten(0, -3).float(), b.flatten(0, -3).float()
    return ((_one_way(first, second) + _one_way(second, first)) / 2).reshape(a.shape[:-2])


def _one_way(queries: Tensor, points: Tensor) -> Tensor:
    # Only the nearest pairs carry a gradient, so the search needs none, and no distance matrix is ever held.
    closest = points.take_along_dim(nearest_index(points.detach(), queries.detach())[..., None], dim=1)
    return torch.linalg.vector_norm(queries - closest, dim=-1).mean(dim=1)


def has_kernel(device: torch.device) -> bool:
    """Whether the search stays on this device, without a trip through the CPU."""
    return device.type == "cuda" and find_spec("triton") is not None


def nearest_index(points: Tensor, queries: Tensor) -> Tensor:
    """For `queries` (group, m, 3), the index (group, m) of the nearest of that group's `points` (group, n, 3)."""
    if has_kernel(points.device):
        from cardioform.nets.nearest_kernel import nearest_index_triton

        return nearest_index_triton(points, queries)
    pairs = zip(points.cpu().numpy(), queries.cpu().numpy(), strict=True)
    return torch.from_numpy(np.stack([nearest(*pair)[1] for pair in pairs])).to(points.device)
