"""`cardioform associate` and `describe`."""

from pathlib import Path
from typing import Annotated

from typer import Option

import cardioform as cf
from cardioform.cli.app import Bundle, app
from cardioform.cli.options import AnyExecution, CohortFolder, Model, Seed, option
from cardioform.cli.outcome_options import OPTIONS, Covariates
from cardioform.study.risk.options import Outcome

_SURVIVAL = ("time", "event", "time_unit")
_TARGET = option(str | None, "Outcome", "A group, a number or a genotype.", metavar="COLUMN")
Target = Annotated[Outcome, Bundle(Outcome, OPTIONS | {"target": _TARGET}, without=_SURVIVAL)]
Joining = Annotated[
    Outcome, Bundle(Outcome, OPTIONS, without=(*_SURVIVAL, "target", "kind", "positive", "negative", "controls"))
]


@app.command(place=37)
def associate(
    cohort: CohortFolder,
    out: Annotated[Path, Option("--out", "-o", help="A folder for the tables, maps and page.")],
    outcome: Target,
    execution: AnyExecution,
    covariates: Covariates = None,
    paired: Annotated[bool, Option("--paired", help="Compare each person's scans with each other.")] = False,
    permutations: Annotated[int, Option(help="How many shuffles give the corrected p-values.")] = 1000,
    tfce: Annotated[bool, Option(help="Use threshold-free cluster enhancement.")] = True,
    maps_only: Annotated[bool, Option("--maps-only", help="Leave out the table of measures and of the code.")] = False,
    model: Model = "bundled:vae",
    seed: Seed = 0,
) -> None:
    """Map where on the heart shape goes with a group, a number or a genotype."""
    found = cf.associate(
        cohort,
        outcome,
        out,
        covariates=covariates,
        paired=paired,
        permutations=permutations,
        tfce=tfce,
        maps_only=maps_only,
        model=model,
        seed=seed,
        execution=execution,
    )
    print(f"{found.summary()}\n\n{out / 'association.html'}")


@app.command(place=33)
def describe(
    cohort: CohortFolder,
    outcome: Joining,
    execution: AnyExecution,
    by: Annotated[str | None, Option(metavar="COLUMN", help="The groups.", show_default="group, if present")] = None,
    columns: Annotated[str | None, Option(metavar="NAMES", help="More to describe, such as smoker,lv_gls_pct.")] = None,
    out: Annotated[Path | None, Option("--out", "-o", help="A .csv file, or a folder for cohort_table.csv.")] = None,
) -> None:
    """Tabulate the cohort by group, as a paper's first table."""
    print(cf.describe(cohort, by, columns, out, outcome, execution).to_string(index=False))
