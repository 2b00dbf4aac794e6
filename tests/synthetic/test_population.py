import numpy as np
import pytest

from cardioform.anatomy.frame import heart_frame
from cardioform.anatomy.heart import SURFACES
from cardioform.anatomy.measures import measure_shells
from cardioform.anatomy.shell import Shells
from cardioform.anatomy.thickness import clearance_mm
from cardioform.synthetic.ideal import ideal_shells
from cardioform.synthetic.population import Population

PARENTS = np.stack([ideal_shells(np.random.default_rng(seed)) for seed in range(8)])


def test_an_ideal_heart_has_the_ef_asked_for_and_keeps_its_muscle():
    shells = ideal_shells(np.random.default_rng(0), lv_ef_pct=35)
    ed, es = (measure_shells(Shells(s)) for s in (shells, shells[::-1]))
    assert ed["lv_ef_pct"] == pytest.approx(35, abs=0.1)
    assert es["lv_mass_g"] == pytest.approx(ed["lv_mass_g"], rel=0.01)


@pytest.mark.parametrize("seed", range(10))
def test_a_drawn_heart_is_new_in_its_frame_and_has_a_wall(seed):
    shells = Population(PARENTS).draw(np.random.default_rng(seed))
    assert np.abs(PARENTS - shells).mean(axis=(1, 2, 3, 4, 5)).min() > 0.3
    assert heart_frame(shells[0, 0], shells[0, 2]) == pytest.approx(np.eye(4), abs=1e-3)
    assert max(clearance_mm(phase[1], phase[0]).max() for phase in shells) < 0


def test_recombining_keeps_the_variance_that_blending_loses():
    def spread(share):
        population, rng = (
            Population(PARENTS, strength=0, valve_share=0, recombined_share=share),
            np.random.default_rng(0),
        )
        return (
            np.stack([population.draw(rng)[0] for _ in range(500)]).var(axis=0).sum() / PARENTS[:, 0].var(axis=0).sum()
        )

    assert spread(0) < 0.85
    assert spread(1) == pytest.approx(1, abs=0.2)


def test_one_phase_of_the_lv_alone_is_a_population_too():
    population = Population(PARENTS[:, :1, :2], SURFACES[:2], recombined_share=0.5)
    first, again = (population.draw(np.random.default_rng(1)) for _ in range(2))
    assert first.shape == PARENTS[0, :1, :2].shape
    assert np.array_equal(first, again)
