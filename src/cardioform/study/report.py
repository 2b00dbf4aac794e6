"""The report on whatever a cohort's folder holds."""

import logging
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from cardioform.anatomy.heart import Heart
from cardioform.anatomy.phases import key_phases
from cardioform.anatomy.surface import fit_shells
from cardioform.errors import CardioformError
from cardioform.formats.folders.cohort import (
    Cohort,
    heart_path,
    read_beat,
    read_cohort,
    read_heart,
    read_slices,
    slices_path,
)
from cardioform.formats.folders.model import StoredModel
from cardioform.formats.tables.codes import UNREFINED
from cardioform.formats.tables.write import read_table
from cardioform.models.loader import ShapeModel, load_vae, suited_model
from cardioform.reconstruction.outlines import trace
from cardioform.report.beat import MOST_BEATS, beat_sections
from cardioform.report.cohort import measure_sections, overview_section, subjects_section
from cardioform.report.files import figures_folder
from cardioform.report.hearts import Drawn, heart_sections
from cardioform.report.page import write_page
from cardioform.report.section import BEGINS, Section, spaced
from cardioform.report.segmentation import segmentation_sections
from cardioform.report.shape import STOPS, DecodedSubject, shape_section
from cardioform.runner.execution import Execution
from cardioform.runner.outputs import check_output, claim, current_subjects, is_current, locked, record_derived
from cardioform.runner.stage import open_cohort
from cardioform.study.carried import without_names
from cardioform.study.hearts.beats import acquisitions, beat_of
from cardioform.study.hearts.surfaces import read_at
from cardioform.study.risk.subjects import open_roster

if TYPE_CHECKING:
    from cardioform.shape.point_vae import PointVAE

log = logging.getLogger(__name__)


HEARTS, MOST_HEARTS = 16, 500
_RECONSTRUCTIONS, _WORST = 8, 2
"""How many hearts are drawn beside their decoded ones, and how many of those are the worst."""
_WARNINGS = 3
"""The most hearts that are drawn for their warnings."""
_MOST_SLIDERS = 32


def write_report(
    cohort: Cohort | Path | str,
    out: Path | str,
    shareable: bool = False,
    model: ShapeModel = "bundled:vae",
    execution: Execution | None = None,
    hearts: int = HEARTS,
    show: Sequence[str] = (),
) -> Path:
    """Write a page on all that a cohort's folder holds, with its figures beside it, and return its path.

    Args:
        cohort, out: A `Cohort` or its folder, and the .html file.
        shareable: Aggregates only, with nothing of any one participant.
        model: A shape model, as for `stored_vae`.
        execution: Workers, device, withdrawals and overwriting.
        hearts, show: About how many subjects are drawn in 3D, and which others are too.
    """
    execution, out = execution or Execution(), Path(out)
    cohort = cohort if isinstance(cohort, Cohort) else read_cohort(cohort)
    whole, cohort = cohort, _without_withdrawn(cohort, execution)
    if out.suffix.lower() not in (".html", ".htm"):
        raise CardioformError(f"Expected the name of a page for --out, such as report.html, got {out}.")
    if not 0 <= hearts + len(show) <= MOST_HEARTS:
        raise CardioformError(f"Expected at most {MOST_HEARTS} hearts to draw, got {hearts + len(show)}.")
    if unknown := sorted(set(show) - set(cohort.subjects)):
        raise CardioformError(f"The cohort has no usable subject {unknown[0]!r} to show. See its subjects.csv.")
    check_output(out, BEGINS, [cohort.folder, *execution.inputs], execution.overwrite)
    claim(figures_folder(out), "figures")
    notices: list[str] = []
    stored = suited_model(cohort, model)
    codes = None if stored is None else _codes(cohort, whole, stored, notices)

    chosen = [] if shareable else choose_hearts(cohort.usable, hearts, show)
    worst = [] if codes is None or not chosen else list(codes["chamfer_mm"].nlargest(_WORST).index)
    compared = list(dict.fromkeys([*show, *worst, *spaced(chosen, _RECONSTRUCTIONS - len(worst))])) if chosen else []
    drawn, unreadable = drawn_hearts(cohort, list(dict.fromkeys(chosen + compared)), execution)
    chosen = [subject for subject in chosen if subject in drawn]
    sections = heart_sections([drawn[subject] for subject in chosen], len(cohort.subjects), unreadable)
    described = _one_scan_each(cohort) if shareable else cohort
    sections += [subjects_section(cohort.table), *measure_sections(described, shareable)]
    sections += beat_sections([drawn[subject] for subject in chosen], acquisitions(cohort.only(chosen).table))
    if stored is not None:
        pairs = [drawn[subject] for subject in compared if subject in drawn]
        sections.append(model_section(described, stored, codes, pairs, shareable, execution.device))
    sections += (
        _outcomes(cohort, notices) + _simulations(described, shareable, notices) + segmentation_sections(cohort, chosen)
    )
    for notice in notices:
        log.warning("%s", notice)
    with locked(figures_folder(out)):
        record_derived(cohort, *write_page([overview_section(cohort, notices), *sections], out, shareable))
    return out


