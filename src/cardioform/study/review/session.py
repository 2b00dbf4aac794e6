"""One cohort under review: what the page asks of it, and the corrections and decisions that it stores at once."""

import logging
import os
import shlex
import threading
import uuid
from collections import OrderedDict
from contextlib import suppress
from dataclasses import dataclass, fields, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from cardioform.anatomy.cine import Cine
from cardioform.anatomy.measures import MEASURES
from cardioform.anatomy.slices import Scan
from cardioform.errors import CardioformError, check_choice
from cardioform.formats.atomic import atomic
from cardioform.formats.folders.cohort import heart_path, read_heart, read_slices, slices_path
from cardioform.formats.folders.corrections import (
    Log,
    Step,
    original_path,
    read_log,
    read_original,
    with_corrections,
    write_log,
)
from cardioform.formats.folders.model import StoredModel, read_model
from cardioform.formats.folders.scan import SOURCE_HASH, StoredScan, read_scan, unfitted_path, write_scan
from cardioform.formats.folders.stage import read_manifest
from cardioform.formats.scans.volumes import SUFFIXES
from cardioform.formats.tables.review import review_lock
from cardioform.reconstruction.outlines import planes_of
from cardioform.runner.execution import Execution
from cardioform.runner.redo import redo_subject, restore_table
from cardioform.runner.tasks import Task
from cardioform.study.hearts.beats import beat_or_key_phases
from cardioform.study.hearts.reconstruct import INPUT_CHANGED, corrected_work
from cardioform.study.hearts.subject import ReconstructionOptions
from cardioform.study.review import content
from cardioform.study.review.drawing import VENTRICLES, Drawing
from cardioform.study.review.handoff import hand_off, handed_folders, pick_up
from cardioform.study.review.originals import Film, Finder, film_of, read_planes
from cardioform.study.review.ranking import SubjectList, file_state
from cardioform.study.review.results import Results

log = logging.getLogger(__name__)


_FILMS_KEPT = 8
_LONGEST_REASON = 1000
_RERUN = "Repeat the command that made the cohort"


@dataclass(frozen=True, eq=False)
class _Masks:
    """A subject's masks on disk."""

    now: StoredScan | None
    """Those that its heart, or its failure, came from."""
    start: StoredScan | None
    """Those that the steps of its `log` lead on from."""
    log: Log
    fixed: str = ""
    """Why they cannot be corrected."""


