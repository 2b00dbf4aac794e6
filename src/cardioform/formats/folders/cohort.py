"""The cohort folder: its hearts, and its slices with their image previews."""

import logging
import zlib
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self
from zipfile import BadZipFile

import numpy as np
import pandas as pd

from cardioform.anatomy.heart import Heart
from cardioform.anatomy.measures import MEASURES
from cardioform.anatomy.phases import Phase
from cardioform.anatomy.plottable import Plottable
from cardioform.anatomy.slices import Slice
from cardioform.errors import CardioformError
from cardioform.formats.atomic import atomic
from cardioform.formats.folders.stage import Stage
from cardioform.formats.tables.review import are_rejected, read_review, with_rejections
from cardioform.formats.tables.subject_ids import Withdrawn

if TYPE_CHECKING:
    from cardioform.anatomy.shell import Shells

log = logging.getLogger(__name__)


_READ_FOR_LAYOUT = 15
_BEAT_STEP_MM = 0.02
"""To which a beat's vertices are rounded."""


def heart_path(folder: Path, subject: str) -> Path:
    return folder / "hearts" / f"{subject}.npz"


def write_heart(heart: Heart, path: Path, beat: "Shells | None" = None) -> None:
    """Store a heart, and with it the surfaces of its whole `beat`, if it came from a cine."""
    arrays = {"points": heart.points, "surfaces": heart.surfaces, "to_source": heart.to_source}
    arrays |= phase_arrays(heart.phases)
    if beat is not None:
        arrays |= phase_arrays(beat.phases, "beat_") | {"beat_surfaces": beat.surfaces}
        arrays |= {"beat": _deflated(beat.vertices), "beat_absent": np.isnan(beat.vertices[:, :, 0, 0, 0])}
    with atomic(path) as partial:
        np.savez(partial, **arrays)  # type: ignore[arg-type]


def read_heart(path: Path) -> Heart:
    with stored_arrays(path) as arrays:
        return Heart(arrays["points"], phases_in(arrays), arrays["surfaces"], arrays["to_source"])


def read_beat(path: Path) -> "Shells | None":
    """The surfaces at every frame that a heart's file holds, or None if it has no beat."""
    from cardioform.anatomy.shell import RINGS, SPOKES, Shells

    with stored_arrays(path) as arrays:
        if "beat" not in arrays:
            return None
        absent = arrays["beat_absent"]
        steps = np.frombuffer(zlib.decompress(arrays["beat"]), np.uint8).reshape(2, -1).T.copy().view("<i2")
        steps = steps.reshape(*absent.shape, RINGS, SPOKES, 3)
        vertices = _BEAT_STEP_MM * steps.cumsum(2, np.int16).cumsum(3, np.int16)
        vertices[absent] = np.nan
        return Shells(vertices, phases_in(arrays, "beat_"), arrays["beat_surfaces"])


def _deflated(vertices: np.ndarray) -> np.ndarray:
    """Whole steps, as differences along the rings and the spokes, with their low bytes first. Those deflate well."""
    steps = np.rint(np.nan_to_num(vertices) / _BEAT_STEP_MM).astype(np.int32)
    steps = np.diff(np.diff(steps, axis=2, prepend=0), axis=3, prepend=0).astype("<i2")
    return np.frombuffer(zlib.compress(steps.ravel().view(np.uint8).reshape(-1, 2).T.tobytes(), 1), np.uint8)


def phase_arrays(names: Sequence[str], prefix: str = "") -> dict[str, Any]:
    phases = [Phase.of(name) for name in names]
    return {
        f"{prefix}phases": phases,
        f"{prefix}events": [phase.event or "" for phase in phases],
        f"{prefix}frames": [phase.frame or 0 for phase in phases],
        f"{prefix}times_ms": np.array([phase.time_ms for phase in phases], float),
    }


