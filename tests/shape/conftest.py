import pytest

from cardioform.study.execution import Execution
from cardioform.study.generate import generate_cohort


@pytest.fixture(scope="package")
def virtual(tmp_path_factory):
    return generate_cohort(10, tmp_path_factory.mktemp("virtual"), seed=1, execution=Execution(jobs=1))