class Session:
    """Its methods may be called from several threads. Subjects are named as in subjects.csv."""

    def __init__(
        self, folder: Path, scans: Path | None, completion: StoredModel | Path | str, execution: Execution
    ) -> None:
        self.folder, self.results, self.corrected = folder, Results(folder), set[str]()
        self._list, self._list_lock, self._fit_lock = (
            SubjectList(folder, execution),
            threading.RLock(),
            threading.Lock(),
        )
        restore_table(folder)
        self._list.refresh()
        self._completion, self._finder = read_model(completion, "completion"), Finder(scans) if scans else None
        self._films: OrderedDict[tuple[object, ...], tuple[Film, str]] = OrderedDict()
        self._inputs: tuple[tuple[int, ...], dict[str, str]] = (), {}

    def listed(self, search: str = "", show: str = "all", after: int = -1) -> dict[str, Any]:
        with self._list_lock:
            self._list.refresh()
            settings = self._list.stage.settings
            return self._list.page(search, show, after) | {
                "cohort": self.folder.name,
                "synthetic": bool(settings.get("synthetic")),
            }

    def entry(self, subject: str) -> dict[str, Any]:
        """Its line in the list, and the list's counts."""
        with self._list_lock:
            self._row(subject)
            return {"entry": self._list.entries([subject])[0], "counts": self._list.counts()}

    def decide(self, subject: str, decision: str, reason: str, replaces: tuple[str, str] | None) -> dict[str, Any]:
        if len(reason) > _LONGEST_REASON:
            raise CardioformError(f"Expected a reason of at most {_LONGEST_REASON} characters, got {len(reason)}.")
        with review_lock(self.folder), self._list_lock:
            self._row(subject)
            self._list.decide(subject, decision, " ".join(reason.split()), replaces)
            return {"entry": self._list.entries([subject])[0], "counts": self._list.counts()}

    def _row(self, subject: str) -> pd.Series:
        with self._list_lock:
            self._list.refresh()
            return self._list.row(subject)

    def subject(self, subject: str, has_pictures: str = "", quick: bool = False) -> dict[str, Any]:
        """All that the page first shows. The pictures are left out if it `has_pictures` of this `film` already.

        A `quick` answer has previews in place of originals that are still to be read, and says that it is `early`.
        """
        self._row(subject)
        try:
            notes = pick_up(self.folder, subject)
        except (CardioformError, OSError) as error:
            notes = [str(error)]
        with self._fit_lock:  # Its row, heart and slices must be of one fit.
            row, masks, shells, to_heart = self._row(subject), self._masks(subject), None, None
            if heart_path(self.folder, subject).exists() or row["status"] != "failed":
                try:
                    shells = beat_or_key_phases(heart_path(self.folder, subject))
                    to_heart = np.linalg.inv(read_heart(heart_path(self.folder, subject)).to_source)
                except CardioformError as error:
                    notes.append(str(error))
        # Images are placed by the masks. A heart with none, or an earlier release's, cannot be matched to them.
        placeable = bool(masks.start.masks if masks.start else not shells)
        early = bool(
            quick and self._finder and placeable and masks.start and not self._known_film(subject, masks, True)
        )
        film, about = self._film(subject, masks, originals=placeable and not early)
        drawing = film.drawing and film.drawing.after(masks.log.active)
        name = f"{drawing and drawing.grid} {len(film.matched)} {len(film.unlabelled)} {len(film.moments)}"
        return {
            **self.entry(subject),
            **_progress(masks.log),
            "message": row["message"],
            "details": content.details(row),
            "notes": notes,
            "images": "Reading its scans…" if early else about,
            "early": early,
            "searching": bool(self._finder and self._finder.busy and not film.matched and not early),
            "fixed": masks.fixed or (self._cannot_fit() if drawing else ""),
            "grid": drawing and drawing.grid,
            "film": name,
            "pictures": None if has_pictures == name else content.pictures(film),
            "moments": content.timeline(film, drawing, shells),
            "planes": content.planes(film, drawing, _poses(film, masks.now, to_heart), shells),
            "heart": shells and content.heart(shells, row, masks.log.was if masks.log.active else {}),
        }

    def later(self, subject: str) -> dict[str, Any]:
        """What other commands made of it."""
        self._row(subject)
        if not (path := heart_path(self.folder, subject)).exists():
            return {"risks": [], "simulation": None}
        risks = self.results.risks(subject)
        return {"risks": risks, "simulation": self.results.simulation(subject, beat_or_key_phases(path))}

    def _masks(self, subject: str) -> _Masks:
        paths = (slices_path(self.folder, subject), unfitted_path(self.folder, subject))
        path, now = next(filter(Path.exists, paths), None), None
        try:
            now = read_scan(path) if path else None
            log = read_log(self.folder, subject)
            if log.active or (log.grid and (now is None or now.masks == log.masks)):
                return _Masks(now, read_original(self.folder, subject), log)
            if path and not now:
                heart = read_heart(heart_path(self.folder, subject))
                slices = tuple(
                    replace(piece, phase=heart.phase(piece.phase).called(piece.phase)) for piece in read_slices(path)
                )
                poses = np.tile(np.eye(4), (len(planes_of(slices)[0]), 1, 1))
                old = StoredScan(Scan(slices, heart.to_source), poses=poses)
                return _Masks(old, old, Log(), f"An earlier release kept its labelled slices alone. {_RERUN}.")
        except CardioformError as error:
            return _Masks(now, now, Log(), str(error))
        if now and "corrected" in now.values:
            return _Masks(now, now, Log(), f"Its corrections were deleted. {_RERUN}, to have our masks again.")
        return _Masks(now, now, Log())

    def _film_key(self, subject: str, masks: _Masks, originals: bool) -> tuple[object, ...]:
        # Masks that cannot be corrected may have nothing else to tell them apart.
        stored = file_state(slices_path(self.folder, subject)) if masks.fixed else ()
        return subject, masks.start and masks.start.masks, stored, originals and self._finder is not None

    def _known_film(self, subject: str, masks: _Masks, originals: bool) -> tuple[Film, str] | None:
        known = self._films.get(self._film_key(subject, masks, originals))
        return known if known and masks.log.grid in ("", known[0].drawing and known[0].drawing.grid) else None

    def _film(self, subject: str, masks: _Masks, originals: bool = True) -> tuple[Film, str]:
        """Its images, and what to say of them."""
        if known := self._known_film(subject, masks, originals):
            return known
        start, searching = masks.start, bool(originals and self._finder and self._finder.busy)
        planes, why_not = self._originals(subject, start) if originals else ([], "")
        film = film_of(Drawing.of(start) if start else None, planes, widen=not masks.log.grid)
        previews = sum(any(map(np.any, own.values())) for k, own in enumerate(film.pictures) if k not in film.matched)
        if planes:
            about = f"Planes that show previews, as their originals were not recognised: {previews}." * bool(previews)
        elif previews:
            about = f"These are previews of ED and ES. {why_not}"
        else:
            about = "Its masks came with no images." if start else f"It has no masks. {why_not}"
        if planes or not (searching or (originals and self._finder and self._finder.busy)):
            with self._list_lock:
                self._films[self._film_key(subject, masks, originals)] = film, about
                while len(self._films) > _FILMS_KEPT:
                    self._films.popitem(last=False)
        return film, about

    def _originals(self, subject: str, start: StoredScan | None) -> tuple[list[Cine], str]:
        """Its cines, or why there are none."""
        if (finder := self._finder) is None:
            return [], "To see its whole cines, start review with --scans."
        try:
            if source := finder.find(subject, ((start and start.source) or self._input(subject))[:SOURCE_HASH]):
                return read_planes(source), "Its input has no images."
        except CardioformError as error:
            return [], f"Its scans cannot be read. {error}"
        except OSError:
            return [], "Its scans cannot be read."
        lacking = "--scans is still being searched." if finder.busy else "--scans lacks files of the same content."
        return [], finder.fault or lacking

    def _input(self, subject: str) -> str:
        """The fingerprint of the files that a subject was last made from."""
        if (state := file_state(self.folder / "cohort.json")) != self._inputs[0]:
            self._inputs = state, read_manifest(self.folder, "cohort").get("inputs", {})
        return self._inputs[1].get(subject, "")

    def _cannot_fit(self) -> str:
        if not os.access(self.folder, os.W_OK):
            return "The cohort's folder may not be written to."
        if self._list.stage.settings.get("completion", self._completion.hash) != self._completion.hash:
            return f"Another completion network made this cohort. Give it as --completion, or {_RERUN.lower()}."
        return ""

    def _options(self) -> ReconstructionOptions:
        settings = self._list.stage.settings
        own = {field.name: settings[field.name] for field in fields(ReconstructionOptions) if field.name in settings}
        return replace(ReconstructionOptions(**own), completion=self._completion)

    def _start(self, subject: str, grid: str) -> tuple[Drawing, Log]:
        """The masks that the page drew on, and their log. Hold the review lock."""
        row, masks = self._row(subject), self._masks(subject)
        if why_not := masks.fixed or self._cannot_fit():
            raise CardioformError(why_not)
        # The page may have been shown the previews just before the originals were found.
        for originals in (True, False):
            if (drawing := self._film(subject, masks, originals)[0].drawing) and drawing.grid == grid:
                was = {name: value for name in MEASURES if (value := content.number(row.get(name))) is not None}
                return drawing, masks.log if masks.log.grid else Log(drawing.stored.masks, grid, was=was)
        raise CardioformError("These masks were made again since the page drew them. Open the subject anew.")

    def _store(self, subject: str, drawing: Drawing, log: Log, images: bool) -> None:
        """Write the log, and first the masks that it starts from, with previews of any frame chosen as ED or ES."""
        if images:
            frames = {*drawing.events.values(), *(frame for step in log.steps for frame in step.events.values())}
            sheets = (replace(s, images={n: s.images[n] for n in frames & s.images.keys()}) for s in drawing.sheets)
            write_scan(replace(drawing, sheets=tuple(sheets)).original(), original_path(self.folder, subject))
        write_log(log, self.folder, subject)

    def step(self, subject: str, grid: str, asked: dict[str, Any]) -> dict[str, Any]:
        """Add a step to whatever any page has done so far. One that is sent twice counts once."""
        with review_lock(self.folder):
            drawing, log = self._start(subject, grid)
            if not any(step.id == asked["id"] for step in log.steps):
                step, first = _step(asked, drawing, log), not log.steps
                log.steps.append(step)
                self._store(subject, drawing, log, first or bool(step.events))
            return _progress(log)

    def undo(self, subject: str, step: str, undone: bool) -> dict[str, Any]:
        with review_lock(self.folder):
            self._row(subject)
            log = self._masks(subject).log
            if not (found := [own for own in log.steps if own.id == step]):
                raise CardioformError("That step is no longer among the subject's corrections.")
            found[0].undone = undone
            write_log(log, self.folder, subject)
            return _progress(log)

    def refit(self, subject: str) -> None:
        """Bring the subject's heart and row up to date with its corrections."""
        with self._fit_lock:
            changed = INPUT_CHANGED in self._row(subject)["message"]
            if (log := read_log(self.folder, subject)).stamp == log.fitted:
                return
            if why_not := self._cannot_fit():
                raise CardioformError(why_not)
            work = partial(
                corrected_work,
                out=self.folder,
                options=self._options(),
                steps=log.active,
                has_changed=lambda _: changed,
            )
            task, was = Task(subject, "", None), file_state(self.folder / "subjects.csv")
            self._list.held = True
            try:
                cells = redo_subject(work, task, self.folder, self._list.subjects, carried=["skin_mm"])
                with self._list_lock:
                    self._list.update(subject, cells, was)
            finally:
                self._list.held = False
            if cells["status"] != "failed":
                unfitted_path(self.folder, subject).unlink(missing_ok=True)
            with review_lock(self.folder):
                if (latest := read_log(self.folder, subject)).grid:
                    write_log(replace(latest, fitted=log.stamp), self.folder, subject)
            self.corrected.add(subject)

    def finish(self) -> None:
        """Refit every subject whose last corrections came too late for it, as before a kill."""
        for subject in with_corrections(self.folder):
            if subject in self._list.rows.index:
                try:
                    for fault in pick_up(self.folder, subject):
                        log.warning("%s: %s", subject, fault)
                    self.refit(subject)
                except (CardioformError, OSError) as error:
                    log.warning(
                        "The corrections of %s are saved, but its heart is not yet refitted. %s", subject, error
                    )

    def hand_off(self, subject: str, grid: str) -> dict[str, Any]:
        """Write its masks and images at ED and ES as NIfTI files, and say how to open them."""
        with review_lock(self.folder):
            self._row(subject)
            pick_up(self.folder, subject)
            drawing, log = self._start(subject, grid)
            self._store(subject, drawing, log, not log.steps)
            out = hand_off(drawing.after(log.active), self.folder, subject)
        masks = []
        for mask in sorted(out.glob("seg_*_E[DS].nii.gz"), key=lambda path: ("_sa_" not in path.name, path.name)):
            image = mask.with_name(mask.name.removeprefix("seg_"))
            command = shlex.join(["itksnap", "-g", str(image if image.exists() else mask), "-s", str(mask)])
            masks.append({"mask": mask.name, "image": image.name if image.exists() else None, "command": command})
        return {"folder": str(out), "masks": masks}

    def handed_file(self, subject: str, name: str) -> tuple[Path, str]:
        """A file of the latest hand-off, and a name to download it under, which says what hand-off it is of."""
        self._row(subject)
        for path in (path for out in handed_folders(self.folder, subject)[-1:] for path in out.glob("[!.]*")):
            if path.name == name:
                return path, name.replace(".", f"_{path.parent.name}.", 1)
        raise CardioformError(f"No file called {name!r} was handed off.")

    def receive(self, subject: str, name: str, data: bytes) -> None:
        """Take a mask that was corrected on another computer."""
        with review_lock(self.folder):
            self._row(subject)
            every = handed_folders(self.folder, subject)
            handed = [out for out in every if out.name in name][:1] or every[-1:]
            masks = [path.name.partition(".")[0] for out in handed for path in sorted(out.glob("seg_*_E[DS].nii.gz"))]
            mask = next((mask for mask in masks if name.lower().startswith(mask.lower())), None)
            suffix = next((suffix for suffix in SUFFIXES if name.lower().endswith(suffix)), None)
            if not (mask and suffix):
                raise CardioformError(f"Expected NIfTI or NRRD, named after one of {', '.join(masks)}, got {name!r}.")
            earlier = set(pick_up(self.folder, subject))
            with atomic(path := handed[0] / f"{mask}_{uuid.uuid4().hex[:8]}{suffix}") as own:
                own.write_bytes(data)
            if faults := [fault for fault in pick_up(self.folder, subject) if fault not in earlier]:
                path.unlink()
                raise CardioformError(faults[0])

    def warm_up(self) -> None:
        """Load now what the first subject and the first correction would wait for."""
        with suppress(CardioformError, OSError):
            for entry in self.listed()["rows"][:1]:
                self.later(entry["subject"])
            if not self._cannot_fit() and (self.folder / "slices").is_dir():
                self._options().network()


