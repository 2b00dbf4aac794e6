"""Deleting withdrawn people from a folder of ours, and from every file and folder of ours inside it."""

import logging
import re
import shutil
from collections.abc import Callable, Collection, Iterator
from contextlib import nullcontext, suppress
from dataclasses import dataclass, field
from pathlib import Path

from cardioform.errors import CardioformError
from cardioform.formats.atomic import write_json
from cardioform.formats.folders.corrections import CORRECTIONS
from cardioform.formats.folders.packed import packed_subjects, repack_without
from cardioform.formats.folders.scan import UNFITTED
from cardioform.formats.folders.stage import SAME_SCAN, read_manifest, stage_kind, subject_files
from cardioform.formats.tables.redact import TABLE_SUFFIXES, redact, table_subjects
from cardioform.formats.tables.review import review_lock
from cardioform.runner.edits import LAST_SEEN, Edits
from cardioform.runner.execution import Execution
from cardioform.runner.ledger import Ledger
from cardioform.runner.outputs import abandoned, derived_files, locked, remove_derived

log = logging.getLogger(__name__)


_OUR_NAMES = re.compile(
    r"(evaluation_)?subjects(_unread_\d+)?|\.added|unused|latents|measures|curves|predictions|review|.+_explanation"
)
_OUR_COLUMNS = (
    "status message",
    "z01 model",
    "excluded event",
    "excluded message",
    "event driver",
    "score driver",
    "what reason",
    "frame lvml",
    "decision reason",
)
"""What marks a table as ours, beside its `subject`, under any name."""
_OUR_SUFFIXES = (*TABLE_SUFFIXES, ".npz", ".xls", ".ods")
_PAGE_MARK = b"<!-- Cardioform report -->"
_OWN_FOLDERS = (".records", ".derived", ".staging")


@dataclass
class _Survey:
    """The files that are of no one subject, by what a withdrawal does to them, and who is in them."""

    subjects: set[str] = field(default_factory=set)
    tables: list[Path] = field(default_factory=list)
    packed: list[Path] = field(default_factory=list)
    whole: list[Path] = field(default_factory=list)
    """Pages, pictures and arrays, from which no one can be taken."""
    foreign: list[Path] = field(default_factory=list)
    """The user's own, which name someone withdrawn."""


def erase(folder: Path, kind: str, execution: Execution, wait: bool = False) -> set[str]:
    """Delete all that the stage in `folder` holds of `execution.exclude`, and return the subjects found there."""
    reviewing = review_lock(folder)
    with locked(folder, wait), reviewing if Path(reviewing.lock_file).exists() else nullcontext():
        ledger, edits, manifest = Ledger(folder), Edits.read(folder), read_manifest(folder, kind)
        known = {*ledger.subjects(), *manifest.get("inputs", ()), *edits.cells, *edits.deleted}
        files = subject_files(folder, kind, known, execution.exclude)
        # A list may hold ordinary words, as a heading, and so may the names of a user's own files.
        files = {s: paths for s, paths in files.items() if s in known or _is_distinct(s) or paths[0].parent != folder}
        for subject, path in _reviewed(folder) if kind == "cohort" else ():
            files.setdefault(subject, []).append(path)
        gone = {subject for subject in known | set(files) if subject in execution.exclude}
        others = list(_other_entries(folder, {path for paths in files.values() for path in paths}))
        for inner in (path for path in others if path.is_dir() and not path.is_symlink()):
            gone |= erase(inner, stage_kind(inner) or "", execution, wait=inner.suffix == ".work")
        survey = _survey(folder, others, execution)
        gone |= survey.subjects
        _clear_leftovers(folder, others, execution.exclude, bool(gone))
        if survey.foreign:
            names = ", ".join(str(path.relative_to(folder)) for path in survey.foreign)
            log.warning("In %s, these are not ours to change, but may hold someone listed: %s.", folder, names)
        if not gone:
            return gone
        # What shows that someone was here goes last, so that a run that is stopped is made good by the next.
        remove_derived(folder)
        _erase_shared(folder, survey, execution.exclude, reword := _rewording(gone))
        edits.forget(gone, reword)
        edits.write(folder)
        for subject in gone:
            for path in files.get(subject, ()):
                _delete(path)
            ledger.forget(subject)
        for entry in manifest.keys() & {"inputs", "other_releases"}:
            manifest[entry] = {subject: value for subject, value in manifest[entry].items() if subject not in gone}
        write_json(folder / f"{kind}.json", manifest)
        return gone


def _reviewed(folder: Path) -> Iterator[tuple[str, Path]]:
    """Each subject's corrections, and its masks that gave no heart. No record lists those."""
    yield from ((path.name, path) for path in (folder / CORRECTIONS).glob("[!.]*"))
    yield from ((path.stem, path) for path in (folder / UNFITTED).glob("[!.]*.npz"))


