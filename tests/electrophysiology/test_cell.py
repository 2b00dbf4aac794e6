import pytest

from cardioform.electrophysiology.cell import Drug, action_potential
from cardioform.errors import CardioformError


def test_the_cell_has_a_human_action_potential():
    cell = action_potential(60, Drug())
    assert cell.apd90_ms == pytest.approx(270, rel=0.02)
    assert (cell.voltage_mv[0], cell.voltage_mv.max()) == pytest.approx((-88, 40), abs=2)


def test_rate_and_each_block_act_as_in_human_cells():
    usual = action_potential(60, Drug())
    assert action_potential(60, Drug(ikr=0.5)).apd90_ms > 1.3 * usual.apd90_ms
    assert action_potential(60, Drug(ical=0.5)).apd90_ms < 0.9 * usual.apd90_ms
    assert action_potential(120, Drug()).apd90_ms < 0.93 * usual.apd90_ms
    assert action_potential(60, Drug(ina=0.5)).sodium_peak == pytest.approx(usual.sodium_peak / 2, rel=0.1)


@pytest.mark.parametrize(("rate", "drug"), [(180, Drug(ikr=0.8)), (30, Drug(ikr=1)), (60, Drug(ina=1, ical=1))])
def test_a_cell_with_no_regular_beat_is_refused(rate, drug):
    with pytest.raises(CardioformError, match="Block less"):
        action_potential(rate, drug)
