"""The report's time, memory and size as a cohort grows, by repeating a cohort's subjects.

python benchmarks/report.py COHORT [SUBJECTS ...]
"""

import resource
import shutil
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from playwright.sync_api import sync_playwright
from timing import cap_memory

from cardioform.anatomy.measures import MEASURES
from cardioform.formats.folders.cohort import Cohort, heart_path, read_cohort
from cardioform.formats.tables.write import write_table
from cardioform.study.report import write_report

FLAGS = "--disable-gpu --disable-quic --disable-background-networking --disable-component-update --disable-sync"


def repeated(cohort: Cohort, count: int, folder: Path) -> Path:
    """The measures are jittered, so that the table does not compress better than a real one."""
    rng, table = np.random.default_rng(0), cohort.usable.iloc[np.arange(count) % len(cohort.usable)].copy()
    table[list(MEASURES)] *= rng.normal(1, 0.05, (count, len(MEASURES)))
    names = [str(number) for number in 1_000_000 + rng.choice(5_000_000, count, replace=False)]
    (folder / "hearts").mkdir(parents=True)
    for name, subject in zip(names, table["subject"], strict=True):
        heart_path(folder, name).symlink_to(heart_path(cohort.folder, subject))
    shutil.copy(cohort.folder / "cohort.json", folder)
    write_table(table.assign(subject=names), folder / "subjects.csv")
    return folder


def chromium(playwright):
    return playwright.chromium.launch(executable_path=shutil.which("chromium"), args=FLAGS.split())


def opening_s(browser, path: Path) -> tuple[float, float]:
    """Seconds until the first hearts and the table show: of the page's own thread, and by the clock."""
    page = browser.new_context(offline=True).new_page()
    tools = page.context.new_cdp_session(page)
    tools.send("Performance.enable", {"timeDomain": "threadTicks"})
    started = time.perf_counter()
    page.goto(path.as_uri())
    for figure in ("cohort_subjects", "hearts"):
        page.evaluate("(id) => document.getElementById(id).scrollIntoView()", figure)
        page.wait_for_selector(f"#{figure}[data-shown]")
    elapsed = time.perf_counter() - started
    metrics = {metric["name"]: metric["value"] for metric in tools.send("Performance.getMetrics")["metrics"]}
    page.context.close()
    return metrics["TaskDuration"], elapsed


if __name__ == "__main__":
    cohort, counts = read_cohort(sys.argv[1]), list(map(int, sys.argv[2:] or (100, 100_000)))
    with TemporaryDirectory() as scratch, sync_playwright() as playwright:
        browser = chromium(playwright)
        cap_memory(2)
        write_report(cohort, Path(scratch) / "warm.html", hearts=1)
        opening_s(browser, Path(scratch) / "warm.html")
        for count in counts:
            folder = repeated(cohort, count, Path(scratch) / str(count))
            started = time.process_time()
            page = write_report(folder, folder / "report.html")
            cpu_s, peak_mb = time.process_time() - started, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1000
            busy_s, clock_s = opening_s(browser, page)
            print(
                f"{count:>8,} subjects: written in {cpu_s:.1f} s of CPU and {peak_mb:.0f} MB. The page has "
                f"{page.stat().st_size / 1e6:.1f} MB, and opens in {busy_s:.1f} s of CPU, {clock_s:.1f} s by the clock."
            )
