"""`cardioform pack`."""

from cardioform.cli.app import app
from cardioform.cli.console import finish
from cardioform.cli.options import CohortFolder, HowWithoutNetwork, Out, PhaseNames, SurfaceNames, names


@app.command()
def pack(
    cohort: CohortFolder, out: Out, how: HowWithoutNetwork, phases: PhaseNames = None, surfaces: SurfaceNames = None
) -> None:
    """Pack a cohort's surfaces into one .npy file, for `train vae` on another machine."""
    from cardioform.formats.folders.cohort import read_cohort
    from cardioform.study.hearts.surfaces import pack_cohort

    finish(pack_cohort(read_cohort(cohort, how.exclude), out, names(phases), names(surfaces), how))
