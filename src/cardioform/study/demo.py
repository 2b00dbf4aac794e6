"""The whole flow on synthetic scans."""

import logging
from pathlib import Path
from tempfile import TemporaryDirectory

from cardioform.formats.manifest import claim
from cardioform.study.example_scans import write_example_scans
from cardioform.study.execution import Execution
from cardioform.study.questions import EvaluationOptions
from cardioform.study.run import Simulating, Study, run

log = logging.getLogger(__name__)


def demo(out: Path | str, count: int = 40, seed: int = 0, execution: Execution | None = None) -> Study:
    """`run` on `count` synthetic scans, with ECGs for the first three."""
    claim(Path(out), "cohort")
    log.info("The hearts and the outcomes in this demonstration are synthetic. Its scores say nothing of patients.")
    with TemporaryDirectory() as scans:
        question = EvaluationOptions(outcomes=write_example_scans(scans, count, seed), target="infarct", seed=seed)
        simulating = Simulating(first=3)
        return run(scans, out, question, None, simulating, execution, remarks={"synthetic": True, "seed": seed})
