"""`cardioform cluster`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option, Typer

from cardioform.cli.app import app
from cardioform.runner.cluster import start_scheduler, start_worker

cluster = Typer(help="Start a Dask cluster that only you can use, for --scheduler.", no_args_is_help=True)
app.add_typer(cluster, name="cluster")

Folder = Annotated[
    Path, Argument(metavar="FOLDER", file_okay=False, help="The cluster's own folder, which all its machines see.")
]


@cluster.command()
def scheduler(
    folder: Folder,
    host: Annotated[str, Option(help="The name by which other machines reach this one.")] = "127.0.0.1",
) -> None:
    """Make TLS credentials in a new or empty folder, and run the scheduler."""
    start_scheduler(folder, host)


@cluster.command()
def worker(
    folder: Folder,
    jobs: Annotated[int | None, Option(min=1, help="Subjects to do at once.", show_default="every core")] = None,
) -> None:
    """Run a worker for the scheduler of that folder."""
    start_worker(folder, jobs)
