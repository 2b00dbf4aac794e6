"""Stratified splits that never part one person's scans."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from cardioform.outcomes.stats.labels import Labels

INNER_SHARE, PAPER_INNER_SHARE = 0.2, 5 / 75
"""The share of its training subjects that a network keeps back, to stop and calibrate on."""


def link(keys: Sequence[pd.Series]) -> np.ndarray:
    """Number the rows so that any two joined by a chain of equal keys share a number. Missing keys join nothing."""
    count = len(keys[0])
    rows, firsts = [], []
    for key in keys:
        codes = pd.factorize(key)[0]
        rows.append(np.flatnonzero(codes >= 0))
        first = np.unique(codes[rows[-1]], return_index=True)[1]
        firsts.append(rows[-1][first[codes[rows[-1]]]])
    ends = np.concatenate(rows), np.concatenate(firsts)
    return connected_components(coo_array((np.ones(len(ends[0])), ends), (count, count)), directed=False)[1]


def _ranks(labels: Labels, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """For each row: its person's place in a shuffle that puts the cases first, and whether that person is a case."""
    person = np.unique(labels.person, return_inverse=True)[1]
    case = np.bincount(person, labels.event) > 0
    return np.lexsort((rng.random(len(case)), ~case)).argsort()[person], case[person]


def folds(labels: Labels, count: int, rng: np.random.Generator) -> list[np.ndarray]:
    """`count` masks that share out the rows, and the cases, evenly."""
    fold = _ranks(labels, rng)[0] % count
    return [fold == number for number in range(count)]


def hold_out(labels: Labels, share: float, rng: np.random.Generator) -> np.ndarray:
    """A mask of that share of the people with and without the outcome, and at least one of each."""
    return _first(labels, [max(1, round(share * count)) for count in labels.people], rng)


def hold_out_people(person: np.ndarray, share: float, rng: np.random.Generator) -> np.ndarray:
    """`hold_out`, where there is no outcome. A share of 0 holds out no one."""
    nobody = np.zeros(len(person), bool)
    return hold_out(Labels(nobody, person), share, rng) if share else nobody


def balance(labels: Labels, rng: np.random.Generator) -> np.ndarray:
    """A mask of as many people with the outcome as without."""
    return _first(labels, [min(labels.people)] * 2, rng)


def _first(labels: Labels, counts: list[int], rng: np.random.Generator) -> np.ndarray:
    rank, case = _ranks(labels, rng)
    return np.where(case, rank < counts[0], rank < labels.people[0] + counts[1])
