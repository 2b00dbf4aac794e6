"""An evaluation on disk: its scores in `NAME.csv`, its text in `NAME.json`, and each other table beside them."""

from dataclasses import fields
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from cardioform.errors import CardioformError
from cardioform.formats.atomic import atomic
from cardioform.formats.folders.stage import read_manifest, write_manifest
from cardioform.formats.tables.write import read_table, write_table
from cardioform.outcomes.evaluation import Evaluation, Explanation

_TABLES: tuple[str, ...] = ("subjects", "differences", "unseen", "curves", "hazards", "calibration")
_TABLES += ("odds", "slopes", "confusion", "classes", "groups")
_NAMES = ("class", "actual", "predicted", "group", "per")
_TEXT = ("outcome", "protocol", "notes", "warnings", "settings")


def beside(path: Path, part: str) -> Path:
    return path.with_name(f"{path.stem}_{part}")


def evaluation_files(path: Path) -> dict[Path, str]:
    """Every file that an evaluation at `path` may write, and how it begins."""
    starts = dict.fromkeys(_TABLES, "method,") | {"subjects": "subject,excluded"}
    files = {beside(path, f"{name}.csv"): start for name, start in starts.items()}
    return {path: "method,", path.with_suffix(".json"): '{\n "format_version"'} | files | explanation_files(path)


def explanation_files(path: Path) -> dict[Path, str]:
    return {beside(path, "explanation.csv"): "subject,", beside(path, "explanation.npz"): "PK"}


def write_evaluation(evaluation: Evaluation, path: Path) -> None:
    """The scores go last, so that they never stand beside another evaluation's tables."""
    for file in evaluation_files(path):
        file.unlink(missing_ok=True)
    for name in _TABLES:
        if (table := getattr(evaluation, name)) is not None:
            write_table(table, beside(path, f"{name}.csv"))
    if evaluation.explanation:
        write_explanation(evaluation.explanation, path)
    write_manifest(path.parent, path.stem, {name: getattr(evaluation, name) for name in _TEXT})
    write_table(evaluation.scores, path)


def read_evaluation(path: Path) -> Evaluation:
    text = read_manifest(path.parent, path.stem)
    files = {name: beside(path, f"{name}.csv") for name in _TABLES}
    parts: dict[str, Any] = {name: _read(file) for name, file in files.items() if file.exists()}
    if "subjects" not in parts or not text.keys() >= set(_TEXT):
        raise CardioformError(f"The evaluation {path.name} has lost some of its files. Evaluate again.")
    parts["subjects"] = parts["subjects"].fillna({"excluded": ""})
    if "hazards" in parts and "per" not in parts["hazards"]:  # Releases up to 0.3.0 gave every ratio for one SD.
        parts["hazards"] = parts["hazards"].assign(per="1 SD")
    parts |= {name: text[name] for name in _TEXT}
    return Evaluation(scores=read_table(path), explanation=read_explanation(path), **parts)


def _read(path: Path) -> pd.DataFrame:
    """With the names of classes and groups as text, though they may look like numbers."""
    table = read_table(path)
    names = [name for name in table if name in _NAMES or ("class" in table and name.startswith("predicted_"))]
    if path.stem.endswith("_calibration") or not (
        names := table[names].select_dtypes(["number", "bool"]).columns.tolist()
    ):
        return table
    return table.assign(**pd.read_csv(path, usecols=names, dtype=str, keep_default_na=False, na_values=[""]))


def write_explanation(explanation: Explanation, path: Path) -> None:
    table, arrays = explanation_files(path)
    parts = {field.name: getattr(explanation, field.name) for field in fields(explanation) if field.name != "table"}
    with atomic(arrays) as partial:
        np.savez(partial, **{name: part for name, part in parts.items() if part is not None})
    write_table(explanation.table, table)


def read_explanation(path: Path) -> Explanation | None:
    table, arrays = explanation_files(path)
    if not (table.exists() and arrays.exists()):
        return None
    with np.load(arrays) as stored:
        parts = {name: part.tolist() if part.dtype.kind == "U" else part for name, part in stored.items()}
    return Explanation(read_table(table), **parts)