def _without_withdrawn(cohort: Cohort, execution: Execution) -> Cohort:
    """They also leave the messages of the others, which name a subject that is the same scan."""
    table = open_cohort(cohort, execution).table
    if "message" in table and (names := set(cohort.table["subject"]) - set(table["subject"])):
        table["message"] = without_names(table["message"], names)
    return replace(cohort, table=table)


def _one_scan_each(cohort: Cohort) -> Cohort:
    """With each person's first usable scan, so that five subjects are five people."""
    people = open_roster(cohort, None, Execution()).people[cohort.subjects]
    return cohort.only(people.index[~people.duplicated()])


def _codes(cohort: Cohort, whole: Cohort, model: StoredModel, notices: list[str]) -> pd.DataFrame | None:
    path = cohort.folder / "latents.csv"
    # Each row is one subject's alone, so a withdrawal leaves the others true.
    if not (is_current(whole, path) or _current(cohort, path, "encode", notices)):
        return None
    codes = read_table(path).set_index("subject")
    if set(codes["model"].str.removesuffix(UNREFINED)) != {model.hash}:
        notices.append(f"{path.name} is left out: another shape model made it. Give that model as --model.")
        return None
    return codes[codes.index.isin(cohort.subjects)]


def _current(cohort: Cohort, path: Path, command: str, notices: list[str]) -> bool:
    current = is_current(cohort, path)
    if path.exists() and not current:
        notices.append(f"{path.name} is left out: it or the cohort has changed since it was made. Run {command} again.")
    return current


def _outcomes(cohort: Cohort, notices: list[str]) -> list[Section]:
    sections = []
    if _current(cohort, path := cohort.folder / "evaluation.csv", "evaluate", notices):
        from cardioform.report.outcomes import evaluation_sections

        sections += evaluation_sections(path)
    if _current(cohort, path := cohort.folder / "predictions.csv", "predict", notices):
        from cardioform.report.outcomes import prediction_sections

        sections += prediction_sections(path)
    return sections


def _simulations(cohort: Cohort, shareable: bool, notices: list[str]) -> list[Section]:
    """The section for the first `simulate` folder inside the cohort's, or else the first `mesh` folder."""
    for kind in ("simulation", "meshes"):
        for manifest in sorted(cohort.folder.glob(f"[!.]*/{kind}.json")):
            from cardioform.report.simulation import simulation_sections

            try:
                return simulation_sections(
                    manifest.parent, current_subjects(manifest.parent, cohort), cohort, shareable
                )
            except CardioformError as error:
                log.warning("%s", error)
                notices.append(f"The {kind} folder is left out: it is unfinished or damaged. Make it again.")
    return []


