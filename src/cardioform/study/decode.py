"""Codes to a cohort."""

from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from cardioform.anatomy.measures import measure
from cardioform.digest import digest
from cardioform.errors import CardioformError
from cardioform.formats.cells import numbers
from cardioform.formats.cohort import Cohort, heart_path, write_heart
from cardioform.formats.latents import UNREFINED
from cardioform.formats.model import StoredModel
from cardioform.formats.user_table import open_table
from cardioform.shape.codes import code_names, decode_with_shells
from cardioform.study.execution import Execution
from cardioform.study.making import make_cohort
from cardioform.study.shape_model import ShapeModel, shared_vae, stored_vae
from cardioform.study.tasks import Result, Task

_MOST = 1500
"""Millilitres or grams."""


def decode_codes(
    codes: pd.DataFrame | Path | str, out: Path | str, model: ShapeModel = "vae", execution: Execution | None = None
) -> Cohort:
    """The cohort of a table as `encode` writes it. Another model's codes are refused."""
    execution, stored = execution or Execution(), stored_vae(model)
    if not isinstance(codes, pd.DataFrame) and Path(codes).resolve().is_relative_to(Path(out).resolve()):
        raise CardioformError(f"{out} holds the input. Choose another folder for --out.")
    table = open_table(codes)
    if missing := [name for name in ("subject", "model") if not table.find(name)]:
        raise CardioformError(f"{table.name} has no column {missing[0]}. Expected a table as `encode` writes it.")
    makers = set(table.read(["model"])["model"].str.lower().str.removesuffix(UNREFINED))
    if model == "vae" and makers != {stored.hash} and makers == {stored_vae("vae-ed").hash}:
        stored = stored_vae("vae-ed")
    names = code_names(stored.architecture["latent"])
    if makers - {stored.hash}:
        raise CardioformError(
            f"These codes were made by the model {', '.join(sorted(map(str, makers)))}, not by {stored.hash}. "
            "Give the model that made them as --model."
        )
    if missing := [name for name in names if not table.find(name)]:
        raise CardioformError(f"{table.name} has no column {missing[0]}. This model's codes have {len(names)} numbers.")
    rows = table.read(["subject", "model", *names])
    if (rows["model"] == "").any():
        raise CardioformError(f"Some rows of {table.name} name no model, so their codes cannot be trusted.")
    values = np.column_stack([numbers(rows[name]) for name in names]).astype(np.float32)
    tasks = [
        Task(str(subject), digest(code.tobytes()), code) for subject, code in zip(rows["subject"], values, strict=True)
    ]
    settings = {"method": "decoded", "model": stored.hash, "licence": stored.licence}
    return make_cohort(partial(_work, model=stored, device=execution.device), tasks, out, settings, execution)


def write_decoded(subject: str, code: np.ndarray, folder: Path, model: StoredModel, device: str | None) -> dict:
    """Write a code's heart into a cohort's folder, and return its columns."""
    heart, shells = decode_with_shells(shared_vae(model, device), code)
    measures = measure(heart, shells)
    if wrong := [
        name for name, value in measures.items() if not name.endswith("_pct") and (value <= 0 or value > _MOST)
    ]:
        raise CardioformError(f"This code gives no heart: {wrong[0]} is {measures[wrong[0]]:.3g}. Check its numbers.")
    write_heart(heart, heart_path(folder, subject))
    return measures | {"content_hash": heart.content_hash()}


def _work(task: Task[np.ndarray], folder: Path, model: StoredModel, device: str | None) -> Result:
    return Result(write_decoded(task.subject, task.payload, folder, model, device))
