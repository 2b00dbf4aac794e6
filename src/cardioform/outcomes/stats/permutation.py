"""Permutation tests that hold the family-wise error over many columns.

Freedman and Lane's method (Winkler et al., NeuroImage 92, 2014): fit the covariates alone, shuffle what they leave, and
fit the whole model to that. A column's p-value is the share of shuffles whose largest statistic, anywhere in the
family, reaches its own. People are shuffled whole. In a paired design, each person's differences change sign instead.

Shuffling an ordinary t finds too much where the spread differs between people, as it does between a disease and its
controls. So the t that is shuffled has the sandwich standard error (HC1). Changes of sign need no such help.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from cardioform.errors import CardioformError
from cardioform.outcomes.stats.linear import Design, Effects, Part, fit
from cardioform.outcomes.stats.tfce import Graph, enhance, raise_to_largest

FEWEST_PAIRS = 6
"""With fewer, no two-sided p-value can be under 0.05."""
_TIED = 1 - 1e-4
"""A shuffle that repeats the data must count, although it is computed in single precision."""
_LEAST = np.float32(1e-6)
_VALUES_AT_ONCE, _SHUFFLES_AT_ONCE = 2**24, 256


@dataclass(frozen=True, eq=False)
class Tested(Effects):
    corrected: np.ndarray
    """Each column's p-value, corrected for the whole family."""


def permute(
    family: Iterable[tuple[Design, np.ndarray, Graph | None]], permutations: int, seed: int = 0
) -> list[Tested]:
    """Test every column of each member's values (scan, column). One member at a time is held in memory.

    The statistic is |t|, with threshold-free cluster enhancement where the columns are the points of a graph. The
    designs must number people alike, so that one shuffle serves them all.
    """
    largest, observed = np.zeros(permutations), []
    for design, values, graph in family:
        effects, parts = fit(design, values)
        people = np.arange(design.people.max() + 1)[None]
        t = _statistics(parts, np.ones(people.shape, np.float32) if design.paired else people, values.shape[1])
        observed.append((effects, np.abs(t[0]) if graph is None else enhance(t, graph)[0]))
        done = 0
        for shuffles in _shuffles(design, permutations, seed):
            t, so_far = _statistics(parts, shuffles, values.shape[1]), largest[done : done + len(shuffles)]
            if graph is None:
                np.maximum(so_far, np.abs(t).max(axis=1, initial=0), out=so_far)
            else:
                raise_to_largest(so_far, t, graph)
            done += len(shuffles)
        del values, parts
    largest.sort()
    tested = []
    for effects, statistic in observed:
        p = (1 + permutations - np.searchsorted(largest, statistic * _TIED)) / (1 + permutations)
        tested.append(Tested(**vars(effects), corrected=np.where(np.isnan(effects.t), np.nan, p)))
    return tested


