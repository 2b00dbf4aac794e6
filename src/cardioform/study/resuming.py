"""What a rerun keeps of an earlier run, and what it deletes."""

from typing import Any

from cardioform.errors import CardioformError
from cardioform.study.added import set_aside
from cardioform.study.derived import remove_derived
from cardioform.study.execution import Execution
from cardioform.study.ledger import Ledger
from cardioform.study.lock import locked


def clear_outdated(
    ledger: Ledger,
    earlier: dict[str, Any] | None,
    inputs: dict[str, str],
    said: set[str],
    settings: dict[str, Any],
    execution: Execution,
    cache: bool,
) -> set[str]:
    """Delete what an earlier run left that no longer holds, and return the subjects that need no more work.

    `inputs` are the subjects' fingerprints, and `said` the columns that their input gives.
    """
    out, changed = ledger.out, earlier is not None and earlier["settings"] != settings
    recorded, finished, kept = set(ledger.subjects()), set(), set()
    columns: set[str] = set()
    for subject in recorded:
        if (record := ledger.read(subject)) and record["status"] != "failed":
            finished.add(subject)
            columns.update(record["values"])
            if not changed and record["fingerprint"] == inputs.get(subject) and ledger.intact(subject, record):
                kept.add(subject)
    if earlier and not recorded and (out / "subjects.csv").exists():
        finished = set(earlier["inputs"])  # The folder was copied without its hidden files.
    withdrawn = {subject for subject in recorded | finished if subject in execution.exclude}
    dropped = set() if cache else finished - set(inputs) - withdrawn
    if ((changed and finished) or dropped) and not execution.overwrite:
        cause = "other settings" if changed else f"{len(dropped)} subjects that this input lacks"
        raise CardioformError(f"{out} holds finished work with {cause}. Choose another folder, or add --overwrite.")
    if not cache:
        # Under other settings, a synthetic subject is another heart with the same name.
        same = () if changed and settings.get("synthetic") else inputs
        set_aside(out, same, {*columns, *said}, execution.overwrite)
    if finished - kept:
        (out / "subjects.csv").unlink(missing_ok=True)
    if changed or dropped or withdrawn:
        remove_derived(out)
    for hidden in out.glob(".*.work") if dropped or withdrawn else ():
        with locked(hidden, wait=True):
            (hidden / "subjects.csv").unlink(missing_ok=True)  # The caches of version 0.1 have one.
            for subject in dropped | withdrawn:
                Ledger(hidden).forget(subject)
    for subject in recorded - kept:
        if not cache or changed or subject in inputs or subject in withdrawn:
            ledger.forget(subject)
    for partial in (
        *out.glob(".partial-*-subjects.csv"),
        *out.glob(".partial-*-.added.csv"),
        *out.glob(".partial-*.json"),
    ):
        partial.unlink(missing_ok=True)
    return kept
