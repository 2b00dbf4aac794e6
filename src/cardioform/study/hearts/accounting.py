"""Saying which of the input's files, series and labels were not used, and why."""

import json
import logging
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from pathlib import Path

import pandas as pd

from cardioform.formats.scans.volumes import SUFFIXES
from cardioform.formats.tables.write import write_table

log = logging.getLogger(__name__)

_MOST_LINES, _MOST_NAMES = 30, 3
_ENDINGS = (".dcm", ".stl", ".vtk", ".vtp", ".ply", ".obj", ".csv", ".txt", ".json", ".xml", ".pdf", ".zip", ".gz")


def log_unused(unused: Mapping[Path, str], root: Path) -> None:
    """Name the files. Only the log does so, since a name may be a patient's."""
    groups = defaultdict(list)
    for path, reason in unused.items():
        groups[reason, _kind(path)].append(path.relative_to(root) if root in path.parents else Path(path.name))
    for (reason, _), paths in list(groups.items())[:_MOST_LINES]:
        more = f" and {len(paths) - _MOST_NAMES:,} like them" if len(paths) > _MOST_NAMES else ""
        log.info("Not used: %s%s. %s", ", ".join(map(str, paths[:_MOST_NAMES])), more, reason)
    for path, reason in unused.items():
        log.debug("Not used: %s. %s", path, reason)


def unused_column(unused: Iterable[tuple[str, str]]) -> dict[str, str]:
    """What a subject adds to its values, for `write_unused` to take out again."""
    return {"unused": json.dumps(items)} if (items := list(unused)) else {}


def write_unused(table: pd.DataFrame, files: Mapping[Path, str], out: Path) -> pd.DataFrame:
    """Write `unused.csv`, and return the table of subjects without that column."""
    counts = Counter((_kind(path), reason) for path, reason in files.items())
    rows = [("", f"{count} {kind}", reason) for (kind, reason), count in counts.items()]
    for subject, items in table.reindex(columns=["subject", "unused"]).dropna().itertuples(index=False):
        rows += [(subject, what, reason) for what, reason in json.loads(items)]
    if rows:
        write_table(pd.DataFrame(rows, columns=["subject", "what", "reason"]), out / "unused.csv")
    else:
        (out / "unused.csv").unlink(missing_ok=True)
    if len(rows) > len(counts):
        log.info("Not used: %d series or labels within the subjects' files. See unused.csv.", len(rows) - len(counts))
    return table.drop(columns="unused", errors="ignore")


def _kind(path: Path) -> str:
    """A name's ending can be part of a patient's, as in `Doe.Jane`, so only known ones are given."""
    name = path.name.lower()
    ending = next((ending for ending in (*SUFFIXES, *_ENDINGS) if name.endswith(ending)), None)
    return f"{ending} files" if ending else "other files or folders"
