"""A biobank's worth of generated hearts through encode, evaluate and report, with each process capped at 2 GB.

    python benchmarks/scale.py FOLDER [SUBJECTS ...]

The outcome is synthetic: about one in twenty, and likelier with a low ejection fraction. A heart takes 1 MB of disk.
"""

import sys
from pathlib import Path

import numpy as np
from playwright.sync_api import sync_playwright
from report import chromium, opening_s
from timing import command, print_header, print_row

import cardioform as cf

STEPS = ("generate -n {count} -o .", "encode .", "evaluate . -o . --outcomes ../{count}.csv --target mi", "report .")


def write_outcomes(cohort, path):
    table = cohort.usable
    risk = 0.035 * np.exp(-0.8 * (table["lv_ef_pct"] - table["lv_ef_pct"].mean()) / table["lv_ef_pct"].std())
    table[["subject"]].assign(mi=np.random.default_rng(0).random(len(table)) < risk).to_csv(path, index=False)


if __name__ == "__main__":
    print_header("Step", "Subjects", "Seconds", "For each subject, ms", "Peak MB")
    for count in map(int, sys.argv[2:] or (1000, 10_237)):
        folder = Path(sys.argv[1], str(count)).absolute()
        folder.mkdir(parents=True)
        for step in STEPS:
            if step.startswith("evaluate"):
                write_outcomes(cf.read_cohort(folder), folder.with_suffix(".csv"))
            done = command(step.format(count=count), folder, cap_gb=2)
            print_row(f"`{step.split()[0]}`", count, done.seconds, 1000 * done.seconds / count, done.peak_mb)
        with sync_playwright() as playwright:
            seconds = opening_s(chromium(playwright), page := folder / "report.html")[1]
        print_row(f"Opening the page, {page.stat().st_size / 1e6:.1f} MB", count, seconds, "", "")
