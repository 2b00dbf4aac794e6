"""A subject's warning, carried from one table of subjects into those made from it."""

import re
from collections.abc import Collection

import pandas as pd

_OTHER_SUBJECT = re.compile(r"(?<= as )(?:(?! as ).)+?(?=\.(?: |$))")


def warnings_of(table: pd.DataFrame, withdrawn: Collection[str] = ()) -> pd.Series:
    """Each subject's warning, or empty text, by subject."""
    rows = table.reindex(columns=["subject", "status", "message"]).astype(object).fillna("").set_index("subject")
    messages = rows["message"].astype(str).replace("", "Marked with a warning.").where(rows["status"] == "warning", "")
    return without_names(messages, withdrawn)


def without_names(messages: pd.Series, withdrawn: Collection[str]) -> pd.Series:
    """The messages without the name of anyone withdrawn, such as a subject that is the same scan."""

    def hide(name: re.Match[str]) -> str:
        return "a withdrawn subject" if name[0] in withdrawn else name[0]

    return messages.map(lambda message: _OTHER_SUBJECT.sub(hide, message))


def with_warnings(table: pd.DataFrame, earlier: pd.Series) -> pd.DataFrame:
    """A table of `subject`, `status` and `message`, with the `earlier` warnings before its own messages."""
    carried = table["subject"].map(earlier).fillna("").astype(str)
    own = [message.removeprefix(warning) for message, warning in zip(table["message"], carried, strict=True)]
    return table.assign(
        status=table["status"].mask((carried != "") & (table["status"] == "ok"), "warning"),
        message=[f"{warning} {message.strip()}".strip() for warning, message in zip(carried, own, strict=True)],
    )
