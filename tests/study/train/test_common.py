import pytest

from cardioform.study.train.common import validating


@pytest.mark.parametrize("pattern", [None, "*3_20209_2_0"])
def test_a_participant_is_never_both_trained_and_validated_on(pattern):
    subjects = [f"{1000000 + person}_20209_{visit}_0" for person in range(40) for visit in (2, 3)]
    held = validating(subjects, pattern, seed=0).reshape(40, 2)
    assert held.all(axis=1).sum() == held.any(axis=1).sum() == 4
