"""`cardioform run` and `demo`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from cardioform.cli.app import app
from cardioform.cli.bundles import Bundle
from cardioform.cli.console import finish
from cardioform.cli.input_options import Fitting, Input, Key, Series
from cardioform.cli.options import (
    How,
    Out,
    Seed,
    Settings,
)
from cardioform.cli.outcome_options import OPTIONS
from cardioform.study.risk.options import EvaluationOptions

if TYPE_CHECKING:
    from cardioform.study.run import Study


@app.command()
def run(
    source: Input,
    out: Out,
    options: Annotated[EvaluationOptions, Bundle(EvaluationOptions, OPTIONS | {"key": Key})],
    fitting: Fitting,
    how: How,
    simulate: Annotated[bool, Option("--simulate", help="Also make meshes and ECGs.")] = False,
    settings: Settings = None,
    series: Series = None,
) -> None:
    """The main job: reconstruct, encode, evaluate where outcomes are known, and report."""
    from cardioform.study.run import Simulating, run

    _conclude(run(source, out, options, fitting, Simulating(settings) if simulate or settings else None, how, series))


@app.command()
def demo(
    how: How,
    out: Out = Path("demo"),
    count: Annotated[int, Option("-n", "--count", min=12, max=1000, help="How many subjects.")] = 40,
    seed: Seed = 0,
) -> None:
    """The whole flow on synthetic scans, with no data and no network."""
    from cardioform.study.run import demo

    _conclude(demo(out, count, seed, how))


def _conclude(study: "Study") -> None:
    if study.evaluation:
        print(study.evaluation.summary())
    print(f"Report: {study.report}")
    finish(study.statuses)
