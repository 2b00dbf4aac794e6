"""`cardioform run` and `demo`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from cardioform.cli.app import app
from cardioform.cli.commands.reconstruct import Completion, Ed, Input, LongAxis, Method, Mirror, Phases, Points
from cardioform.cli.commands.segment import Key, Segmenter, Series
from cardioform.cli.commands.virtual import Settings
from cardioform.cli.console import finish
from cardioform.cli.options import Device, Exclude, Jobs, Out, Overwrite, Scheduler, Seed, execution
from cardioform.cli.outcome_options import expand
from cardioform.study.questions import EvaluationOptions

if TYPE_CHECKING:
    from cardioform.study.run import Study


@app.command()
@expand(EvaluationOptions, key=Key)
def run(
    source: Input,
    out: Out,
    options: EvaluationOptions,
    simulate: Annotated[bool, Option("--simulate", help="Also make meshes and ECGs.")] = False,
    settings: Settings = None,
    method: Method = "completion",
    completion: Completion = "completion",
    mirror: Mirror = False,
    ed: Ed = "largest",
    phases: Phases = "ed-es",
    points: Points = 12_000,
    long_axis: LongAxis = True,
    segmenter: Segmenter = None,
    series: Series = None,
    jobs: Jobs = None,
    scheduler: Scheduler = None,
    overwrite: Overwrite = False,
    exclude: Exclude = None,
    device: Device = None,
) -> None:
    """The main job: reconstruct, encode, evaluate where outcomes are known, and report."""
    from cardioform.study import run
    from cardioform.study.reconstruct import ReconstructionOptions

    fitting = ReconstructionOptions(method, completion, mirror, ed, phases, points, long_axis, tuple(segmenter or ()))
    simulating = run.Simulating(settings) if simulate or settings else None
    how = execution(jobs, scheduler, overwrite, exclude, device)
    _conclude(run.run(source, out, options, fitting, simulating, how, series))


@app.command()
def demo(
    out: Out = Path("demo"),
    count: Annotated[int, Option("-n", "--count", min=12, max=1000, help="How many subjects.")] = 40,
    seed: Seed = 0,
    jobs: Jobs = None,
    scheduler: Scheduler = None,
    overwrite: Overwrite = False,
    exclude: Exclude = None,
    device: Device = None,
) -> None:
    """The whole flow on synthetic scans, with no data and no network."""
    from cardioform.study.demo import demo

    _conclude(demo(out, count, seed, execution(jobs, scheduler, overwrite, exclude, device)))


def _conclude(study: "Study") -> None:
    if study.evaluation:
        print(study.evaluation.summary())
    print(f"Report: {study.report}")
    finish(study.statuses)
