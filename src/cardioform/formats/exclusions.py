"""Lists of withdrawn subjects."""

from pathlib import Path


def read_exclusions(path: Path) -> frozenset[str]:
    """The subjects in a file with one on each line."""
    return frozenset(filter(None, map(str.strip, path.read_text(encoding="utf-8-sig").splitlines())))
