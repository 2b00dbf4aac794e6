"""A shape model of the whole beat."""

import shutil
from dataclasses import replace

import numpy as np
import pytest

from cardioform.anatomy.heart import SURFACES
from cardioform.anatomy.phases import Phase
from cardioform.anatomy.shell import Shells
from cardioform.anatomy.surface import fit_shells
from cardioform.errors import CardioformError
from cardioform.formats.folders.cohort import heart_path, read_cohort, write_heart
from cardioform.formats.folders.packed import read_packed
from cardioform.formats.tables.write import read_table
from cardioform.models.loader import load_vae
from cardioform.runner.execution import Execution
from cardioform.shape import objectives
from cardioform.shape.beat import beat_phases, resample_beat
from cardioform.shape.codes import encode
from cardioform.shape.presets import PRESETS
from cardioform.study.hearts.generate import generate_cohort
from cardioform.study.train.vae import VAEOptions, train_vae
from cardioform.synthetic.ideal import ideal_shells
from cardioform.synthetic.population import Population

ONE, IDEAL = Execution(jobs=1), ideal_shells(np.random.default_rng(0))
FOUR = ("ED", "systole1of2", "ES", "diastole1of2")


def beating(shells, times, ed, es, timed=True):
    """From ED to ES and back at steady speeds, in a beat of length 1 whose frames are at `times`."""
    since = (np.asarray(times) - times[ed]) % 1
    share = np.interp(since, [0, since[es], 1], [0, 1, 0])[:, None, None, None, None]
    phases = [
        Phase(f"frame{n + 1:03}", n + 1, 800 * time if timed else None, {ed: "ED", es: "ES"}.get(n))
        for n, time in enumerate(times)
    ]
    return Shells((1 - share) * shells[0] + share * shells[1], tuple(phases))


def test_the_phases_are_named_by_their_place():
    assert beat_phases(5) == ("ED", "systole1of2", "ES", "diastole1of3", "diastole2of3")
    with pytest.raises(CardioformError, match="3 to 50 phases, got 2"):
        beat_phases(2)


@pytest.mark.parametrize(
    ("times", "ed", "es", "timed"),
    [
        (np.arange(10) / 10, 0, 4, True),
        (np.arange(13) / 13, 11, 3, False),
        (np.array([0, 0.05, 0.1, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9]), 8, 3, True),
    ],
    ids=["plain", "ED late and no times", "uneven"],
)
def test_beats_with_other_frames_come_to_the_same_phases(times, ed, es, timed):
    beat = beating(IDEAL, times, ed, es, timed)
    beat.vertices[es + 2, 2] = np.nan  # one frame has no RV
    shares = np.array([0, 1, 2, 3, 2, 1])[:, None, None, None, None] / 3
    resampled = resample_beat(replace(beat), beat_phases(6), SURFACES)
    np.testing.assert_allclose(resampled.vertices, IDEAL[0] + shares * (IDEAL[1] - IDEAL[0]), atol=1e-3)


@pytest.mark.parametrize(("absent", "cause"), [(slice(5, 9), "gap of 50% after frame005"), (4, "rv_endo at ES")])
def test_a_surface_is_not_made_up(absent, cause):
    beat = beating(IDEAL, np.arange(10) / 10, 0, 4)
    beat.vertices[absent, 2] = np.nan
    with pytest.raises(CardioformError, match=cause):
        resample_beat(replace(beat), FOUR, SURFACES)
    assert resample_beat(replace(beat), FOUR, ["lv_endo"]).surfaces == ("lv_endo",)


def test_a_synthetic_relatives_base_moves_smoothly_through_the_beat():
    population = Population(beating(IDEAL, np.arange(10) / 10, 0, 5).vertices[None].astype(np.float32))
    heights = population.draw(np.random.default_rng(0))[:6, 0, -1, :, 2].mean(axis=1)
    assert np.abs(np.diff(heights, 2)).max() < 0.5