def _progress(log: Log) -> dict[str, Any]:
    steps = [{"id": step.id, "kind": step.kind, "undone": step.undone} for step in log.steps]
    return {"steps": steps, "active": len(log.active), "pending": log.stamp != log.fitted}


def _step(asked: dict[str, Any], drawing: Drawing, log: Log) -> Step:
    check_choice("the kind of step", kind := asked["kind"], ("paint", "end slice", "phase", "reset"))
    step, now = Step(str(asked["id"])[:64], kind), drawing.after(log.active)
    if kind == "paint":
        step.changes = [
            (int(asked["plane"]), int(asked["frame"]), [[int(a), int(b), int(c)] for a, b, c in asked["runs"]])
        ]
    elif kind == "phase":
        step.events = {str(asked["event"]): int(asked["frame"])}
    elif kind == "end slice":
        check_choice("the ventricle", asked["ventricle"], VENTRICLES)
        now.check(replace(step, changes=[(plane := int(asked["plane"]), frame := int(asked["frame"]), [])]))
        step.changes = now.end_slice(plane, frame, asked["ventricle"], bool(asked["include"]))
    now.check(step)
    return step


def _poses(film: Film, now: StoredScan | None, to_heart: np.ndarray | None) -> list[np.ndarray | None]:
    """For each plane, the matrix from its world to the heart frame, with any shift that the fit found for it."""
    sheets = film.drawing.sheets if film.drawing else ()
    if now is None or now.poses is None or to_heart is None:
        return [None] * (len(sheets) + len(film.unlabelled))
    usual = to_heart @ now.scan.to_source
    own = [sheet.piece(0, now.scan.slices[0].phase, np.s_[0:, 0:]) for sheet in sheets]  # type: ignore[arg-type]
    planes = planes_of([*now.scan.slices, *own])[1][len(now.scan.slices) :]
    poses = [now.poses[plane] if plane < len(now.poses) else usual for plane in planes]
    return [*poses, *[usual] * len(film.unlabelled)]
