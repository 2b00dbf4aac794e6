"""The TOML file of conduction, repolarisation and the torso, for all subjects or for each."""

import difflib
import json
import tomllib
from collections.abc import Collection, Iterator
from dataclasses import asdict, dataclass, field, fields
from pathlib import Path
from typing import Any

from cardioform.electrophysiology.cell import Drug
from cardioform.electrophysiology.conduction import ROOTS, Conduction, Ischaemia, Root, Scar
from cardioform.electrophysiology.repolarisation import Repolarisation
from cardioform.electrophysiology.torso import Torso
from cardioform.errors import CardioformError, check_choice
from cardioform.formats.atomic import atomic
from cardioform.formats.ecg.chests import read_chest
from cardioform.formats.ecg.electrodes import declared_space, in_space, read_electrodes
from cardioform.formats.meshes.vtk import read_triangles

_OF_CONDUCTION = ("fibre_cm_s", "transmural_cm_s", "normal_cm_s", "endocardial_cm_s", "strength_mv", "upstroke_ms")
_OF_CELLS = tuple(item.name for item in fields(Repolarisation))
_LESIONS = {"scar": Scar, "ischaemia": Ischaemia}
_BODY = ("height_cm", "weight_kg", "sex", "coordinates")
_FILES = ("electrodes", "torso")
_KEYS = (*_OF_CONDUCTION, "roots", *_LESIONS, *_OF_CELLS, *_BODY, "orientation", *_FILES)


@dataclass(frozen=True)
class Setup:
    """What holds for one subject."""

    conduction: Conduction = field(default_factory=Conduction)
    body: dict[str, Any] = field(default_factory=dict)
    """Any of `height_cm`, `weight_kg`, `sex` and `coordinates`."""
    files: dict[str, Path] = field(default_factory=dict)
    """Either `electrodes` or `torso`, or neither."""
    cells: dict[str, Any] = field(default_factory=dict)
    """Any attributes of a `Repolarisation`."""
    orientation: str | tuple[float, float, float] | None = None
    """`typical`, `varied`, or three angles. None leaves it to the subject."""

    def repolarisation(self, **known: Any) -> Repolarisation:
        """With the `known` heart rate where the settings give none."""
        return Repolarisation(**(known | self.cells))

    def torso(self, space: str | None = "RAS", to_source: Any = None, **known: Any) -> Torso:
        """The torso, with what is `known` of the subject where the settings give nothing.

        `space` is that of the heart's own source coordinates: RAS, LPS, or None if that is not known. `to_source`
        leads there.
        """
        space = None if self.body.get("coordinates") == "heart" else space
        if path := self.files.get("electrodes"):
            known["electrodes"] = in_space(*read_electrodes(path), space, path.name)
        if (path := self.files.get("torso")) and path.suffix == ".npz":
            known["chest"] = read_chest(path, to_source)
        elif path:
            known |= {"surface": in_space(read_triangles(path), declared_space(path), space, path.name), "chest": None}
        return Torso(**(known | self.body))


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
    conduction = {key: merged[key] for key in _OF_CONDUCTION if key in merged}
    for key, kind in _LESIONS.items():
        given = merged.get(key, [])
        conduction[key] = tuple(_make(kind, key, one, {}) for one in (given if isinstance(given, list) else [given]))
    body, cells = ({key: merged[key] for key in keys if key in merged} for keys in (_BODY, _OF_CELLS))
    if "drug" in cells:
        shares = _table("drug", cells["drug"])
        cells["drug"] = _make(Drug, "drug", {name.lower(): share for name, share in shares.items()}, {})
    if isinstance(orientation := merged.get("orientation"), str):
        check_choice("orientation, unless it is three angles,", orientation, ("typical", "varied"))
    Torso(**body, orientation=None if isinstance(orientation, str) else orientation)
    Repolarisation(**cells)
    orientation = tuple(orientation) if isinstance(orientation, list) else orientation
    return Setup(Conduction(**conduction, roots=roots), body, files, cells, orientation)


def write_settings(
    subject: str, conduction: Conduction, repolarisation: Repolarisation, torso: str, path: Path, remark: str
) -> None:
    """A file that gives one subject this conduction and repolarisation, in the `torso` file beside it."""
    values: dict[str, Any] = asdict(conduction) | asdict(repolarisation) | {"torso": torso}
    roots = dict.fromkeys(ROOTS, False) | values.pop("roots")
    values |= {f"roots.{name}": root for name, root in roots.items()}
    lines = [
        f"# {remark}",
        f"[subjects.{_toml(subject)}]",
        *(f"{key} = {_toml(value)}" for key, value in values.items()),
    ]
    with atomic(path) as partial:
        partial.write_text("\n".join(lines) + "\n", "utf-8")


def _toml(value: object) -> str:
    if isinstance(value, dict):
        return "{ " + ", ".join(f"{key} = {_toml(own)}" for key, own in value.items()) + " }"
    if isinstance(value, tuple):
        return "[" + ", ".join(map(_toml, value)) + "]"
    return json.dumps(value, ensure_ascii=False, default=float)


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