def _shuffles(design: Design, count: int, seed: int) -> Iterator[np.ndarray]:
    """Batches (shuffle, person) of whose place each person takes, or of signs. They depend on the seed alone."""
    rng, people = np.random.default_rng(seed), design.people.max() + 1
    step = int(
        np.clip(_VALUES_AT_ONCE // (len(design.people) * (design.covariates.shape[1] + 1)), 8, _SHUFFLES_AT_ONCE)
    )
    for start in range(0, count, step):
        size = min(step, count - start)
        if design.paired:
            yield np.where(rng.random((size, people)) < 0.5, np.float32(-1), np.float32(1))
        else:
            yield rng.permuted(np.broadcast_to(np.arange(people), (size, people)), axis=1)


def _statistics(parts: list[Part], shuffles: np.ndarray, columns: int) -> np.ndarray:
    t = np.zeros((len(shuffles), columns), np.float32)
    for part in parts:
        t[:, part.columns if len(part.columns) < columns else slice(None)] = shuffled_t(part, shuffles)
    return t


def shuffled_t(part: Part, shuffles: np.ndarray) -> np.ndarray:
    """The statistic (shuffle, column) of each shuffle.

    Shuffling the model's few columns is the same as shuffling the data's many, so all the fits are one matrix product.
    """
    design = part.design
    target = design.tested / np.linalg.norm(design.tested)
    model = np.vstack([target, design.nuisance.T]).astype(np.float32)
    if design.paired:
        along = _products(model[:, None] * shuffles[:, design.owners], part.residuals)
    else:
        places = _among(shuffles, design.owners)
        along = _products(model.take(places, axis=1), part.residuals)
    slope, left = along[0], np.maximum(1 - np.einsum("isc,isc->sc", along, along), _LEAST)
    if not design.paired:
        # The squared residuals, weighted as the slope weighs them, over their plain mean. The covariates' refit is
        # left out of both, which changes nothing for the data as they are.
        squares, cubes = ((target**power).astype(np.float32)[places] for power in (2, 3))
        weighted = squares @ part.squares - slope * (2 * cubes @ part.residuals - slope * float(np.sum(target**4)))
        left *= np.maximum(len(target) * weighted, _LEAST) / np.maximum(1 - slope**2, _LEAST)
    return slope * np.sqrt(design.spare / left)


def _products(moved: np.ndarray, residuals: np.ndarray) -> np.ndarray:
    return (moved.reshape(-1, len(residuals)) @ residuals).reshape(*moved.shape[:2], -1)


def _among(shuffles: np.ndarray, owners: np.ndarray) -> np.ndarray:
    """Shuffles of everyone, as shuffles of these people's rows. Whoever is sent to an absent person follows them on."""
    row = np.full(shuffles.shape[1], -1)
    row[owners] = np.arange(len(owners))
    places = shuffles.take(owners, axis=1)
    if len(owners) < len(row):
        shuffle, column = np.nonzero(row[places] < 0)
        while len(shuffle):
            places[shuffle, column] = onward = shuffles[shuffle, places[shuffle, column]]
            shuffle, column = shuffle[row[onward] < 0], column[row[onward] < 0]
    return row[places]


def paired_test(first: np.ndarray, second: np.ndarray, seed: int = 0, permutations: int = 9999) -> dict[str, float]:
    """Whether `second` differs from `first`, where row i of each is the same person. Pairs with a NaN are left out.

    Args:
        first, second: One value (person,) or a curve (person, sample) for each.

    Returns:
        `pairs`, and a two-sided `p_value` from swapping within pairs. For one value, also the `mean_difference` with
        its 95% interval (`difference_low`, `difference_high`) and `difference_sd`. For a curve, the p-value is that of
        the largest paired t of any sample, and those four describe that sample.
    """
    if first.shape != second.shape:
        raise CardioformError(
            f"Expected as many values on each side of the pairs, got {first.shape} and {second.shape}."
        )
    differences = (np.asarray(second, float) - first).reshape(len(first), int(np.prod(first.shape[1:])))
    differences = differences[np.isfinite(differences).all(axis=1)]
    count = len(differences)
    if count < FEWEST_PAIRS:
        return {"pairs": count} | ({"mean_difference": float(differences.mean())} if count and first.ndim == 1 else {})
    design = Design(np.repeat([0.0, 1.0], count), np.empty((2 * count, 0)), np.tile(np.arange(count), 2), paired=True)
    tested = permute([(design, np.vstack([np.zeros_like(differences), differences]), None)], permutations, seed)[0]
    mean, spread = differences.mean(axis=0), differences.std(axis=0, ddof=1)
    # A difference that is the same in every pair has no t. Only the swap of all the pairs, or of none, equals it.
    if (exact := np.isnan(tested.t) & (mean != 0)).any() or np.isnan(tested.t).all():
        at = int(np.abs(mean * exact).argmax())
        low = high = mean[at]
        p_value = max(2.0 ** (1 - count), 1 / (1 + permutations)) if exact.any() else 1.0
    else:
        at = int(np.nanargmax(np.abs(tested.t)))
        low, high, p_value = (each[at] for each in (*tested.interval, tested.corrected))
    found = {"mean_difference": mean[at], "difference_low": low, "difference_high": high, "difference_sd": spread[at]}
    return {"pairs": count} | {name: float(value) for name, value in (found | {"p_value": p_value}).items()}
