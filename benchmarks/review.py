"""How long `review` keeps a person waiting, in a small cohort and in a large one.

    python benchmarks/review.py COHORT SCANS [SUBJECTS]

COHORT is a small one, made from SCANS. The large one repeats its rows, and links to its files, under other names. Half
of its subjects are decided already. The server runs in this process, and the CPU is its own. The last lines are
from Chromium, if it is on the path, and their waiting includes its drawing.
"""

import gzip
import http.client
import json
import shutil
import sys
import tempfile
import time
from functools import partial
from pathlib import Path
from urllib.parse import urlencode, urlsplit

import numpy as np
import pandas as pd
from playwright.sync_api import Page, sync_playwright

import cardioform as cf


def enlarged(small: Path, large: Path, count: int) -> None:
    shutil.copytree(small, large)
    table = pd.read_csv(small / "subjects.csv", dtype=str)
    usable = table[table["status"] != "failed"]
    copies = usable.iloc[np.arange(count - len(table)) % len(usable)]
    names = [f"copy{number:06}" for number in range(len(copies))]
    for name, subject in zip(names, copies["subject"], strict=True):
        for kind in ("hearts", "slices"):
            (large / kind / f"{name}.npz").symlink_to(f"{subject}.npz")
    for path in ("subjects.csv", ".records/.subjects.csv"):
        pd.concat([table, copies.assign(subject=names)]).to_csv(large / path, index=False)
    pd.DataFrame({"subject": names[::2], "decision": "accept", "reason": ""}).to_csv(large / "review.csv", index=False)


def settle() -> None:
    """Wait while the server loads the network and lists the scans."""
    used = -1.0
    while time.process_time() - used > 0.1:
        used = time.process_time()
        time.sleep(2)


def visit(page: Page, address: str, awaited: str) -> None:
    page.goto(address)
    page.wait_for_selector(awaited)


def timed(folder: Path, scans: Path, subjects: list[str]) -> dict[str, tuple[float, float]]:
    """The median seconds of CPU and of waiting."""
    times: dict[str, list[tuple[float, float]]] = {}

    def note(what, action):
        start = time.process_time(), time.perf_counter()
        found = action()
        times.setdefault(what, []).append((time.process_time() - start[0], time.perf_counter() - start[1]))
        return found

    def ask(what, path, body=None, **query):
        def request():
            connection = http.client.HTTPConnection("127.0.0.1", review.port)
            headers = {"Accept-Encoding": "gzip"} | ({"Content-Type": "application/json"} if body else {})
            address = f"{urlsplit(review.url).path}{path}?{urlencode(query)}"
            connection.request("POST" if body else "GET", address, body and json.dumps(body), headers)
            return connection.getresponse().read()

        content = note(what, request)
        answer = json.loads(gzip.decompress(content) if content[:2] == b"\x1f\x8b" else content)
        assert "error" not in answer, answer
        return answer

    for given, images in ((None, "previews"), (scans, "originals")):
        with note("Start, after the imports", partial(cf.review_cohort, folder, given, 0, False)) as review:
            settle()
            for subject in subjects:
                ask("The list", "list", show="undecided")
                ask("A search", "list", search=subject[-5:])
                shown = ask(f"A subject, with its {images}", "subject", subject=subject)
                if given:
                    ask("A decision", "decide", {"subject": subject, "decision": "accept"})
                    plane = shown["planes"][len(shown["planes"]) // 3]
                    middle = plane["shape"][1] * (plane["shape"][0] // 2)
                    stroke = {"kind": "paint", "plane": plane["index"], "frame": 0, "runs": [[middle + 40, 30, 1]]}
                    ask("A stroke, saved", "step", {"subject": subject, "grid": shown["grid"], "id": "timed"} | stroke)
                    ask("The refit", "refit", {"subject": subject})
                    ask("The subject again", "subject", subject=subject, film=shown["film"])
        if chromium := shutil.which("chromium"):
            with cf.review_cohort(folder, given, 0, False) as review, sync_playwright() as playwright:
                page = playwright.chromium.launch(executable_path=chromium).new_page(reduced_motion="reduce")
                settle()
                note("In Chromium: the list", partial(visit, page, review.url, "#rows a"))
                for subject in subjects:
                    page.wait_for_selector('main[aria-busy="false"]')
                    settle()
                    drawn = f'main[aria-busy="false"]:has(h1:text-is("{subject}"))'
                    note(
                        "In Chromium: a subject" + (", with --scans" if given else ""),
                        partial(visit, page, f"{review.url}#{subject}", drawn),
                    )
    rows = sorted(times.items(), key=lambda row: row[0].startswith("In Chromium"))
    return {what: tuple(np.median(found, axis=0)) for what, found in rows}


if __name__ == "__main__":
    cohort, scans, count = cf.read_cohort(sys.argv[1]), Path(sys.argv[2]), int((sys.argv[3:] or [100_000])[0])
    cines = [subject for subject in cohort.subjects if cohort.beat(subject)] or cohort.subjects
    with tempfile.TemporaryDirectory() as scratch:
        small, large = shutil.copytree(cohort.folder, Path(scratch, "small")), Path(scratch, "large")
        enlarged(small, large, count)
        few, many = (timed(folder, scans, cines[:5]) for folder in (small, large))
    print(f"{'Seconds of CPU (of waiting)':36}{len(cohort.table):>16,}{count:>16,}   ratio")
    for what in few:
        cells = "".join(f"{cpu:9.2f} ({wall:.2f})" for cpu, wall in (few[what], many[what]))
        print(f"{what:36}{cells}{many[what][0] / few[what][0]:8.1f}")
