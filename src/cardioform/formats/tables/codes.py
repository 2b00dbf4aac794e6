"""The table of codes that `encode` writes, as users save it again."""

import re

from cardioform.formats.tables.cells import squeeze

UNREFINED = "-unrefined"
"""Follows the model's hash where its codes were not refined, so that the two kinds cannot be mixed unseen."""


def usual_name(column: str) -> str:
    """The column's name as `encode` spells it, if it is one of its columns."""
    name = squeeze(column)
    return name if re.fullmatch(r"z\d\d+|model", name) else "chamfer_mm" if name == "chamfermm" else column
