"""Synthetic cines with a known base, sliced by the virtual scanner."""

import numpy as np
import pytest

from cardioform.anatomy.phases import Phase, frame_name
from cardioform.anatomy.shell import Shells
from cardioform.anatomy.slices import Segmented
from cardioform.reconstruction.fitting import fit_heart
from cardioform.synthetic.ideal import ideal_shells
from cardioform.synthetic.scanner import Protocol, scan

COURSE = np.array([0, 0.1, 0.3, 0.55, 0.78, 0.94, 1, 0.95, 0.78, 0.55, 0.36, 0.26, 0.24, 0.23, 0.2, 0.08])


def cine(seed, events=(0, 6), long_axis=()):
    rng = np.random.default_rng(seed)
    ed, es = ideal_shells(rng)
    names = dict(zip(events, ("ED", "ES"), strict=True))
    phases = tuple(Phase(names.get(n, frame_name(n + 1)), n + 1) for n in range(len(COURSE)))
    truth = Shells(ed + np.multiply.outer(COURSE, es - ed), phases)
    return truth, scan(truth.vertices, rng, Protocol(long_axis=long_axis, noise_mm=0.3), phases)


def curve(shells, surface="lv_endo"):
    return np.array([shells.volume_ml(phase, surface) for phase in shells.phases])


def ef(volumes):
    return 100 * (1 - volumes.min() / volumes.max())


@pytest.mark.parametrize("seed", range(4))
def test_the_estimated_base_gives_the_ef_and_a_curve_with_no_steps(seed):
    truth, contours = cine(seed)
    fitted = fit_heart(contours, points=500, segmented=Segmented())
    found, true = curve(fitted.shells), curve(truth)
    assert fitted.values["base"] == fitted.values["rv_base"] == "estimated"
    assert ef(found) == pytest.approx(ef(true), abs=4)
    np.testing.assert_allclose((found.max() - found) / np.ptp(found), (true.max() - true) / np.ptp(true), atol=0.06)
    wall = curve(fitted.shells, "lv_epi") - found
    assert wall.std() < 0.01 * wall.mean()


def test_a_users_contours_keep_their_own_volumes_at_every_frame():
    truth, contours = cine(0)
    whole, pair = (fit_heart(own, points=500, all_phases=False) for own in (contours, contours.at(["ED", "ES"])))
    assert whole.values["base"] == "last slice"
    np.testing.assert_array_equal(whole.heart.points, pair.heart.points)
    # Half a slice at the base is the most that they can miss.
    np.testing.assert_allclose(curve(whole.shells), curve(truth), atol=14)


def test_ed_and_es_are_the_extremes_of_the_fit_unless_the_user_chose_them():
    contours = cine(1, events=(1, 4))[1]
    free, chosen = (fit_heart(contours, points=500, segmented=Segmented(fixed)).heart for fixed in ((), ("ES",)))
    assert (free.phase("ED").frame, free.phase("ES").frame) == (1, 7)
    assert (chosen.phase("ED").frame, chosen.phase("ES").frame) == (1, 5)


def test_a_frame_with_a_broken_lv_is_absent_and_costs_no_other():
    contours = cine(2)[1]
    lone = contours.find("frame010", "lv_endo")[3]
    broken = type(contours)(contours.planes, (*contours.dropping("frame010", None).curves, lone))
    fitted = fit_heart(broken, points=500)
    assert [phase.frame for phase in fitted.shells.phases] == [n for n in range(1, 17) if n != 10]
    assert "The beat lacks 1 of its frames" in " ".join(fitted.warnings)


def test_frames_that_lack_the_long_axis_of_ed_are_absent():
    truth, contours = cine(3, long_axis=("2ch", "4ch"))
    np.testing.assert_allclose(curve(fit_heart(contours, points=500).shells), curve(truth), rtol=0.03)
    key, rest = contours.at(["ED", "ES"]), contours.at(set(contours.phases) - {"ED", "ES"}).without(["2ch", "4ch"])
    fitted = fit_heart(type(key)(key.planes, key.curves + rest.curves, key.valves), points=500)
    assert (fitted.shells.phases, fitted.values["absent"]) == (("ED", "ES"), "frames with no long-axis mask")