@pytest.fixture(scope="module")
def cines(virtual, tmp_path_factory):
    """The last subject has no beat."""
    cohort = read_cohort(shutil.copytree(virtual.folder, tmp_path_factory.mktemp("cines") / "cohort"))
    for frames, subject in enumerate(cohort.subjects[:-1], 7):
        heart = cohort.heart(subject)
        beat = beating(fit_shells(heart).vertices, np.arange(frames) / frames, 1, 4)
        write_heart(heart, heart_path(cohort.folder, subject), beat)
    return cohort


@pytest.fixture(scope="module")
def model(cines, tmp_path_factory):
    folder, options = tmp_path_factory.mktemp("beat"), VAEOptions(replace(PRESETS["default"], batch=2), latent=3)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(objectives, "PCA_HEARTS", 70)
        train_vae(cines, folder, replace(options, beat=4, steps=2, validation_share=0), ONE)
    return folder


def test_a_subject_with_no_beat_fails_alone(cli, cines, model, tmp_path):
    done = cli("encode", cines.folder, "--model", model, "--jobs", 1)
    assert done.code == 1 and "virtual000010" in done.err and "has none" in done.err
    codes = read_table(cines.folder / "latents.csv")
    assert list(codes["subject"]) == cines.subjects[:-1]
    own = encode(load_vae(model), cines.beat("virtual000001"))
    assert own == pytest.approx(codes.filter(like="z").iloc[0].to_numpy(), abs=1e-3)

    assert cli("report", cines.folder, "--model", model, "--hearts", 2, "-o", tmp_path / "page.html").code == 0
    assert "Input against reconstruction" in (tmp_path / "page.html").read_text()


def test_a_cohort_with_no_beats_is_refused(cli, virtual, model, tmp_path):
    done = cli("encode", virtual.folder, "--model", model, "-o", tmp_path / "z.csv")
    assert done.code == 2 and "needs a whole beat," in done.err
    done = cli("train", "vae", virtual.folder, "--beat", 4, "--phases", "ED", "-o", tmp_path / "model")
    assert done.code == 2 and "either --phases or --beat" in done.err


def test_generated_hearts_beat_and_encode_again(cli, model, tmp_path):
    cohort = generate_cohort(2, tmp_path / "virtual", model, execution=ONE)
    beat = cohort.beat("virtual000001")
    assert beat.phases == cohort.heart("virtual000001").phases == FOUR
    ed, middle, es = (beat.volume_ml(phase, "lv_endo") for phase in FOUR[:3])
    assert ed > middle > es == pytest.approx(cohort.table["lv_esv_ml"][0], abs=0.1)
    assert cli("encode", cohort.folder, "--model", model, "--jobs", 1).code == 0
    assert read_table(cohort.folder / "latents.csv")["chamfer_mm"].max() < 0.8
    assert (
        cli("decode", cohort.folder / "latents.csv", "--model", model, "-o", tmp_path / "back", "--jobs", 1).code == 0
    )
    assert read_cohort(tmp_path / "back").beat("virtual000002").phases == FOUR


def test_a_packed_beat_trains_as_its_cohort_does(cli, cines, model, tmp_path, monkeypatch):
    monkeypatch.setattr(objectives, "PCA_HEARTS", 70)
    assert cli("pack", cines.folder, "--beat", 4, "-o", tmp_path / "beats.npy", "--jobs", 1).code == 1
    assert read_packed(tmp_path / "beats.npy").shells.shape[:3] == (9, 4, 3)
    options = ("--beat", 4, "--latent", 3, "--steps", 1, "--validation-share", 0)
    assert cli("train", "vae", tmp_path / "beats.npy", "-o", tmp_path / "model", *options).code == 0
    assert load_vae(tmp_path / "model").config == load_vae(model).config
    refused = cli("train", "vae", tmp_path / "beats.npy", "-o", tmp_path / "other", "--beat", 6)
    assert refused.code == 2 and "Pack them with --beat 6" in refused.err
