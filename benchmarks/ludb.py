"""LUDB's records as median beats, and our intervals against those that its cardiologists marked.

python benchmarks/ludb.py DATA
"""

import sys
from pathlib import Path

import numpy as np
import wfdb

from cardioform.anatomy.ecg import LEADS, measure_ecg
from cardioform.formats.ecg.recorded import read_recorded_ecg


def read_ludb(data, part="data"):
    return {header.stem: read_recorded_ecg(header) for header in sorted((data / "ludb" / part).glob("*.hea"))}


def marked(header):
    """The median QRS, QT and RR over the beats. A beat runs from its second earliest lead to its second latest."""
    complexes = []
    for lead in LEADS:
        marks = wfdb.read_annotations(header.with_suffix(""), annotator=lead.lower())
        symbols, ms = "".join(marks.symbol), 2 * marks.sample
        complexes += [ms[[i, i + 2, i + 5]] for i in range(len(symbols)) if symbols.startswith("(N)(t)", i)]
    complexes = np.array(sorted(complexes, key=lambda times: times[0]))
    beats = [beat for beat in np.split(complexes, np.flatnonzero(np.diff(complexes[:, 0]) > 200) + 1) if len(beat) > 8]
    onset, end, t_end = np.array([np.sort(beat, axis=0)[[1, -2, -2], [0, 1, 2]] for beat in beats]).T
    typical = [np.median([np.median(beat[:, i] - beat[:, 0]) for beat in beats]) for i in (1, 2)]
    return np.median(end - onset), np.median(t_end - onset), np.median(np.diff(onset)), *typical


if __name__ == "__main__":
    data = Path(sys.argv[1])
    for part in ("data", "abnormal"):
        beats = read_ludb(data, part)
        ours = np.array([[(w := measure_ecg(b)).qrs_ms, w.qt_ms, b.rr_ms, w.qrs_ms, w.qt_ms] for b in beats.values()])
        theirs = np.array([marked(data / "ludb" / part / f"{name}.hea") for name in beats])
        names = ("QRS over all leads", "QT over all leads", "RR", "QRS of the median lead", "QT of the median lead")
        for name, own, error in zip(names, ours.T, (ours - theirs).T, strict=True):
            print(
                f"{part}, {name}: median {np.nanmedian(own):.0f} ms in {np.isfinite(own).sum()} of {len(own)};",
                f"ours less theirs {np.nanmean(error):+.1f}, SD {np.nanstd(error, ddof=1):.1f}",
            )
