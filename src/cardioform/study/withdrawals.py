"""Who each subject is, so that a withdrawal under any of a person's names reaches them, and the withdrawal itself."""

import logging
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import pandas as pd

from cardioform.errors import CardioformError
from cardioform.formats.folders.packed import packed_subjects, repack_without
from cardioform.formats.folders.stage import stage_kind
from cardioform.formats.scans.dicom import identities
from cardioform.formats.scans.reader import SubjectFiles
from cardioform.formats.tables.cells import squeeze
from cardioform.formats.tables.key import read_links, write_key
from cardioform.formats.tables.subject_ids import Withdrawn, identity
from cardioform.runner.erasure import erase
from cardioform.runner.execution import Execution

log = logging.getLogger(__name__)


_NO_ONE = re.compile(r"0*|na|none|null|unknown|removed|patient|anon[a-z]*|deidentified")
"""What anonymisers give everyone as a PatientID."""
_MOST_SCANS = 20
"""A PatientID with more studies than this is probably not one person's."""


def withdraw(folder: Path | str, execution: Execution, key: Path | None = None) -> list[str]:
    """Delete people from a folder that Cardioform wrote, and from all of its files inside. It needs no input.

    Args:
        folder: That of a cohort, masks, meshes, a simulation or an export; or a file from `pack`.
        execution: Its `exclude` lists the people.
        key: The file that links subjects to PatientIDs.

    Returns:
        The subjects that were found there.
    """
    folder, execution = Path(folder).absolute(), with_other_names(execution, key)
    if kind := stage_kind(folder):
        gone = erase(folder, kind, execution)
    elif folder.is_file() and (subjects := packed_subjects(folder)) is not None:
        gone = {subject for subject in subjects if subject in execution.exclude}
        repack_without(folder, gone)
    else:
        raise CardioformError(
            f"{folder} is no cohort, `segment`, `mesh`, `simulate`, `fit`, `associate` or `export` folder, or pack."
        )
    execution.report_deleted(gone)
    return sorted(gone)


def identify(
    sources: Sequence[SubjectFiles],
    out: Path,
    execution: Execution,
    key: Path | None = None,
    series: Path | None = None,
) -> Execution:
    """The execution that withdraws each listed person under all the names that the input and the key give them.

    Adds the other DICOM studies to the key.
    """
    if not (key or execution.exclude):
        return execution
    who = identities(sources)
    if execution.exclude:
        links = [(s.subject, str(s.info["patient_id"])) for s in sources if "patient_id" in s.info]
        links += zip(who["subject"], who["patient_id"], strict=True)
        if key and key.exists() and key.stat().st_size:
            links += read_links(key)
        elif key and not len(who):
            log.warning("There is no key at %s, so no one is found by PatientID.", key)
        execution = _linked(execution, links)
    if key and len(who):
        write_key(who[~pd.Series([subject in execution.exclude for subject in who["subject"]], who.index)], key, out)
    return execution


def with_other_names(execution: Execution, key: Path | None) -> Execution:
    """The execution that also withdraws every subject whom the key links to a listed person."""
    return _linked(execution, read_links(key)) if key and execution.exclude else execution


def _linked(execution: Execution, links: list[tuple[str, str]]) -> Execution:
    """`links` are subjects, each with a PatientID."""
    listed = execution.exclude
    scans: dict[str, set[str]] = {}
    for subject, patient in links:
        if patient and (patient in listed or not _NO_ONE.fullmatch(squeeze(patient))):
            scans.setdefault(identity(patient), set()).add(subject)
    names, inferred = Withdrawn(listed), set()
    while reached := [p for p, subjects in scans.items() if p in names or any(s in names for s in subjects)]:
        found = {patient: scans.pop(patient) for patient in reached}
        for subjects in (subjects for patient, subjects in found.items() if patient not in listed):
            if len(subjects) > _MOST_SCANS:
                raise CardioformError(
                    f"A listed subject shares its PatientID with {len(subjects) - 1} others, such as {min(subjects)}. "
                    "If they are all one person, list that PatientID. If not, give each person their own."
                )
            inferred |= {subject for subject in subjects if subject not in listed}
        names = Withdrawn([*names, *found, *(subject for subjects in found.values() for subject in subjects)])
    if inferred:
        log.info("Also listed, as other scans of the same people: %s.", ", ".join(sorted(inferred)))
    return replace(execution, exclude=names)
