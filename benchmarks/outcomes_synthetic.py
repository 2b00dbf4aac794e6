"""Synthetic hearts whose truth is known: `python benchmarks/outcomes_synthetic.py NEW_FOLDER [COUNT]`.

The cohort stays in the folder, so a second run skips making, measuring and encoding it.
"""

import sys
import time

import numpy as np
from lifelines.utils import concordance_index
from segments import NEIGHBOURS

from cardioform.anatomy.aha import SEGMENT_NAMES
from cardioform.runner.execution import Execution
from cardioform.study.hearts.synthetic import planted_cohort
from cardioform.study.risk.evaluate import evaluate
from cardioform.study.risk.options import EvaluationOptions

SEED = 2718
"""No design was tried on this one."""

if __name__ == "__main__":
    one, start = Execution(jobs=1), time.process_time()
    cohort = planted_cohort(sys.argv[1], int(sys.argv[2]) if sys.argv[2:] else 1000, SEED, execution=one)
    truth = cohort.table.set_index("subject")

    survival = evaluate(cohort, EvaluationOptions(time="followup_years", event="event"), one)
    true_c = concordance_index(truth["followup_years"], -truth["true_log_hazard"], truth["event"])
    print(
        f"{survival.summary()}\nC of the true hazard: {true_c:.3f}\n{time.process_time() - start:.0f} s\n", flush=True
    )

    lesions = evaluate(cohort, EvaluationOptions(target="lesion", methods="quick,code-and-wall"), one)
    numbers = {name: number for number, name in SEGMENT_NAMES.items()}
    drivers = lesions.explanation.table.set_index("subject")["driver"].map(numbers)
    planted = truth["lesion_segment"][truth["lesion"] == 1].astype(int)
    pairs = list(zip(drivers[planted.index], planted, strict=True))
    same, near = np.mean([(named == true, named in {true, *NEIGHBOURS[true]}) for named, true in pairs], axis=0)
    print(f"{lesions.summary()}\nNamed the planted segment: {same:.1%}. It or a neighbour: {near:.1%}.")
    print(f"{time.process_time() - start:.0f} s")
