"""A cohort's shells packed in one .npy file, which training maps from disk."""

from collections.abc import Container, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from cardioform.anatomy.shell import RINGS, SPOKES
from cardioform.errors import CardioformError
from cardioform.formats.atomic import atomic


@dataclass(frozen=True, eq=False)
class Packed:
    subjects: list[str]
    content_hashes: list[str]
    shells: np.ndarray
    """Float32 of shape (subject, phase, surface, RINGS, SPOKES, 3)."""
    phases: tuple[str, ...]
    surfaces: tuple[str, ...]


def write_packed(
    path: Path,
    subjects: Sequence[str],
    content_hashes: Sequence[str],
    shells: Iterable[np.ndarray],
    phases: Sequence[str],
    surfaces: Sequence[str],
) -> None:
    """One record a subject. The name of the shells' field lists the phases and the surfaces: `ED,ES/lv_endo`."""
    field = f"{','.join(phases)}/{','.join(surfaces)}"
    record = [
        (field, np.float32, (len(phases), len(surfaces), RINGS, SPOKES, 3)),
        ("subject", f"U{max(map(len, subjects))}"),
        ("content_hash", f"U{max(map(len, content_hashes))}"),
    ]
    with atomic(path) as partial, partial.open("wb") as file:
        header = {"descr": np.lib.format.dtype_to_descr(np.dtype(record)), "fortran_order": False}
        np.lib.format.write_array_header_1_0(file, header | {"shape": (len(subjects),)})
        for row in zip(shells, subjects, content_hashes, strict=True):
            file.write(np.array(row, record).tobytes())


def read_packed(path: Path) -> Packed:
    try:
        records = np.load(path, mmap_mode="r")
        field = records.dtype.names[0]
        phases, surfaces = (tuple(names.split(",")) for names in field.split("/"))
        return Packed(records["subject"].tolist(), records["content_hash"].tolist(), records[field], phases, surfaces)
    except (OSError, ValueError, TypeError, AttributeError, EOFError) as error:
        raise CardioformError(f"{path} is neither a cohort folder nor a file made by `cardioform pack`.") from error


def packed_subjects(path: Path) -> list[str] | None:
    """Who is in the file, or None if it is of another kind."""
    with suppress(CardioformError, OSError), path.open("rb") as file:
        if file.read(len(np.lib.format.MAGIC_PREFIX)) == np.lib.format.MAGIC_PREFIX:
            return read_packed(path).subjects
    return None


def repack_without(path: Path, subjects: Container[str]) -> None:
    """Write the file again without these subjects, or delete it if it has no others."""
    packed = read_packed(path)
    rows = [row for row, subject in enumerate(packed.subjects) if subject not in subjects]
    if not rows:
        path.unlink()
    elif len(rows) < len(packed.subjects):
        names, hashes = ([column[row] for row in rows] for column in (packed.subjects, packed.content_hashes))
        write_packed(path, names, hashes, (packed.shells[row] for row in rows), packed.phases, packed.surfaces)
