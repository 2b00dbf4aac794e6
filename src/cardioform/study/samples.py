"""The table of differences between two populations in memory."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field

import numpy as np
import pandas as pd

from cardioform.anatomy.ecg import ECG, LEADS
from cardioform.electrophysiology.mmd import FEWEST, discrepancy
from cardioform.errors import CardioformError

_PERCENTILES = (5, 25, 50, 75, 95)


@dataclass(frozen=True, eq=False)
class Sample:
    """One side of a comparison."""

    measures: Mapping[str, np.ndarray] = field(default_factory=dict)
    ecgs: Sequence[ECG] = ()


def compare_samples(real: Sample, other: Sample, seed: int = 0) -> pd.DataFrame:
    """A row for each measure that both have, and for each lead if both have ECGs."""
    rng, rows = np.random.default_rng(seed), []
    for name in [name for name in real.measures if name in other.measures]:
        a, b = (values[np.isfinite(values)] for values in (real.measures[name], other.measures[name]))
        if len(a) and len(b):
            rows.append(_row(name, a[:, None], b[:, None], rng) | _summary(a, b))
    if real.ecgs and other.ecgs:
        length = max(len(ecg.time_ms) for ecg in (*real.ecgs, *other.ecgs))
        a, b = (np.stack([ecg.padded_mv(length) for ecg in sample.ecgs], axis=1) for sample in (real, other))
        rows += [_row(lead, ours, theirs, rng) for lead, ours, theirs in zip(LEADS, a, b, strict=True)]
    if not rows:
        raise CardioformError("The two have nothing to compare. Give two cohorts, or two folders of ECGs.")
    return pd.DataFrame(rows)


def summary(table: pd.DataFrame) -> str:
    """The comparison's main columns, as text."""
    leads = table["quantity"].isin(LEADS)
    parts = (
        (table[~leads], ["n_real", "n_other", "real_mean", "real_sd", "other_mean", "other_sd", "p_value"]),
        (table[leads], ["n_real", "n_other", "mmd2", "p_value", "mmd2_half_size", "mmd2_halves", "mmd2_halves_p95"]),
    )
    return "\n\n".join(
        rows.filter(["quantity", *columns]).to_string(index=False, float_format="{:.4g}".format, na_rep="")
        for rows, columns in parts
        if len(rows)
    )


def _row(name: str, real: np.ndarray, other: np.ndarray, rng: np.random.Generator) -> dict[str, object]:
    row: dict[str, object] = {"quantity": name, "n_real": len(real), "n_other": len(other)}
    if name not in LEADS and min(len(real), len(other)) < FEWEST:
        return row
    return row | asdict(discrepancy(real, other, rng))


def _summary(real: np.ndarray, other: np.ndarray) -> dict[str, float]:
    row: dict[str, float] = {}
    for side, values in (("real", pd.Series(real)), ("other", pd.Series(other))):
        row |= {f"{side}_mean": values.mean(), f"{side}_sd": values.std()}
        row |= {f"{side}_p{share:02}": values.quantile(share / 100) for share in _PERCENTILES}
    for name in ("mean", "sd"):
        row[f"{name}_difference_pct"] = (
            100 * (row[f"other_{name}"] - row[f"real_{name}"]) / (abs(row[f"real_{name}"]) or np.nan)
        )
    return row