def phases_in(arrays: Mapping[str, Any], prefix: str = "") -> tuple[str, ...]:
    if f"{prefix}frames" not in arrays:  # Releases up to 0.2.0 stored names alone.
        return tuple(arrays["phases"].tolist())
    known = zip(*(arrays[prefix + name].tolist() for name in ("phases", "frames", "times_ms", "events")), strict=True)
    return tuple(Phase(name, n or None, None if np.isnan(ms) else ms, event or None) for name, n, ms, event in known)


@contextmanager
def stored_arrays(path: Path) -> Iterator[Mapping[str, Any]]:
    """One of a cohort's .npz files. Whatever does not fit in it, within the block, is reported as its corruption."""
    try:
        with np.load(path) as arrays:
            yield arrays
    except (OSError, EOFError, BadZipFile, KeyError, ValueError, zlib.error) as error:
        raise CardioformError(f"{path.name} is missing or corrupt. Make the cohort again to restore it.") from error


@dataclass(frozen=True, eq=False)
class Cohort(Stage, Plottable):
    """The cohort in a `folder`, with the `settings` that made it.

    `table` is its subjects.csv, which defines it. There, a subject whom review.csv rejects has `failed`, with the
    reason as its message. Hearts are read one at a time, when asked for.
    """

    @classmethod
    def read(cls, folder: Path, kind: str = "cohort", withdrawn: Collection[str] = ()) -> Self:
        cohort = super().read(folder, kind, withdrawn)
        subjects = set(cohort.table["subject"])
        review = read_review(folder, subjects)
        rejected = review["subject"][review["decision"] == "reject"]
        if unknown := [name for name in rejected if name not in subjects and name not in withdrawn]:
            log.warning("review.csv rejects %d whom the cohort lacks, such as %s.", len(unknown), unknown[0])
        return replace(cohort, table=with_rejections(cohort.table, review))

    @property
    def rejected(self) -> list[str]:
        """The subjects whom review.csv rejects."""
        return list(self.table["subject"][are_rejected(self.table)])

    def only(self, subjects: Iterable[str]) -> "Cohort":
        """The cohort with just these subjects."""
        return replace(self, table=self.table[self.table["subject"].isin(subjects)].reset_index(drop=True))

    def heart(self, subject: str) -> Heart:
        return read_heart(self._path(subject))

    def beat(self, subject: str) -> "Shells | None":
        """The surfaces at every frame of the subject's cine, in the heart frame, or None if there was no cine."""
        return read_beat(self._path(subject))

    def _path(self, subject: str) -> Path:
        if not ((self.table["subject"] == subject) & (self.table["status"] != "failed")).any():
            raise CardioformError(f"The cohort has no usable subject {subject!r}. See its subjects.csv.")
        return heart_path(self.folder, subject)

    def content_hashes(self) -> pd.Series:
        """What identifies each usable scan to a model that was trained on it, by subject."""
        if "content_hash" in self.table:
            return self.usable.set_index("subject")["content_hash"]
        return pd.Series({subject: self.heart(subject).content_hash() for subject in self.subjects})

    def layout(self) -> tuple[tuple[Phase, ...], tuple[str, ...]]:
        """The surfaces that most hearts have, and the phases that have them all. The rows' order plays no part."""
        table = self.usable.sort_values([name for name in ("content_hash", "subject") if name in self.table])
        # The table shows what each heart lacks, so only a few of the commonest kind need be read.
        lacking = table.reindex(columns=list(MEASURES)).isna().assign(absent=table.get("absent", pd.Series()))
        kinds = lacking.fillna({"absent": ""}).groupby(list(lacking), sort=True).ngroup()
        layouts: Counter[tuple[tuple[Phase, ...], tuple[str, ...]]] = Counter()
        for subject in table["subject"][kinds == kinds.mode().min()][:_READ_FOR_LAYOUT]:
            with suppress(CardioformError):
                heart = read_heart(heart_path(self.folder, subject))
                whole = [heart.phase(name) for name in heart.phases if all(heart.has(name, s) for s in heart.surfaces)]
                layouts[tuple(whole), heart.surfaces] += 1
        if not layouts:
            raise CardioformError(f"The cohort {self.folder.name} has no usable hearts. See its subjects.csv.")
        return layouts.most_common(1)[0][0]