def choose_hearts(usable: pd.DataFrame, count: int, show: Sequence[str]) -> list[str]:
    by_size = usable.sort_values("lv_edv_ml", kind="stable") if "lv_edv_ml" in usable else usable
    warned = spaced(list(by_size["subject"][by_size["status"] == "warning"]), min(_WARNINGS, count // 4))
    rest = spaced([subject for subject in by_size["subject"] if subject not in warned], count - len(warned))
    return list(dict.fromkeys([*show, *sorted(warned + rest)]))


def drawn_hearts(cohort: Cohort, subjects: list[str], execution: Execution) -> tuple[dict[str, Drawn], list[str]]:
    drawn: dict[str, Drawn] = {}
    unreadable, rows = [], cohort.table.set_index("subject", drop=False)
    for done, subject in enumerate(subjects, 1):
        try:
            heart = _whole_phases(read_heart(heart_path(cohort.folder, subject)))
            path = slices_path(cohort.folder, subject)
            slices = [piece for piece in read_slices(path) if piece.phase in heart.phases] if path.exists() else []
            # A beat takes megabytes, so only those whose curves are drawn are kept.
            wanted = sum(each.beat is not None for each in drawn.values()) < MOST_BEATS
            beat = (beat_of if wanted else read_beat)(heart_path(cohort.folder, subject))
            shells = fit_shells(heart) if beat is None else beat.select(heart.phases)
            contours = trace(slices).curves if slices else ()
            drawn[subject] = Drawn(rows.loc[subject], heart, shells, contours, beat if wanted else None)
        except CardioformError as error:
            unreadable.append(f"{subject}: {error}")
            execution.report_failure(subject, error)
        execution.progress("Drawing hearts", done, len(subjects), "")
    return drawn, unreadable


def _whole_phases(heart: Heart) -> Heart:
    """The heart at ED and ES, or at the first alone if the other lacks a surface."""
    phases = key_phases(heart.phases)
    try:
        return heart.select(phases, heart.surfaces)
    except CardioformError:
        return heart.select(phases[:1])


def model_section(
    cohort: Cohort,
    model: StoredModel,
    codes: pd.DataFrame | None,
    drawn: Sequence[Drawn],
    shareable: bool,
    device: str | None,
) -> Section:
    """`codes` are this model's, by subject, if the cohort has been encoded. If not, the hearts drawn are encoded."""
    from cardioform.shape.codes import code_names, decode_shells

    network, latent = load_vae(model, device), model.architecture["latent"]
    sweeps = {}
    for name, direction in list(zip(code_names(latent), np.eye(latent), strict=True))[:_MOST_SLIDERS]:
        # The papers' decoder may give no surface so far from its average.
        with suppress(CardioformError):
            sweeps[name] = [decode_shells(network, value * direction) for value in STOPS]
    reconstructions = []
    for subject in drawn:
        with suppress(CardioformError):
            reconstructions.append(_reconstruct(network, subject, cohort, codes))
    reconstructions.sort(key=lambda each: -each.chamfer_mm)
    seen = cohort.usable.get("content_hash", pd.Series()).isin(model.seen).sum()
    count = "some" if shareable else f"{seen:,}"
    remarks = [f"It was trained on {count} of these hearts, and will fit those better than new ones."] if seen else []
    errors_mm = None if codes is None else codes["chamfer_mm"][codes.index.isin(cohort.subjects)]
    return shape_section(model, sweeps, reconstructions, errors_mm, remarks, shareable)


def _reconstruct(network: "PointVAE", subject: Drawn, cohort: Cohort, codes: pd.DataFrame | None) -> DecodedSubject:
    from cardioform.shape.codes import code_names, decode, decode_shells, encode, reconstruction_error_mm

    config, name = network.config, subject.row["subject"]
    heart, beat = read_at(heart_path(cohort.folder, name), config.phases, config.surfaces)
    given = beat or subject.shells.select(config.phases, config.surfaces)
    if codes is not None and name in codes.index:
        code, error = codes.loc[name, code_names(config.latent)].to_numpy(float), codes.loc[name, "chamfer_mm"]
    else:
        code = encode(network, heart, shells=given)
        error = reconstruction_error_mm(heart, decode(network, code)).mean()
    return DecodedSubject(name, given, decode_shells(network, code), float(error))
