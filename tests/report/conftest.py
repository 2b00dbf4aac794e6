import shutil

import numpy as np
import pytest

from cardioform.anatomy.measures import measure
from cardioform.anatomy.shell import heart_from_shells
from cardioform.formats.cohort import heart_path, read_cohort, write_heart
from cardioform.study.execution import Execution
from cardioform.study.runner import run_stage
from cardioform.study.tasks import Result, Task
from cardioform.synthetic.ideal import ideal_shells

# A scale and a mirror, as ACDC's headers give.
TO_SOURCE = np.array([[0, 0.5, 0, 90], [0.5, 0, 0, -40], [0, 0, 0.1, 7], [0, 0, 0, 1]])


@pytest.fixture(scope="session")
def make_cohort():
    """A cohort of idealised hearts. A subject whose name ends in `broken` fails."""

    def make(folder, subjects, surfaces=("lv_endo", "lv_epi", "rv_endo"), groups=(), **execution):
        def work(task, staging):
            if task.subject.endswith("broken"):
                raise ValueError("<b>no</b> slices")
            rng = np.random.default_rng(task.payload)
            shells = ideal_shells(rng)[:, : len(surfaces)]
            heart = heart_from_shells(shells, rng, surfaces=surfaces, count=2000, to_source=TO_SOURCE)
            write_heart(heart, heart_path(staging, task.subject))
            return Result(measure(heart, shells) | {"content_hash": heart.content_hash()})

        tasks = [Task(s, "", n, {"group": groups[n]} if groups else {}) for n, s in enumerate(subjects)]
        run_stage(work, tasks, folder, "cohort", {"synthetic": True}, Execution(1, **execution))
        return read_cohort(folder)

    return make


@pytest.fixture
def browser():
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("there is no chromium on PATH")
    flags = "--disable-gpu --disable-quic --disable-background-networking --disable-component-update --disable-sync"
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=flags.split())