def read_cohort(folder: Path | str, exclude: Collection[str] = ()) -> Cohort:
    """Open the cohort in a `folder`, without the subjects in `exclude`."""
    withdrawn = Withdrawn(exclude)
    cohort = Cohort.read(Path(folder).absolute(), "cohort", withdrawn)
    return cohort.without([subject for subject in cohort.table["subject"] if subject in withdrawn])


def slices_path(folder: Path, subject: str) -> Path:
    """Where a subject's slices are. A subject that was not made from masks has none."""
    return folder / "slices" / f"{subject}.npz"


def write_slices(slices: Sequence[Slice], path: Path, **more: Any) -> None:
    """Store the slices, with each image scaled to bytes, and any `more` arrays."""
    with atomic(path) as partial:
        np.savez_compressed(partial, **slice_arrays(slices), **more)


def read_slices(path: Path) -> list[Slice]:
    """The labelled slices: short axis from apex to base, then the long-axis views, for each phase in turn.

    Each `to_world` leads to the heart frame, with the slice's misalignment corrected.
    """
    with stored_arrays(path) as arrays:
        return slices_in(arrays)


def slice_arrays(slices: Sequence[Slice], prefix: str = "") -> dict[str, Any]:
    if not slices:
        return {}
    arrays: dict[str, Any] = {
        "views": [piece.view for piece in slices],
        "phases": [piece.phase for piece in slices],
        "to_heart": [piece.to_world for piece in slices],
        "shapes": [piece.labels.shape for piece in slices],
        "has_image": [piece.image is not None for piece in slices],
        "labels": np.concatenate([piece.labels.astype(np.uint8).ravel() for piece in slices]),
        "images": np.concatenate([_preview(piece).ravel() for piece in slices]),
    }
    if any(piece.scar is not None for piece in slices):
        scars = [np.zeros(piece.labels.shape, bool) if piece.scar is None else piece.scar for piece in slices]
        arrays["scar"] = np.concatenate(scars, axis=None)
    return {prefix + name: array for name, array in arrays.items()}


def slices_in(arrays: Mapping[str, Any], prefix: str = "") -> list[Slice]:
    """The slices that `slice_arrays` stored under this `prefix`."""
    ends = np.cumsum(arrays[f"{prefix}shapes"].prod(axis=1))[:-1]
    pixels = (np.split(arrays[prefix + name], ends) for name in ("labels", "images"))
    rest = (arrays[prefix + name] for name in ("shapes", "to_heart", "views", "phases", "has_image"))
    slices = [
        Slice(labels.reshape(shape), matrix, str(view), str(phase), image.reshape(shape) if has_image else None)
        for labels, image, shape, matrix, view, phase, has_image in zip(*pixels, *rest, strict=True)
    ]
    if f"{prefix}scar" not in arrays:
        return slices
    scars = np.split(arrays[f"{prefix}scar"], ends)
    return [replace(piece, scar=scar.reshape(piece.labels.shape)) for piece, scar in zip(slices, scars, strict=True)]


def as_bytes(images: np.ndarray) -> np.ndarray:
    """Images (..., i, j) scaled alike, to fill 0 to 255."""
    values = np.nan_to_num(images.astype(np.float32))
    low, high = np.percentile(values[..., ::2, ::2], [0.5, 99.5])
    return (255 * np.clip((values - low) / max(high - low, 1e-9), 0, 1)).astype(np.uint8)


def _preview(piece: Slice) -> np.ndarray:
    return np.zeros(piece.labels.shape, np.uint8) if piece.image is None else as_bytes(piece.image)
