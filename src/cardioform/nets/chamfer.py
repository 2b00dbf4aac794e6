"""The Chamfer distance, with a gradient."""

import logging
from functools import cache
from importlib.util import find_spec

import numpy as np
import torch
from torch import Tensor

from cardioform.anatomy.neighbours import nearest
from cardioform.nets.device import first_line

log = logging.getLogger(__name__)


def chamfer(a: Tensor, b: Tensor) -> Tensor:
    """The papers' distance (unsquared, the mean of both directions) between clouds (..., n, 3) and (..., m, 3)."""
    return (one_way(a, b) + one_way(b, a)) / 2


def one_way(queries: Tensor, points: Tensor) -> Tensor:
    """The mean distance from `queries` (..., m, 3) to the nearest of `points` (..., n, 3)."""
    shape, queries, points = queries.shape[:-2], queries.flatten(0, -3).float(), points.flatten(0, -3).float()
    # Only the nearest pairs carry a gradient, so the search needs none, and no distance matrix is ever held.
    closest = points.take_along_dim(nearest_index(points.detach(), queries.detach())[..., None], dim=1)
    return torch.linalg.vector_norm(queries - closest, dim=-1).mean(dim=1).reshape(shape)


def has_kernel(device: torch.device) -> bool:
    """Whether the search stays on this device, without a trip through the CPU."""
    return device.type == "cuda" and find_spec("triton") is not None and _kernel_works(device)


@cache
def _kernel_works(device: torch.device) -> bool:
    """Triton compiles when it is first called, which fails on an old card or with no C compiler."""
    points, queries = (40 * torch.randn(2, n, 3, generator=torch.Generator().manual_seed(n)) for n in (70, 150))
    try:
        found = _on_gpu(points.to(device), queries.to(device)).cpu()
        if torch.equal(found, torch.cdist(queries.double(), points.double()).argmin(dim=-1)):
            return True
        fault = "its answers differ from PyTorch's"
    except Exception as error:  # from the import, the compiler or the driver
        fault = first_line(error)
    log.warning("The Triton kernel cannot be used (%s), so nearest points are found on the CPU, more slowly.", fault)
    return False


def _on_gpu(points: Tensor, queries: Tensor) -> Tensor:
    from cardioform.nets.nearest_kernel import nearest_index_triton

    with torch.cuda.device_of(points):
        return nearest_index_triton(points, queries)


def nearest_index(points: Tensor, queries: Tensor) -> Tensor:
    """For `queries` (group, m, 3), the index (group, m) of the nearest of that group's `points` (group, n, 3)."""
    if has_kernel(points.device):
        return _on_gpu(points, queries)
    pairs = zip(points.cpu().numpy(), queries.cpu().numpy(), strict=True)
    return torch.from_numpy(np.stack([nearest(*pair)[1] for pair in pairs])).to(points.device)
