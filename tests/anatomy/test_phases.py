import numpy as np
import pytest

import cardioform as cf
from cardioform.anatomy.measures import MEASURES, Measure
from cardioform.anatomy.shell import Shells, heart_from_shells, volume_ml


def test_fitted_surfaces_go_by_name_in_any_order(truth):
    heart = heart_from_shells(Shells(truth), np.random.default_rng(0), 2000)
    turned = cf.fit_shells(heart.select(["ES", "ED"], ["rv_endo", "lv_epi", "lv_endo"]))
    assert cf.measure(heart, turned) == pytest.approx(cf.measure(heart))
    assert turned.volume_ml("ED", "rv_endo") == pytest.approx(volume_ml(truth[0, 2]), rel=0.02)


@pytest.mark.parametrize("change", [{"surfaces": ("lv_endo",)}, {"phases": ("ED", "ED")}])
def test_shells_that_do_not_fit_their_names_are_refused(truth, change):
    with pytest.raises(cf.CardioformError, match="Expected"):
        cf.Shells(truth, **change)


def test_cines_with_different_systoles_share_their_phases_and_keep_their_times(volumes, save, clean, tmp_path):
    def timed(image):
        image.header.set_xyzt_units("mm", "msec")
        image.header["pixdim"][4] = 300

    (ed, affine), es = volumes["sa_ED"], volumes["sa_ES"][0]
    between = np.where((ed == 1) & (np.roll(ed, 1, axis=0) == 2), 2, ed).astype(np.uint8)
    for name, frames in {"a": [ed, es, between], "b": [ed, between, es]}.items():
        save(tmp_path / "in" / name / "seg_sa.nii.gz", np.stack(frames, axis=-1), affine, timed)
    options = cf.ReconstructionOptions(phases="all", points=1000)
    cohort = cf.reconstruct_cohort(tmp_path / "in", tmp_path / "out", options, cf.Execution(1))
    a, b = map(cohort.heart, "ab")
    assert a.phases == b.phases == ("frame001", "frame002", "frame003")
    assert [(heart.phase("ES").frame, heart.phase("ES").time_ms) for heart in (a, b)] == [(2, 300), (3, 600)]
    assert np.array_equal(b.cloud("ES", "lv_endo"), b.cloud("frame003", "lv_endo"))
    assert cohort.table["lv_ef_pct"].tolist() == pytest.approx([cf.measure(clean.heart)["lv_ef_pct"]] * 2, abs=1)
    assert set(cf.pack_cohort(cohort.folder, tmp_path / "packed.npy")["status"]) == {"ok"}
    assert cf.cohort_codes(cohort.folder)["z01"].notna().all()
    assert cf.write_report(cohort.folder, tmp_path / "report.html").exists()


def test_a_dicom_heart_knows_the_time_of_its_systole(phantom, tmp_path):
    files = [file for k, level in enumerate(phantom.LEVELS) for file in phantom.series(k + 1, ("sa", level), 880)]
    phantom.save(files, tmp_path)
    es = cf.reconstruct_subject(tmp_path).heart.phase("ES")
    assert (es.frame, es.time_ms) == (4, pytest.approx(330))


def test_one_more_measure_reaches_the_table_and_leaves_stored_models_working(monkeypatch, tmp_path):
    before = cf.predict(cf.generate_cohort(1, tmp_path / "before")).table["probability"]
    stroke = Measure("LV SV, mL", lambda shells: shells.volume_ml("ED", "lv_endo") - shells.volume_ml("ES", "lv_endo"))
    monkeypatch.setitem(MEASURES, "lv_sv_ml", stroke)
    cohort = cf.generate_cohort(1, tmp_path / "after", execution=cf.Execution(1))
    assert cohort.table.eval("lv_edv_ml - lv_esv_ml - lv_sv_ml").abs().max() < 1e-6
    assert cf.predict(cohort).table["probability"].tolist() == before.tolist()
