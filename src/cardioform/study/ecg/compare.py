"""Comparing two populations by their clinical measures and their ECGs."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd

from cardioform.anatomy.ecg import ECG, LEADS
from cardioform.anatomy.measures import MEASURES
from cardioform.electrophysiology.complexes import beyond_qrs
from cardioform.electrophysiology.mmd import FEWEST, MOST, discrepancy
from cardioform.errors import CardioformError
from cardioform.formats.ecg.records import read_ecg
from cardioform.formats.folders.cohort import Cohort
from cardioform.formats.folders.stage import find_stage
from cardioform.formats.tables.write import write_table
from cardioform.report.section import BEGINS
from cardioform.runner.execution import Execution
from cardioform.runner.outputs import begins_with, check_output, current_subjects
from cardioform.runner.stage import open_cohort

log = logging.getLogger(__name__)


_PERCENTILES = (5, 25, 50, 75, 95)
_BEGINS = "quantity,"
_OF_ECGS = ("qrs_ms", "axis_deg")


@dataclass(frozen=True, eq=False)
class Sample:
    """One side of a comparison.

    Attributes:
        measures: Each measure's values (subject,), by name.
        ecgs: One for each subject, or none.
    """

    measures: Mapping[str, np.ndarray] = field(default_factory=dict)
    ecgs: Sequence[ECG] = ()


def compare_samples(real: Sample, other: Sample, seed: int = 0) -> pd.DataFrame:
    """How `other` differs from `real`: a row for each measure that both have, and for each lead if both have ECGs.

    `seed` is that of the permutation tests.
    """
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


def compare(
    real: Cohort | Path | str,
    other: Cohort | Path | str,
    out: Path | str | None = None,
    execution: Execution | None = None,
    *,
    seed: int = 0,
) -> pd.DataFrame:
    """`compare_samples` for two populations on disk.

    Args:
        real, other: Each a `Cohort`, its folder, or a folder of ECGs.
        out: A CSV file, or a folder for `comparison.csv`. A page of the same name is written beside it.
        execution, seed: Withdrawals and overwriting, and the seed of the permutations.
    """
    execution = execution or Execution()
    folders = [side.folder if isinstance(side, Cohort) else Path(side) for side in (real, other)]
    if out is not None:
        out = Path(out) if Path(out).suffix.lower() == ".csv" else Path(out) / "comparison.csv"
        tables = [place / out.name for folder in folders for place in (folder, folder / "simulation")]
        ecgs = [path for path in tables if path.is_file() and not begins_with(path, _BEGINS)]
        check_output(out, _BEGINS, [*ecgs, *folders, *execution.inputs], execution.overwrite)
        check_output(out.with_suffix(".html"), BEGINS, [*folders, *execution.inputs], execution.overwrite)
    rng = np.random.default_rng(seed)
    first, second = (_sample(side, execution, rng) for side in (real, other))
    table = compare_samples(first, second, seed)
    if out is not None:
        from cardioform.report.comparison import comparison_sections
        from cardioform.report.page import write_page

        write_table(table, out)
        sections = comparison_sections(table, (first.measures, second.measures), (first.ecgs, second.ecgs))
        write_page(sections, out.with_suffix(".html"), title="Comparison")
    return table


def _sample(source: Cohort | Path | str, execution: Execution, rng: np.random.Generator) -> Sample:
    """A cohort, with its `simulation` folder if it has one; a `simulate` folder; or a folder of ECG tables."""
    folder = source.folder if isinstance(source, Cohort) else Path(source)
    measures, subjects = {}, None
    if (folder / "cohort.json").exists():
        cohort, folder = open_cohort(source, execution), folder / "simulation"
        measures = {name: cohort.usable[name].to_numpy(float) for name in MEASURES if name in cohort.table}
        subjects = current_subjects(folder, cohort) if (folder / "simulation.json").exists() else []
    if stage := find_stage(folder, "simulation"):
        stage = stage.without(execution.report_withdrawn(stage.subjects))
        table = stage.usable if subjects is None else stage.usable[stage.usable["subject"].isin(subjects)]
        measures |= {name: table[name].to_numpy(float) for name in _OF_ECGS if name in table}
        paths = [folder / f"{subject}.csv" for subject in table["subject"]]
    else:
        paths = [path for path in sorted(folder.glob("[!.]*")) if path.suffix.lower() == ".csv"]
        withdrawn = execution.report_withdrawn(path.stem for path in paths)
        paths = [
            path
            for path in paths
            if path.stem not in withdrawn and path.stem != "subjects" and not begins_with(path, _BEGINS)
        ]
        if not paths and not measures:
            raise CardioformError(f"{folder} is not a cohort, and holds no ECGs as CSV files.")
    if len(paths) > MOST:
        log.info("Comparing %d of the %d ECGs in %s, drawn at random.", MOST, len(paths), folder)
    read = read_ecg if stage else _read_qrs
    return Sample(measures, [read(paths[index]) for index in rng.permutation(len(paths))[:MOST]])


def _read_qrs(path: Path) -> ECG:
    ecg = read_ecg(path)
    if excess := beyond_qrs(ecg):
        raise CardioformError(
            f"{path.parent.name}/{path.name} holds {excess}. Only QRS complexes are compared: crop each ECG from "
            "the onset of one to its end."
        )
    return ecg
