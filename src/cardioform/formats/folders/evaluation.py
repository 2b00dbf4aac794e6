"""An evaluation on disk: its scores in `NAME.csv`, its text in `NAME.json`, and each other table beside them."""

from dataclasses import fields
from pathlib import Path
from typing import Any

import numpy as np

from cardioform.errors import CardioformError
from cardioform.formats.atomic import atomic
from cardioform.formats.folders.stage import read_manifest, write_manifest
from cardioform.formats.tables.write import read_table, write_table
from cardioform.outcomes.evaluation import Evaluation, Explanation

_TABLES = ("subjects", "differences", "unseen", "curves", "hazards", "calibration")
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
    parts: dict[str, Any] = {name: read_table(file) for name, file in files.items() if file.exists()}
    if "subjects" not in parts or not text.keys() >= set(_TEXT):
        raise CardioformError(f"The evaluation {path.name} has lost some of its files. Evaluate again.")
    parts["subjects"] = parts["subjects"].fillna({"excluded": ""})
    parts |= {name: text[name] for name in _TEXT}
    return Evaluation(scores=read_table(path), explanation=read_explanation(path), **parts)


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
