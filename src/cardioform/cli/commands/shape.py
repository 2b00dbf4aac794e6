"""`cardioform encode`, `decode` and `generate`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from cardioform.cli.app import app
from cardioform.cli.console import finish
from cardioform.cli.options import (
    CohortFolder,
    How,
    Model,
    Out,
    Seed,
)


@app.command()
def encode(
    cohort: CohortFolder,
    how: How,
    out: Annotated[Path | None, Option("--out", "-o", help="A CSV file.", show_default="COHORT/latents.csv")] = None,
    model: Model = "vae",
    refine: Annotated[bool, Option(help="Refine each code against its heart: closer and steadier, but slower.")] = True,
) -> None:
    """Write each heart's shape code to a CSV."""
    from cardioform.formats.folders.cohort import read_cohort
    from cardioform.study.hearts.encode import encode_cohort

    finish(encode_cohort(read_cohort(cohort, how.exclude), out or cohort / "latents.csv", model, refine, how))


@app.command()
def decode(
    latents: Annotated[Path, Argument(metavar="LATENTS", exists=True, dir_okay=False, help="A CSV from `encode`.")],
    out: Out,
    how: How,
    model: Model = "vae",
) -> None:
    """Make a cohort from shape codes."""
    from cardioform.study.hearts.generate import decode_codes

    finish(decode_codes(latents, out, model, how).table)


@app.command()
def generate(
    count: Annotated[int, Option("-n", "--count", help="How many hearts.")],
    out: Out,
    how: How,
    like: Annotated[Path | None, Option(metavar="COHORT", exists=True, help="Imitate this cohort.")] = None,
    where: Annotated[list[str] | None, Option(help='A condition on a measure, such as "lv_ef_pct<40".')] = None,
    model: Model = "vae",
    seed: Seed = 0,
) -> None:
    """Make a cohort of virtual hearts."""
    from cardioform.formats.folders.cohort import read_cohort
    from cardioform.study.hearts.generate import generate_cohort

    imitated = read_cohort(like, how.exclude) if like else None
    finish(generate_cohort(count, out, model, imitated, where or (), seed, how).table)
