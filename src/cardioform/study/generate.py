"""Virtual cohorts."""

import logging
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np

from cardioform.anatomy.heart import MEASURES
from cardioform.digest import digest
from cardioform.errors import CardioformError
from cardioform.formats.cohort import Cohort
from cardioform.formats.manifest import claim
from cardioform.formats.model import StoredModel
from cardioform.shape.codes import code_names
from cardioform.shape.conditions import Condition, count_bounds, parse_conditions
from cardioform.shape.generate import CodeDistribution, check_rate, draw_code
from cardioform.study.decode import write_decoded
from cardioform.study.encode import cohort_codes
from cardioform.study.execution import Execution
from cardioform.study.making import make_cohort
from cardioform.study.shape_model import ShapeModel, model_for, shared_vae, stored_vae
from cardioform.study.tasks import Result, Task

log = logging.getLogger(__name__)
MOST_HEARTS = 1_000_000


def generate_cohort(
    count: int,
    out: Path | str,
    model: ShapeModel = "vae",
    like: Cohort | None = None,
    where: Sequence[str] = (),
    seed: int = 0,
    execution: Execution | None = None,
) -> Cohort:
    """Exactly `count` valid hearts, from the prior or `like` a cohort, that meet every condition in `where`."""
    execution, out = execution or Execution(), Path(out)
    if not 1 <= count <= MOST_HEARTS:
        raise CardioformError(f"Expected 1 to {MOST_HEARTS:,} hearts, got {count:,}.")
    if like and out.resolve() == like.folder.resolve():
        raise CardioformError(f"{out} is the cohort given as --like. Choose another --out.")
    claim(out, "cohort")
    stored = model_for(like, model) if like else stored_vae(model)
    conditions = parse_conditions([where] if isinstance(where, str) else where)
    if (known := stored.training.get("census")) is None:
        raise CardioformError("A predictor or survival model does not generate hearts. Give a shape model as --model.")
    if unknown := [condition.measure for condition in conditions if condition.measure not in known]:
        examples = [name for name in (*MEASURES, "thickness_ed_01_mm", "thickening_01_pct") if name in known]
        raise CardioformError(f"This model's hearts have no measure {unknown[0]}. They have {', '.join(examples)}...")
    distribution = CodeDistribution.prior(stored.architecture["latent"])
    if like:
        codes = cohort_codes(like, stored, execution=execution).query("status != 'failed'")
        distribution = CodeDistribution.like(codes.reindex(columns=code_names(len(distribution.mean))).to_numpy(float))
    if conditions:
        fewest, most, total = count_bounds(known, conditions)
        between = fewest if fewest == most else f"Between {fewest} and {most}"
        log.info("%s of the model's %d real training hearts met the conditions.", between, total)
    if conditions and like and all(condition.measure in like.table for condition in conditions):
        met = np.all([condition.holds(like.usable[condition.measure]) for condition in conditions], axis=0)
        log.info("%d of the %d hearts imitated meet them.", met.sum(), len(met))
    check_rate(shared_vae(stored, execution.device), distribution, conditions)

    settings = {
        "method": "generated",
        "synthetic": True,
        "model": stored.hash,
        "licence": stored.licence,
        "like": like and digest(distribution.mean.tobytes() + distribution.root.tobytes()),
        "where": [str(condition) for condition in conditions],
        "seed": seed,
    }
    work = partial(_work, model=stored, distribution=distribution, conditions=conditions, device=execution.device)
    tasks = [Task(f"virtual{number:06}", "", (seed, number)) for number in range(1, count + 1)]
    cohort = make_cohort(work, tasks, out, settings, execution)
    if (draws := cohort.table.get("draws")) is not None:
        log.info("%.1f%% of the draws were accepted.", 100 * draws.count() / draws.sum())
    return cohort


def _work(
    task: Task[tuple[int, int]],
    folder: Path,
    model: StoredModel,
    distribution: CodeDistribution,
    conditions: Sequence[Condition],
    device: str | None,
) -> Result:
    code, draws = draw_code(shared_vae(model, device), distribution, np.random.default_rng(task.payload), conditions)
    return Result(write_decoded(task.subject, code, folder, model, device) | {"draws": draws})
