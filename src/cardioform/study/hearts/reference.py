"""Z-scores against reference subjects, adjusted for covariates."""

import logging
from collections.abc import Sequence

import numpy as np
import pandas as pd

from cardioform.errors import CardioformError
from cardioform.formats.tables.cells import numbers_or_none, texts
from cardioform.formats.tables.where import column_of, meets
from cardioform.study.risk.covariates import Covariate

log = logging.getLogger(__name__)


_FEWEST_SPARE = 4
"""Subjects beyond the coefficients of a fit, from whom its SD comes."""
_ENOUGH = 20


def reference_scores(
    values: pd.DataFrame, table: pd.DataFrame, people: pd.Series, reference: str, covariates: Sequence[str]
) -> tuple[pd.DataFrame, pd.Series]:
    """The z-scores of `values` against the rows of `table` that meet the `reference`, and why any row has none."""
    chosen = meets(table, reference) & values.notna().any(axis=1)
    design, why_not = pd.DataFrame({"": 1.0}, table.index), pd.Series("", table.index, object)
    for cells in (column_of(table, name) for name in covariates):
        known = (texts(cells) if (numeric := numbers_or_none(cells)) is None else numeric).notna()
        design = pd.concat([design, Covariate.of(cells, known).encode(cells).where(known, axis=0)], axis=1)
        why_not[~known] = f"z-scores: {cells.name} is missing."
    chosen &= why_not == ""
    count, needed = people[chosen].nunique(), design.shape[1] + _FEWEST_SPARE + 1
    if count < needed:
        whose = " and have every covariate" if covariates else ""
        raise CardioformError(
            f"Expected at least {needed} reference subjects, got {count} who meet {reference!r}{whose}. "
            "Check the condition against subjects.csv."
        )
    if count < _ENOUGH:
        log.warning("The reference has only %d subjects, so its z-scores are rough.", count)
    if "base" in table and table["base"].nunique() > 1 and "base" not in covariates:
        log.warning("The hearts differ in their base, which moves volumes and z-scores. Add base to --covariates.")
    rows = why_not == ""
    scores = z_scores(values[rows].to_numpy(float), *(part[rows].to_numpy() for part in (design, chosen, people)))
    frame = pd.DataFrame(scores, values.index[rows], values.columns).reindex(values.index)
    why_not[rows & frame.isna().all(axis=1)] = "z-scores: too few reference subjects share its covariates."
    return frame.add_suffix("_z"), why_not


def z_scores(values: np.ndarray, design: np.ndarray, reference: np.ndarray, people: np.ndarray) -> np.ndarray:
    """Each value's residual from a least-squares fit to the reference rows, over the SD of that fit's residuals.

    `values` are (row, measure) and `design` is (row, coefficient), starting with the intercept. No row is scored by a
    fit that has a row of the same person. A score is NaN where the reference cannot give it.
    """
    design = np.column_stack([design[:, 0], _standardised(design[:, 1:])])
    person = np.unique(people, return_inverse=True)[1]
    scores = np.full(values.shape, np.nan)
    known = reference[:, None] & np.isfinite(values)
    patterns: dict[bytes, list[int]] = {}
    for measure in range(values.shape[1]):
        patterns.setdefault(known[:, measure].tobytes(), []).append(measure)
    for measures in patterns.values():
        if (fitted := known[:, measures[0]]).any():
            scores[:, measures] = _without_each_person(values[:, measures], design, fitted, person)
    return scores


def _standardised(columns: np.ndarray) -> np.ndarray:
    spread = columns.std(axis=0)
    return (columns - columns.mean(axis=0)) / np.where(spread > 0, spread, 1)


def _without_each_person(values: np.ndarray, x: np.ndarray, fitted: np.ndarray, person: np.ndarray) -> np.ndarray:
    """The normal equations are sums over rows, so a person's own share of them is taken away."""
    members, own = np.unique(person[fitted], return_inverse=True)
    fit = np.where(np.isin(person, members), np.searchsorted(members, person), len(members))  # The last lacks no one.

    def others(terms: np.ndarray) -> np.ndarray:
        shares = np.zeros((len(members) + 1, *terms.shape[1:]))
        np.add.at(shares, own, terms)
        return shares.sum(axis=0) - shares

    gram = others(x[fitted, :, None] * x[fitted, None])
    inverse = np.linalg.pinv(gram, rtol=1e-9, hermitian=True)
    projection = inverse @ gram
    spare = gram[:, 0, 0] - np.trace(projection, axis1=1, axis2=2).round()
    # A label that no other reference subject has cannot be adjusted for.
    covered = np.abs(np.einsum("nij,nj->ni", projection[fit], x) - x).max(axis=1) < 1e-5
    scores = np.full(values.shape, np.nan)
    for measure, column in enumerate(values.T):
        y = column - column[fitted].mean()
        moments, total = others(x[fitted] * y[fitted, None]), others(y[fitted] ** 2)
        slopes = np.einsum("pij,pj->pi", inverse, moments)
        squares = total - (slopes * moments).sum(axis=1)
        usable = (spare >= _FEWEST_SPARE) & (squares > 1e-10 * (column[fitted] ** 2).sum())
        sd = np.sqrt(np.where(usable, squares, np.nan) / np.maximum(spare, 1))
        scores[:, measure] = np.where(covered, (y - (x * slopes[fit]).sum(axis=1)) / sd[fit], np.nan)
    return scores