def _other_entries(folder: Path, of_subjects: set[Path]) -> Iterator[Path]:
    """The files at any depth that are no subject's own, and the stages, which are not entered."""
    for path in sorted(folder.iterdir()):
        if path in of_subjects or path.name in _OWN_FOLDERS:
            continue
        if path.is_file() or (path.is_dir() and stage_kind(path)):
            yield path
        elif path.is_dir() and not path.is_symlink():
            yield from _other_entries(path, of_subjects)


def _survey(folder: Path, entries: list[Path], execution: Execution) -> _Survey:
    survey, made = _Survey(), derived_files(folder)
    for listing in (path for path in entries if path.name == "figures.json"):
        with suppress(CardioformError):
            names = read_manifest(listing.parent, "figures", "files")["files"]
            made |= {listing.with_name(Path(name).name).resolve() for name in names}
    inputs = {path.resolve() for path in execution.inputs}
    for path in entries:
        if path.is_dir() and path.is_symlink():
            survey.foreign.append(path)
        elif path.is_file() and path.resolve() not in inputs and not path.name.startswith((".partial-", ".lock")):
            _sort_file(path, path.resolve() in made, execution.exclude, survey)
    return survey


def _sort_file(path: Path, made_here: bool, exclude: Collection[str], survey: _Survey) -> None:
    suffix = path.suffix.lower()
    subjects: Collection[str] | None = packed_subjects(path)
    ours = made_here or (suffix in _OUR_SUFFIXES and bool(_OUR_NAMES.fullmatch(path.stem)))
    if subjects is not None:
        ours = True
        survey.packed.append(path)
    elif suffix in TABLE_SUFFIXES:
        try:
            columns, subjects = table_subjects(path)
        except CardioformError:
            if ours:
                survey.whole.append(path)
            return
        ours = ours or any(columns >= {"subject", *marks.split()} for marks in _OUR_COLUMNS)
        if ours and "scene" in columns and "subject" not in columns:
            survey.whole.append(path)  # The data of a 3D figure name each subject as a scene.
        elif ours:
            survey.tables.append(path)
    elif ours or (suffix in (".html", ".htm") and _is_our_page(path)):
        survey.whole.append(path)
        return
    listed = {subject for subject in subjects or () if subject in exclude}
    if ours:
        survey.subjects |= listed
    elif listed or any(_is_distinct(name) and name in exclude for name in (path.stem, path.parent.name)):
        survey.foreign.append(path)


def _is_our_page(path: Path) -> bool:
    with path.open("rb") as file:
        return _PAGE_MARK in file.read(1000)


def _clear_leftovers(folder: Path, entries: list[Path], exclude: Collection[str], all_of_them: bool) -> None:
    """Delete what killed runs left half written."""
    for path in (folder / ".staging").glob("*"):
        if path.is_dir() or path.read_text("utf-8", "replace") in exclude:  # The one file names a subject under way.
            _delete(path)
    for path in (*entries, *Ledger(folder).folder.glob(".partial-*")):
        if path.name.startswith(".partial-") and (all_of_them or abandoned(path)):
            _delete(path)


def _erase_shared(folder: Path, survey: _Survey, exclude: Collection[str], reword: Callable[[str], str]) -> None:
    """The files that many subjects share, and that are left because they were edited or are not recorded."""
    if whole := [path for path in survey.whole if path.exists()]:
        for path in whole:
            path.unlink()
        names = sorted({path.relative_to(folder).parts[0] for path in whole})
        log.warning("Deleted, with any changes of yours, as no one can be taken out of them: %s.", ", ".join(names))
    for path in filter(Path.exists, survey.packed):
        repack_without(path, exclude)
    for path in filter(Path.exists, [*survey.tables, folder / LAST_SEEN]):
        if (copies := redact(path, exclude, reword)) and path == folder / "subjects.csv":
            log.warning(
                "The rows of %s named someone listed. If they are that person's scans, list them too.",
                ", ".join(sorted(copies)),
            )


def _rewording(subjects: Collection[str]) -> Callable[[str], str]:
    """What takes these subjects' names out of a cell of text."""

    def either(names: Collection[str]) -> str:
        return "|".join(map(re.escape, sorted(names, key=len, reverse=True))) or "(?!)"

    distinct = either([subject for subject in subjects if _is_distinct(subject) or re.search(r"\D{5}", subject)])
    pattern = re.compile(rf"(?:(?<={SAME_SCAN})(?:{either(subjects)})|(?<![\w.-])(?:{distinct}))(?![\w-]|\.\w)")
    return lambda cell: cell if cell.isdecimal() else pattern.sub("a withdrawn subject", cell)


def _is_distinct(name: str) -> bool:
    """Whether the name could not be an ordinary word or a small number."""
    return len(name) >= 7 if name.isdecimal() else any(map(str.isdigit, name))


def _delete(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)
