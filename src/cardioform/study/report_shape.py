"""Running the shape model for a report."""

from collections.abc import Sequence
from contextlib import suppress

import numpy as np
import pandas as pd

from cardioform.errors import CardioformError
from cardioform.formats.cohort import Cohort
from cardioform.formats.model import StoredModel
from cardioform.report.hearts import Drawn
from cardioform.report.section import Section
from cardioform.report.shape import STOPS, Reconstruction, shape_section
from cardioform.shape.codes import code_names, decode, decode_shells, encode, reconstruction_error_mm
from cardioform.shape.vae import PointVAE
from cardioform.study.shape_model import load_vae

_MOST_SLIDERS = 32


def model_section(
    cohort: Cohort,
    model: StoredModel,
    codes: pd.DataFrame | None,
    drawn: Sequence[Drawn],
    shareable: bool,
    device: str | None,
) -> Section:
    """`codes` are this model's, by subject, if the cohort has been encoded. If not, the hearts drawn are encoded."""
    network, latent = load_vae(model, device), model.architecture["latent"]
    sweeps = {}
    for name, direction in list(zip(code_names(latent), np.eye(latent), strict=True))[:_MOST_SLIDERS]:
        # The papers' decoder may give no surface so far from its average.
        with suppress(CardioformError):
            sweeps[name] = np.stack([decode_shells(network, value * direction) for value in STOPS])
    reconstructions = []
    for subject in drawn:
        with suppress(CardioformError):
            reconstructions.append(_reconstruct(network, subject, codes))
    reconstructions.sort(key=lambda each: -each.chamfer_mm)
    seen = cohort.usable.get("content_hash", pd.Series()).isin(model.seen).sum()
    remarks = [f"It was trained on {seen:,} of these hearts, and will fit those better than new ones."] * bool(seen)
    errors_mm = None if codes is None else codes["chamfer_mm"]
    return shape_section(model, sweeps, reconstructions, errors_mm, remarks, shareable)


def _reconstruct(network: PointVAE, subject: Drawn, codes: pd.DataFrame | None) -> Reconstruction:
    config, name, heart = network.config, subject.row["subject"], subject.heart
    heart.select(config.phases, config.surfaces)
    given = subject.shells[
        np.ix_([*map(heart.phases.index, config.phases)], [*map(heart.surfaces.index, config.surfaces)])
    ]
    if codes is not None and name in codes.index:
        code, error = codes.loc[name, code_names(config.latent)].to_numpy(float), codes.loc[name, "chamfer_mm"]
    else:
        code = encode(network, heart, shells=given)
        error = reconstruction_error_mm(heart, decode(network, code)).mean()
    return Reconstruction(name, given, decode_shells(network, code), float(error))
