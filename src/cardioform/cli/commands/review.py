"""`cardioform review`."""

import logging
import signal
from pathlib import Path
from typing import Annotated

from typer import Option

from cardioform.cli.app import app
from cardioform.cli.options import CohortFolder, SerialCpuExecution

log = logging.getLogger(__name__)


@app.command(place=7)
def review(
    cohort: CohortFolder,
    execution: SerialCpuExecution,
    scans: Annotated[
        Path | None, Option(metavar="FOLDER", exists=True, help="The cohort's input, to play the whole cines.")
    ] = None,
    port: Annotated[int | None, Option(metavar="N", min=0, max=65535, show_default="8765, if it is free")] = None,
    browser: Annotated[bool, Option("--browser/--no-browser", help="Open the page.")] = True,
    completion: Annotated[
        str, Option(metavar="MODEL", help="The completion network that made the cohort.")
    ] = "bundled:completion",
) -> None:
    """See each subject in a browser, accept or reject it, and correct its masks."""
    from cardioform.study.review.server import review_cohort

    serving = review_cohort(cohort, scans, port, browser, completion, execution)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    print(serving.url, flush=True)
    log.info("From another computer, first run: ssh -N -L %d:127.0.0.1:%d THIS_COMPUTER", serving.port, serving.port)
    log.info("Everything is saved as you go. Ctrl-C stops the server.")
    serving.wait()
    if serving.corrected:
        log.info("Hearts changed: %d.", len(serving.corrected))
    log.info("Repeat `cardioform run`, or your later commands, to bring your decisions into the results.")
