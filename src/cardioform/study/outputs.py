"""What an output that is a single file may replace."""

import glob
from collections.abc import Iterable
from pathlib import Path

import psutil

from cardioform.errors import CardioformError

_OWN = ("cohort.json", "subjects.csv", "hearts", "slices", "model.json", "weights.safetensors")


def check_output(path: Path, begins: str, inputs: Iterable[Path | str | None] = (), overwrite: bool = False) -> None:
    """Refuse, before any work, a `path` whose writing would lose something.

    `begins` is how this kind of output starts, such as `subject,z01`. A file that starts otherwise is replaced only
    with `overwrite`. One of the `inputs`, or a part of a cohort or model among them, is never replaced.
    """
    if path.is_dir():
        raise CardioformError(f"{path} is a folder. Give --out the name of a file.")
    for source in (Path(source).resolve() for source in inputs if source is not None):
        parts = [source / name for name in _OWN] if source.is_dir() else [source]
        if any(path.resolve().is_relative_to(part) or _same(path, part) for part in parts):
            raise CardioformError(f"{path} is part of the input. Choose another --out.")
    if path.exists() and path.stat().st_size and not (overwrite or begins_with(path, begins)):
        raise CardioformError(f"{path} holds something else. Choose another --out, or add --overwrite.")
    for partial in path.parent.glob(f".partial-*-{glob.escape(path.name)}"):
        writer = partial.name.split("-")[1]
        if writer.isdecimal() and not psutil.pid_exists(int(writer)):
            partial.unlink(missing_ok=True)  # A killed run left it.


def _same(a: Path, b: Path) -> bool:
    return a.exists() and b.exists() and a.samefile(b)


def begins_with(path: Path, text: str) -> bool:
    with path.open("rb") as file:
        return file.read(len(text.encode())) == text.encode()
