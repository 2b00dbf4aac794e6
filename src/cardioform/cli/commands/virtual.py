"""`cardioform mesh`, `simulate` and `compare`."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

from cardioform.cli.app import app
from cardioform.cli.console import finish
from cardioform.cli.options import CohortFolder, Exclude, Jobs, Out, Overwrite, Scheduler, Seed, execution

_SIZE = "The mean edge length in mm."
Settings = Annotated[
    Path | None, Option(exists=True, dir_okay=False, help="A TOML file of speeds, roots, scar and electrodes.")
]


@app.command()
def mesh(
    cohort: CohortFolder,
    out: Out,
    size: Annotated[float, Option(help=_SIZE)] = 1.5,
    file_format: Annotated[Literal["vtu", "carp"], Option("--format", help="For ParaView or openCARP.")] = "vtu",
    phase: Annotated[str, Option(help="The phase to mesh.")] = "ED",
    settings: Settings = None,
    jobs: Jobs = None,
    scheduler: Scheduler = None,
    overwrite: Overwrite = False,
    exclude: Exclude = None,
) -> None:
    """Make a tetrahedral mesh of each heart, with tags, coordinates and fibres."""
    from cardioform.study.mesh import mesh_cohort

    how = execution(jobs, scheduler, overwrite, exclude)
    finish(mesh_cohort(cohort, out, how, size_mm=size, phase=phase, file_format=file_format, settings=settings))


@app.command()
def simulate(
    source: Annotated[Path, Argument(metavar="COHORT|MESHES", exists=True, help="A cohort, or one or more meshes.")],
    out: Out,
    settings: Settings = None,
    size: Annotated[float | None, Option(help=_SIZE, show_default="1.5")] = None,
    unit: Annotated[Literal["mm", "cm", "m", "um"], Option(help="The unit of your own VTK meshes.")] = "mm",
    meshes: Annotated[bool, Option(help="Keep each mesh with its activation times, at about 30 MB.")] = True,
    jobs: Jobs = None,
    scheduler: Scheduler = None,
    overwrite: Overwrite = False,
    exclude: Exclude = None,
) -> None:
    """Simulate each heart's activation, and the QRS complex of its 12-lead ECG."""
    from cardioform.study.simulate import simulate_all

    how = execution(jobs, scheduler, overwrite, exclude)
    finish(simulate_all(source, out, how, size_mm=size, settings=settings, unit=unit, meshes=meshes))


@app.command()
def compare(
    real: Annotated[Path, Argument(metavar="A", exists=True, file_okay=False, help="The real cohort, or its ECGs.")],
    other: Annotated[Path, Argument(metavar="B", exists=True, file_okay=False, help="The other one.")],
    out: Annotated[Path | None, Option("--out", "-o", help="A CSV file or a folder, for the table and a page.")] = None,
    seed: Seed = 0,
    overwrite: Overwrite = False,
    exclude: Exclude = None,
) -> None:
    """Compare two populations by their clinical measures and by the MMD of their ECGs."""
    from cardioform.study import compare

    print(compare.summary(compare.compare(real, other, out, execution(None, None, overwrite, exclude), seed=seed)))
