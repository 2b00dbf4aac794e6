"""One subject's input files, as found on disk."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any


@dataclass(frozen=True)
class Source:
    subject: str
    layout: str
    """Which reader understands the files."""
    files: dict[str, Path]
    """Each file, under its role in that layout."""
    info: dict[str, Any] = field(default_factory=dict)
    """What the input says of the subject, such as `group`. It reaches subjects.csv, so it identifies no one."""
