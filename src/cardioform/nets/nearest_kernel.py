"""Nearest neighbours on a GPU, one tile of distances at a time."""

import torch
import triton
import triton.language as tl
from torch import Tensor

_QUERIES, _POINTS = 128, 32  # in a tile


def nearest_index_triton(points: Tensor, queries: Tensor) -> Tensor:
    groups, count = queries.shape[:2]
    index = torch.empty(groups, count, dtype=torch.int64, device=queries.device)
    # With x, y and z in rows of their own, neighbouring threads read neighbouring addresses.
    _nearest[triton.cdiv(count, _QUERIES), groups](
        points.mT.contiguous(), queries.mT.contiguous(), index, points.shape[1], count, _QUERIES, _POINTS
    )
    return index


@triton.jit
def _nearest(
    points: tl.tensor,
    queries: tl.tensor,
    index: tl.tensor,
    n: tl.constexpr,
    m: tl.constexpr,
    QUERIES: tl.constexpr,
    POINTS: tl.constexpr,
) -> None:
    group = tl.program_id(1)
    rows = tl.program_id(0) * QUERIES + tl.arange(0, QUERIES)
    points += group * 3 * n
    queries += group * 3 * m
    x = tl.load(queries + rows, rows < m, 0.0)[:, None]
    y = tl.load(queries + m + rows, rows < m, 0.0)[:, None]
    z = tl.load(queries + 2 * m + rows, rows < m, 0.0)[:, None]
    # Each cell of the tile keeps its own best, so that threads meet in a reduction only once, at the end.
    best = tl.full((QUERIES, POINTS), float("inf"), tl.float32)
    best_column = tl.zeros((QUERIES, POINTS), tl.int32)
    for start in range(0, n, POINTS):
        columns = start + tl.arange(0, POINTS)
        dx = x - tl.load(points + columns, columns < n, float("inf"))[None, :]
        dy = y - tl.load(points + n + columns, columns < n, 0.0)[None, :]
        dz = z - tl.load(points + 2 * n + columns, columns < n, 0.0)[None, :]
        squared = dx * dx + dy * dy + dz * dz
        best_column = tl.where(squared < best, columns[None, :], best_column)
        best = tl.minimum(squared, best)
    winner = tl.min(tl.where(best == tl.min(best, axis=1)[:, None], best_column, n - 1), axis=1)
    tl.store(index + group * m + rows, winner, rows < m)
