"""The key that links each DICOM study's pseudonym to its patient."""

from pathlib import Path

import pandas as pd

from cardioform.errors import CardioformError
from cardioform.formats.tables.read import open_table
from cardioform.formats.tables.write import write_table

KEY_COLUMNS = ["subject", "patient_id", "study_date", "folder"]


def write_key(table: pd.DataFrame, path: Path, out: Path) -> None:
    """Write `identities` to a file outside `out`. The rows that it already has for other subjects stay."""
    if path.resolve().is_relative_to(out.resolve()):
        raise CardioformError("The key names patients, so it may not lie in the output folder. Put --key elsewhere.")
    if path.exists() and path.stat().st_size:
        earlier = open_table(path) if path.is_file() else None
        if earlier is None or earlier.header != KEY_COLUMNS:
            raise CardioformError(f"{path} holds something other than a key. Give --key the name of a new file.")
        # A row that the user has corrected stays corrected.
        table = pd.concat([earlier.read(KEY_COLUMNS).astype(object), table]).drop_duplicates("subject")
    write_table(table, path)
    path.chmod(0o600)
