"""What is known of each subject's body, and the settings that hold for it, for meshing, simulating and fitting."""

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from cardioform.anatomy.chest import TYPICAL_DEG, Orientation
from cardioform.digest import digest, fingerprint
from cardioform.electrophysiology.repolarisation import HEART_RATES_BPM, Repolarisation
from cardioform.electrophysiology.torso import Torso, drawn_orientation, scanned_orientation
from cardioform.errors import CardioformError
from cardioform.formats.ecg.chests import SUFFIX, chest_path, read_chest
from cardioform.formats.ecg.settings import Setup, SimulationSettings, read_settings
from cardioform.formats.folders.cohort import Cohort, heart_path
from cardioform.formats.folders.stage import Stage
from cardioform.runner.execution import Execution
from cardioform.runner.tasks import Task
from cardioform.study.ecg.torsos import plausible_body

_SIZES, _ANGLES = ("height_cm", "weight_kg"), ("apex_down_deg", "apex_forward_deg", "turn_deg")
_CARRIED = ("group", "sex", *_SIZES, "heart_rate_bpm")
"""The columns of the input that end each row of the output."""


@dataclass(frozen=True)
class Case:
    subject: str
    path: Path
    """A heart or a mesh."""
    setup: Setup
    row: dict[str, Any]
    """What the input's table says of the body, and of how the heart lay."""
    chest: Path | None
    """The file of the subject's own torso."""

    def orientation(self, to_source: np.ndarray) -> tuple[str, Orientation]:
        """Where the heart's orientation comes from, and its angles."""
        wanted, source = self.setup.orientation, self.row.get("orientation")
        if isinstance(wanted, tuple):
            return "given", wanted
        if not wanted and set(_ANGLES) <= self.row.keys():
            down, forward, turn = (self.row[name] for name in _ANGLES)
            return str(source), (down, forward, turn)
        if (wanted or source) == "varied":
            return "varied", drawn_orientation(np.random.default_rng(int(digest(self.subject)[:8], 16)))
        if not wanted and source == "scan" and (angles := scanned_orientation(to_source)):
            return "scan", angles
        return "typical", TYPICAL_DEG

    def torso(
        self, to_source: np.ndarray, space: str | None = "RAS", own_frame: bool = True
    ) -> tuple[Torso, list[str]]:
        """The subject's torso, and any warnings. Settings that describe a body set aside the one from the images.

        `space` is that of the source coordinates. Only a heart is in its `own_frame`: a mesh shares its torso file's.
        """
        known, (source, angles) = plausible_body(self.row), self.orientation(to_source)
        wrong = [name for name in _SIZES if name in self.row and name not in known]
        if source in ("scan", "given") or "electrodes" not in self.setup.files:
            known["orientation"] = tuple(round(angle, 2) for angle in angles)
        frame = to_source if own_frame else None
        if self.chest and not (self.setup.orientation or self.setup.body.keys() & {"sex", *_SIZES}):
            known["chest"] = read_chest(self.chest, frame)
        torso = self.setup.torso(space, frame, **known)
        unused = wrong if torso.label == "default torso" else []
        return torso, [f"A {name} of {self.row[name]:g} is not plausible, so it was not used." for name in unused]

    def repolarisation(self) -> Repolarisation:
        """At the scan's heart rate, unless the settings give one."""
        rate = self.row.get("heart_rate_bpm", 0)
        known = {"heart_rate_bpm": float(round(rate))} if HEART_RATES_BPM[0] <= rate <= HEART_RATES_BPM[1] else {}
        return self.setup.repolarisation(**known)


def orientation_columns(source: str, angles: Orientation) -> dict[str, Any]:
    return {"orientation": source} | {name: round(angle, 2) for name, angle in zip(_ANGLES, angles, strict=True)}


def subject_torso(cohort: Cohort, subject: str) -> Torso:
    """The torso that `simulate_all` gives one `subject` of a `cohort`.

    That is the one from its images, or else the standard one for its build, with the heart as it lay in the scanner.
    """
    to_source, row = cohort.heart(subject).to_source, _rows(cohort.only([subject]))[subject]
    case = Case(subject, heart_path(cohort.folder, subject), Setup(), row, _chest(cohort, subject))
    return case.torso(to_source)[0]


def load_settings(settings: SimulationSettings | Path | str | None) -> SimulationSettings:
    if isinstance(settings, Path | str):
        settings = read_settings(Path(settings))
    settings = settings or SimulationSettings()
    # A fault in what all share stops the run before it starts.
    settings.common.torso()
    if {"drug", "heart_rate_bpm"} <= settings.common.cells.keys():
        settings.common.repolarisation().cell  # noqa: B018
    return settings


def cases(
    tasks: Sequence[Task[Path]], stage: Stage, settings: SimulationSettings, execution: Execution
) -> tuple[list[Task[Case]], dict[str, Any]]:
    """The tasks with their settings, and those settings for the manifest. `stage` is the input."""
    unknown = sorted(
        name for name in set(settings.subjects) - set(stage.table["subject"]) if name not in execution.exclude
    )
    if unknown and execution.where is None:
        raise CardioformError(f"The settings name the subject {unknown[0]!r}, which the input lacks. Check the name.")
    rows, info = _rows(stage), stage.table.set_index("subject").filter(_CARRIED).to_dict("index")
    described = {id(setup): _describe(setup) for setup in settings}
    made = []
    for task in tasks:
        setup, chest = settings.of(task.subject), _chest(stage, task.subject)
        case = Case(task.subject, task.payload, setup, rows.get(task.subject, {}), chest)
        mark = f"{task.fingerprint}-{_hash((case.row, described[id(setup)], chest and fingerprint([chest])))}"
        made.append(Task(task.subject, mark, case, info.get(task.subject, {})))
    own = {subject: described[id(setup)] for subject, setup in settings.subjects.items()}
    return made, {"all": described[id(settings.common)], "subjects": _hash(own) if own else None}


def _rows(stage: Stage) -> dict[str, dict[str, Any]]:
    table = stage.table.set_index("subject")
    rows = table.filter([*_SIZES, "heart_rate_bpm", *(() if isinstance(stage, Cohort) else _ANGLES)])
    rows = rows.apply(pd.to_numeric, errors="coerce").astype(float)
    if "sex" in table:
        rows["sex"] = table["sex"].astype(str).str.strip().str.upper().replace({"FEMALE": "F", "MALE": "M"})
    if not isinstance(stage, Cohort):
        rows["orientation"] = table.get("orientation")
    elif stage.settings.get("method") == "generated":
        rows["orientation"] = "varied"
    else:
        rows["orientation"] = np.where(table.get("geometry", pd.Series("", table.index)) == "pixdim", "typical", "scan")
    return {
        subject: {name: own for name, own in row.items() if pd.notna(own)}
        for subject, row in rows.to_dict("index").items()
    }


def _chest(stage: Stage, subject: str) -> Path | None:
    path = chest_path(stage.folder, subject) if isinstance(stage, Cohort) else stage.folder / f"{subject}{SUFFIX}"
    return path if path.is_file() else None


def _describe(setup: Setup) -> dict[str, Any]:
    cells = {name: asdict(value) if name == "drug" else value for name, value in setup.cells.items()}
    files = {key: fingerprint([path]) for key, path in setup.files.items()}
    return asdict(setup.conduction) | cells | setup.body | {"orientation": setup.orientation} | files


def _hash(content: object) -> str:
    return digest(json.dumps(content, sort_keys=True, default=float))
