"""Laplace's equation on tetrahedra, by linear finite elements, and distances along its solutions."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numba
import numpy as np
from scipy import sparse
from scipy.sparse.linalg import LinearOperator, cg, splu

from cardioform.anatomy.elements import between, cross, dot, incidence, row
from cardioform.errors import CardioformError

_TOLERANCE, _FAR_TOLERANCE = 5e-4, 1e-4
_BLOCK_EDGES = 4  # the side of the blocks of nodes that make up the coarse problem
_compiled = numba.njit(cache=True, fastmath=True, error_model="numpy")


class Cut(NamedTuple):
    """A boundary inside the mesh. It crosses each edge between two parts, so that no remeshing is needed."""

    part: np.ndarray
    """Each node's part."""
    gap: np.ndarray
    """Each node's distance from the cut, in any unit."""
    value: np.ndarray
    """A field whose values hold on the cut."""

    @staticmethod
    def at(part: np.ndarray, level: np.ndarray, value: np.ndarray | float) -> "Cut":
        """The cut between parts, where `level` passes 0."""
        values = np.broadcast_to(value, len(part)).astype(np.float32)
        return Cut(part.astype(np.uint8), np.abs(level).astype(np.float32) + np.float32(1e-9), values)


@dataclass(frozen=True, eq=False)
class Laplacian:
    """The edges of node i lead to `linked[first[i]:first[i + 1]]`, and `weight` is minus their stiffness."""

    nodes: np.ndarray
    first: np.ndarray
    linked: np.ndarray
    weight: np.ndarray

    @staticmethod
    def of(nodes: np.ndarray, tets: np.ndarray) -> "Laplacian":
        nodes = np.ascontiguousarray(nodes, np.float32)
        return Laplacian(nodes, *_assemble(nodes, tets, *incidence(tets, len(nodes))))

    @cached_property
    def edge_mm(self) -> float:
        """The mean length of a sample of the edges."""
        slots = np.arange(0, len(self.linked), 97)
        starts = np.searchsorted(self.first, slots, "right") - 1
        return float(np.linalg.norm(self.nodes[starts] - self.nodes[self.linked[slots]], axis=1).mean())

    def solve(
        self,
        *fixed: tuple[np.ndarray, float],
        cut: Cut | None = None,
        far: bool = False,
        guess: np.ndarray | None = None,
    ) -> np.ndarray:
        """The harmonic field that has each value on its nodes, and no flux through the rest of the boundary.

        `far` says that some nodes are many elements from any fixed value, so that a coarse problem saves time.
        So does a `guess`.
        """
        field, free = np.zeros(len(self.nodes), np.float32), np.diff(self.first) > 0
        for nodes, value in fixed:
            field[nodes], free[nodes] = value, False
        place = np.where(free, np.cumsum(free, dtype=np.int32) - 1, -1).astype(np.int32)
        *layout, diagonal, load = _reduce(self.first, self.linked, self.weight, place, field, *self._or_none(cut))
        if not len(load):
            return field
        matrix = sparse.csr_array(tuple(layout), (len(load), len(load)))
        correct = self._coarse_solver(matrix, free) if far else lambda _: 0
        inverse = LinearOperator(matrix.shape, lambda rest: rest / diagonal + correct(rest), dtype=np.float32)
        start = None if guess is None else guess[free].astype(np.float32)
        tolerance = _FAR_TOLERANCE if far else _TOLERANCE
        field[free], unfinished = cg(matrix, load, start, rtol=tolerance, maxiter=5000, M=inverse)
        if unfinished:
            raise CardioformError("Laplace's equation has no solution on this mesh. Check it for flat elements.")
        return field

    def gradient(self, field: np.ndarray, cut: Cut | None = None) -> np.ndarray:
        """At each node, the slope that best fits its neighbours, on its own side of any cut."""
        return _gradient(self.nodes, self.first, self.linked, field.astype(np.float32), *self._or_none(cut))

    def share(
        self, field: np.ndarray, direction: np.ndarray, start_mm: np.ndarray, end_mm: np.ndarray, cut: Cut | None = None
    ) -> np.ndarray:
        """How much of the line through each node lies behind it, by an upwind scheme.

        The lines follow a unit `direction`, in which `field` rises. They begin and end on a cut, and at the nodes
        where `start_mm` and `end_mm` give a distance that is not negative.
        """
        edges = self.nodes, self.first, self.linked, self.weight
        flows, steps, totals = _flows(*edges, field, direction.astype(np.float32), *self._or_none(cut))
        order, behind, ahead = np.argsort(field), start_mm.astype(np.float32), end_mm.astype(np.float32)
        _travel(self.first, self.linked, flows, np.float32(1), steps[0], totals[0], order, behind)
        _travel(self.first, self.linked, flows, np.float32(-1), steps[1], totals[1], order[::-1].copy(), ahead)
        share = np.where(end_mm == 0, 1, np.where(start_mm == 0, 0, behind / np.maximum(behind + ahead, 1e-9)))
        lost = ((behind < 0) | (ahead < 0) | (behind + ahead == 0)) & (start_mm != 0) & (end_mm != 0)
        _fill(self.first, self.linked, self._or_none(cut).part, lost, share)
        return share

    def crossings(self, cut: Cut) -> tuple[np.ndarray, np.ndarray]:
        """The points at which a cut crosses the edges, and those edges' ends (k, 2)."""
        starts = np.repeat(np.arange(len(self.nodes), dtype=np.int32), np.diff(self.first))
        crossed = np.flatnonzero(cut.part.take(starts) < cut.part.take(self.linked))
        a, b = starts[crossed], self.linked[crossed]
        points = self.nodes[a] + (cut.gap[a] / (cut.gap[a] + cut.gap[b]))[:, None] * (self.nodes[b] - self.nodes[a])
        return points, np.column_stack([a, b])

    def _or_none(self, cut: Cut | None) -> Cut:
        return cut or Cut.at(np.zeros(len(self.nodes), np.uint8), np.ones(1), 0)

    def _coarse_solver(self, matrix: sparse.csr_array, free: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
        """Solves for one value in each block of nodes, which carries the far field in one step."""
        side = max(_BLOCK_EDGES * self.edge_mm, 4.0)
        cells = ((self.nodes[free] - self.nodes.min(axis=0)) / side).astype(np.int32)
        block = np.unique(cells @ np.array([1 << 20, 1 << 10, 1]), return_inverse=True)[1].astype(np.int32)
        spread = sparse.csr_array((np.ones(len(block), np.float32), block, np.arange(len(block) + 1, dtype=np.int32)))
        gather = spread.T.tocsr()
        coarse = (gather @ (matrix @ spread)).astype(np.float64)
        # The small shift lets a piece with no fixed value through. It stays at 0.
        coarse.setdiag(coarse.diagonal() * (1 + 1e-6) + 1e-6)
        factors = splu(coarse.tocsc(), "MMD_AT_PLUS_A", diag_pivot_thresh=0, options={"SymmetricMode": True})
        return lambda rest: factors.solve(gather @ rest).astype(np.float32).take(block)


@_compiled
def _assemble(
    nodes: np.ndarray, tets: np.ndarray, start: np.ndarray, members: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    first, count = np.zeros(len(start), np.int64), 0
    linked, weight = np.empty(3 * len(members), np.uint32), np.empty(3 * len(members), np.float32)
    slots = np.full(len(nodes), -1, np.int64)
    for node in range(len(nodes)):
        for member in range(start[node], start[node + 1]):
            tet = members[member]
            own = (tets[tet, 1] == node) + 2 * (tets[tet, 2] == node) + 3 * (tets[tet, 3] == node)
            others = tets[tet, 0 + (own <= 0)], tets[tet, 1 + (own <= 1)], tets[tet, 2 + (own <= 2)]
            u, v, w = between(nodes, node, others[0]), between(nodes, node, others[1]), between(nodes, node, others[2])
            a, b, c = cross(v, w), cross(w, u), cross(u, v)
            total = (a[0] + b[0] + c[0], a[1] + b[1] + c[1], a[2] + b[2] + c[2])
            scale = 1 / (6 * abs(dot(u, a)) + 1e-4 * dot(u, u) * np.sqrt(dot(u, u)) * (dot(u, a) == 0))
            shares = dot(total, a), dot(total, b), dot(total, c)
            for corner in range(3):
                other = others[corner]
                if slots[other] < first[node]:
                    slots[other], linked[count], weight[count] = count, other, 0
                    count += 1
                weight[slots[other]] += scale * shares[corner]
        first[node + 1] = count
    return first, linked[:count].copy(), weight[:count].copy()


@_compiled
def _crossing(node: int, other: int, gap: np.ndarray, value: np.ndarray) -> tuple[Any, Any]:
    """How far along an edge the cut lies, and its value there."""
    share = max(gap[node] / (gap[node] + gap[other]), np.float32(0.02))
    return share, value[node] + share * (value[other] - value[node])


@_compiled
def _reduce(
    first: np.ndarray,
    linked: np.ndarray,
    weight: np.ndarray,
    place: np.ndarray,
    field: np.ndarray,
    part: np.ndarray,
    gap: np.ndarray,
    value: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """The matrix among the free nodes, which have a `place`, as SciPy's three arrays; its diagonal; and the load."""
    size, count = place.max() + 1, 0
    entries, columns = np.empty(len(linked) + size, np.float32), np.empty(len(linked) + size, np.int32)
    rows, diagonal, load = np.zeros(size + 1, np.int32), np.empty(size, np.float32), np.empty(size, np.float32)
    for node in range(len(place)):
        if place[node] < 0:
            continue
        total = given = 0.0
        for slot in range(first[node], first[node + 1]):
            other, stiffness = linked[slot], weight[slot]
            if part[other] != part[node]:
                # A shorter edge is stiffer. Leaving out those of negative weight keeps the matrix positive definite.
                share, there = _crossing(node, other, gap, value)
                stiffness = max(stiffness, np.float32(0)) / share
                given += stiffness * there
            elif place[other] < 0:
                given += stiffness * field[other]
            else:
                entries[count], columns[count] = -stiffness, place[other]
                count += 1
            total += stiffness
        entries[count], columns[count] = total, place[node]
        count += 1
        rows[place[node] + 1], diagonal[place[node]], load[place[node]] = count, total, given
    return entries[:count], columns[:count], rows, diagonal, load


@_compiled
def _gradient(
    nodes: np.ndarray,
    first: np.ndarray,
    linked: np.ndarray,
    field: np.ndarray,
    part: np.ndarray,
    gap: np.ndarray,
    value: np.ndarray,
) -> np.ndarray:
    slopes = np.empty((len(nodes), 3), np.float32)
    for node in range(len(nodes)):
        xx = yy = zz = np.float32(1e-5)
        xy = xz = yz = dx = dy = dz = np.float32(0)
        for slot in range(first[node], first[node + 1]):
            other = linked[slot]
            (x, y, z), there = between(nodes, node, other), field[other]
            if part[other] != part[node]:
                share, there = _crossing(node, other, gap, value)
                x, y, z = share * x, share * y, share * z
            rise = there - field[node]
            xx, yy, zz, xy, xz, yz = xx + x * x, yy + y * y, zz + z * z, xy + x * y, xz + x * z, yz + y * z
            dx, dy, dz = dx + rise * x, dy + rise * y, dz + rise * z
        a, b, c = (xx, xy, xz), (xy, yy, yz), (xz, yz, zz)
        inverse = cross(b, c), cross(c, a), cross(a, b)
        scale = 1 / max(dot(a, inverse[0]), 1e-20)
        for axis in range(3):
            slopes[node, axis] = scale * dot(inverse[axis], (dx, dy, dz))
    return slopes


@_compiled
def _flows(
    nodes: np.ndarray,
    first: np.ndarray,
    linked: np.ndarray,
    weight: np.ndarray,
    field: np.ndarray,
    direction: np.ndarray,
    part: np.ndarray,
    gap: np.ndarray,
    value: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The flow into a node along each edge that is not cut, and each node's sums (in and out, node).

    The sums are of the flows times the steps that they take, and of the flows alone.
    """
    flows, zero = np.empty(len(linked), np.float32), np.float32(0)
    steps, totals = np.empty((2, len(nodes)), np.float32), np.empty((2, len(nodes)), np.float32)
    for node in range(len(nodes)):
        step_in = step_out = total_in = total_out = zero
        for slot in range(first[node], first[node + 1]):
            other = linked[slot]
            share, there, whole = np.float32(1), field[other], np.float32(1)
            if part[other] != part[node]:
                (share, there), whole = _crossing(node, other, gap, value), zero
            lower, higher = np.float32(there < field[node]), np.float32(there > field[node])
            step = max((lower - higher) * dot(between(nodes, other, node), row(direction, node)), zero)
            flow = max(weight[slot], zero) * step + np.float32(1e-5)
            step_in, step_out = step_in + lower * flow * share * step, step_out + higher * flow * share * step
            total_in, total_out = total_in + lower * flow, total_out + higher * flow
            flows[slot] = whole * (lower - higher) * flow
        steps[0, node], steps[1, node], totals[0, node], totals[1, node] = step_in, step_out, total_in, total_out
    return flows, steps, totals


@_compiled
def _travel(
    first: np.ndarray,
    linked: np.ndarray,
    flows: np.ndarray,
    sense: float,
    steps: np.ndarray,
    totals: np.ndarray,
    order: np.ndarray,
    distance: np.ndarray,
) -> None:
    """In order, each node mixes the distances of the neighbours that flow into it, and adds their steps.

    Obtuse elements can leave a pit in a harmonic field. Nothing flows into it, so its distance stays negative.
    """
    for node in order:
        if distance[node] < 0:
            mixed, known = np.float32(0), totals[node]
            for slot in range(first[node], first[node + 1]):
                flow, before = max(sense * flows[slot], np.float32(0)), distance[linked[slot]]
                mixed += flow * max(before, np.float32(0))
                known -= flow * np.float32(before < 0)
            if known > 1e-3 * totals[node]:
                distance[node] = mixed / known + steps[node] / totals[node]


@_compiled
def _fill(first: np.ndarray, linked: np.ndarray, part: np.ndarray, lost: np.ndarray, values: np.ndarray) -> None:
    """Each `lost` node takes the mean of its neighbours in the same part."""
    nodes = np.flatnonzero(lost)
    values[nodes] = 0.5
    for _ in range(10):
        for node in nodes:
            total = count = 0.0
            for slot in range(first[node], first[node + 1]):
                if part[linked[slot]] == part[node] and not lost[linked[slot]]:
                    total, count = total + values[linked[slot]], count + 1
            if count:
                values[node], lost[node] = total / count, False
