"""The TOML file that says how hearts conduct and where their electrodes are, for all subjects or for each."""

import difflib
import tomllib
from collections.abc import Collection, Iterator
from dataclasses import asdict, dataclass, field, fields
from pathlib import Path
from typing import Any

from cardioform.electrophysiology.conduction import ROOTS, Conduction, Root, Scar
from cardioform.electrophysiology.torso import Torso
from cardioform.errors import CardioformError
from cardioform.formats.ecg.electrodes import declared_space, in_space, read_electrodes
from cardioform.formats.meshes.vtk import read_triangles

_SPEEDS = ("fibre_cm_s", "transmural_cm_s", "normal_cm_s", "endocardial_cm_s")
_BODY = ("height_cm", "weight_kg", "coordinates")
_FILES = ("electrodes", "torso")
_KEYS = (*_SPEEDS, "roots", "scar", *_BODY, *_FILES)


@dataclass(frozen=True)
class Setup:
    """What holds for one subject."""

    conduction: Conduction = field(default_factory=Conduction)
    body: dict[str, Any] = field(default_factory=dict)
    """Any of `height_cm`, `weight_kg` and `coordinates`."""
    files: dict[str, Path] = field(default_factory=dict)
    """Either `electrodes` or `torso`, or neither."""

    def torso(self, space: str | None = "RAS", **known: Any) -> Torso:
        """The torso, with the `known` height and weight where the settings give none.

        `space` is that of the heart's own source coordinates: RAS, LPS, or None if that is not known.
        """
        space = None if self.body.get("coordinates") == "heart" else space
        electrodes = surface = None
        if path := self.files.get("electrodes"):
            electrodes = in_space(*read_electrodes(path), space, path.name)
        if path := self.files.get("torso"):
            surface = in_space(read_triangles(path), declared_space(path), space, path.name)
        return Torso(**(known | self.body), electrodes=electrodes, surface=surface)


@dataclass(frozen=True)
class SimulationSettings:
    common: Setup = field(default_factory=Setup)
    subjects: dict[str, Setup] = field(default_factory=dict)

    def of(self, subject: str) -> Setup:
        return self.subjects.get(subject, self.common)

    def __iter__(self) -> Iterator[Setup]:
        return iter((self.common, *self.subjects.values()))


def read_settings(path: Path) -> SimulationSettings:
    """Read and check the whole file. The files that it names are relative to it."""
    try:
        common = tomllib.loads(path.read_text("utf-8-sig"))
    except (tomllib.TOMLDecodeError, UnicodeError) as error:
        raise CardioformError(f"{path.name} is not a TOML file in UTF-8: {error}") from error
    subjects, where = common.pop("subjects", {}), path.name
    try:
        settings = SimulationSettings(_setup([common], path.parent))
        for subject, own in _table("subjects", subjects).items():
            where = f"{path.name}, subject {subject}"
            settings.subjects[subject] = _setup([common, _table(subject, own)], path.parent)
    except CardioformError as error:
        raise CardioformError(f"In {where}: {error}") from error
    return settings


def _setup(layers: list[dict[str, Any]], folder: Path) -> Setup:
    """Later layers replace the values of earlier ones, and change their roots name by name."""
    merged: dict[str, Any] = {}
    files: dict[str, Path] = {}
    roots = dict(ROOTS)
    for layer in layers:
        merged |= _table("the settings", layer, _KEYS)
        files = {key: folder / str(layer[key]) for key in _FILES if key in layer} or files
        for name, change in _table("roots", layer.get("roots", {})).items():
            if change is False:
                _table("roots", {name: change}, [*ROOTS, *roots])
                roots.pop(name, None)
            else:
                earlier = roots.get(name) or ROOTS.get(name)
                roots[name] = _make(Root, f"the root {name}", change, asdict(earlier) if earlier else {})
    if len(files) > 1:
        raise CardioformError("Expected either electrodes or torso, got both.")
    for key, file in files.items():
        if not file.is_file():
            raise CardioformError(f"Expected {key} to name a file, but there is no {file.name}.")
    scars = merged.get("scar", [])
    scar = tuple(_make(Scar, "a scar", one, {}) for one in (scars if isinstance(scars, list) else [scars]))
    body = {key: merged[key] for key in _BODY if key in merged}
    Torso(**body)
    return Setup(
        Conduction(**{key: merged[key] for key in _SPEEDS if key in merged}, roots=roots, scar=scar), body, files
    )


def _make(kind: type, what: str, given: object, defaults: dict[str, Any]) -> Any:
    names = [item.name for item in fields(kind)]
    values = defaults | {k: tuple(v) if isinstance(v, list) else v for k, v in _table(what, given, names).items()}
    try:
        return kind(**values)
    except TypeError as error:
        raise CardioformError(f"Expected {what} to have {', '.join(names)}, got {given}.") from error


def _table(what: str, given: object, keys: Collection[str] | None = None) -> dict[str, Any]:
    if not isinstance(given, dict):
        raise CardioformError(f"Expected {what} to be a table, got {given!r}.")
    for key in given:
        if keys is not None and key not in keys:
            close = difflib.get_close_matches(key.casefold(), list(keys), 1)
            advice = f"Did you mean {close[0]}?" if close else f"It may have {', '.join(dict.fromkeys(keys))}."
            raise CardioformError(f"There is no {key} in {what}. {advice}")
    return given
