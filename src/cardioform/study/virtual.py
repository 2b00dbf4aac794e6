"""What `mesh` and `simulate` share: a subject's input with its settings."""

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from cardioform.digest import digest
from cardioform.electrophysiology.torso import HEIGHT_CM, WEIGHT_KG, Torso
from cardioform.errors import CardioformError
from cardioform.formats.simulation_settings import Setup, SimulationSettings, read_settings
from cardioform.study.tasks import Task, fingerprint

_BODY = {"height_cm": HEIGHT_CM, "weight_kg": WEIGHT_KG}


@dataclass(frozen=True)
class Case:
    path: Path
    """A heart or a mesh."""
    setup: Setup
    body: dict[str, float]
    """The height and weight that the input gave."""

    def torso(self) -> tuple[Torso, list[str]]:
        """The subject's torso, and any warnings."""
        wrong = [name for name, value in self.body.items() if not _BODY[name][0] <= value <= _BODY[name][1]]
        torso = self.setup.torso(**{name: value for name, value in self.body.items() if name not in wrong})
        unused = wrong if torso.label == "default torso" else []
        return torso, [f"A {name} of {self.body[name]:g} is not plausible, so it was not used." for name in unused]


def load_settings(settings: SimulationSettings | Path | str | None) -> SimulationSettings:
    if isinstance(settings, Path | str):
        settings = read_settings(Path(settings))
    settings = settings or SimulationSettings()
    settings.common.torso()  # a fault in a file that all share stops the run before it starts
    return settings


def cases(
    tasks: Sequence[Task[Path]], table: pd.DataFrame, settings: SimulationSettings, exclude: frozenset[str]
) -> tuple[list[Task[Case]], dict[str, Any]]:
    """The tasks with their settings, and those settings for the manifest. `table` lists the input's subjects."""
    if unknown := sorted(name for name in set(settings.subjects) - set(table["subject"]) if name not in exclude):
        raise CardioformError(f"The settings name the subject {unknown[0]!r}, which the input lacks. Check the name.")
    known = table.set_index("subject").filter(["group", *_BODY])
    sizes = known.filter(list(_BODY)).apply(pd.to_numeric, errors="coerce").to_dict("index")
    said = known.to_dict("index")
    described = {id(setup): _describe(setup) for setup in settings}
    made = []
    for task in tasks:
        setup = settings.of(task.subject)
        body = {name: float(value) for name, value in sizes.get(task.subject, {}).items() if pd.notna(value)}
        mark = f"{task.fingerprint}-{_hash((body, described[id(setup)]))}"
        made.append(Task(task.subject, mark, Case(task.payload, setup, body), said.get(task.subject, {})))
    own = {subject: described[id(setup)] for subject, setup in settings.subjects.items()}
    return made, {"all": described[id(settings.common)], "subjects": _hash(own) if own else None}


def _describe(setup: Setup) -> dict[str, Any]:
    return asdict(setup.conduction) | setup.body | {key: fingerprint([path]) for key, path in setup.files.items()}


def _hash(content: object) -> str:
    return digest(json.dumps(content, sort_keys=True, default=float))
