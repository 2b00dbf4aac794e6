"""The default ECG against real ones: the fit to dti004, and ACDC's normal hearts beside LUDB's normal adults.

python benchmarks/simulation.py DATA ACDC_COHORT [--figure ecgs.png]
"""

import argparse
from pathlib import Path

import numpy as np
import wfdb
from dti004 import correlations, read_dti004
from matplotlib.figure import Figure

from cardioform.anatomy.ecg import ECG, INDEPENDENT
from cardioform.electrophysiology.conduction import ROOTS, Conduction
from cardioform.electrophysiology.simulation import simulate
from cardioform.electrophysiology.torso import REFERENCE_MM, Torso
from cardioform.formats.folders.cohort import read_cohort
from cardioform.meshing.build import mesh_heart

BLOCK = Conduction(roots={name: root for name, root in ROOTS.items() if root.wall != "lv"})


def fit_to_dti004(data):
    heart, electrodes, clinical = read_dti004(data)
    result = simulate(mesh_heart(heart)[0], torso=Torso(electrodes=electrodes))
    found = correlations(result.ecg, clinical)
    print(f"dti004: mean correlation {found.mean():.3f}", dict(zip(INDEPENDENT, found.round(2).tolist(), strict=True)))
    print("  peak to peak, over the clinical:", (np.ptp(result.ecg.independent_mv, 1) / np.ptp(clinical, 1)).round(2))
    moved = np.abs(np.column_stack([result.electrodes, result.clearance_mm]) - REFERENCE_MM).max()
    print(f"  its electrodes, recomputed, are within {moved:.1f} mm of the default torso's")


def read_ludb(data):
    """The middle beat of each record, between the onset and the end that its owners marked in lead II."""
    for header in sorted((data / "ludb" / "data").glob("*.hea")):
        record = wfdb.read_record(
            header, layout="uniform", kind="digital", channel_names=[n.lower() for n in INDEPENDENT]
        )
        marks = wfdb.read_annotations(header.with_suffix(""), annotator="ii")
        symbols = "".join(marks.symbol)
        spans = [marks.sample[[i, i + 2]] for i in range(len(symbols)) if symbols.startswith("(N)", i)]
        start, end = spans[len(spans) // 2]
        signal = (record.signals.values[start : end + 1] - record.signals.values[start]) / 1000
        times = np.arange(len(signal)) * 1000 / record.metadata.fs
        yield ECG(np.array([np.interp(np.arange(times[-1] + 1), times, lead) for lead in signal.T])), times[-1]


def describe(title, beats):
    ecgs, qrs_ms = zip(*beats, strict=True)
    axes = np.array([ecg.axis_deg for ecg in ecgs])
    print(f"{title}, n = {len(ecgs)}")
    print(
        f"  QRS median {np.median(qrs_ms):.0f} ms ({min(qrs_ms):.0f} to {max(qrs_ms):.0f});",
        f"{sum(q >= 120 for q in qrs_ms)} of 120 or more",
    )
    print(f"  axis median {np.median(axes):.0f}; {((axes >= -30) & (axes <= 90)).sum()} within -30 to +90")
    print(f"  V1 net negative and V6 net positive: {sum(e.lead('V1').sum() < 0 < e.lead('V6').sum() for e in ecgs)}")
    print("  R over peak-to-peak, V1 to V6, median:", np.median([ecg.r_share for ecg in ecgs], axis=0).round(2))
    print("  peak to peak in mV, I, II, V1 to V6:", np.median([np.ptp(e.independent_mv, 1) for e in ecgs], 0).round(2))
    print(f"  V6 peaks at a median of {np.median([ecg.lead('V6').argmax() for ecg in ecgs]):.0f} ms")
    return ecgs


def draw(populations, path):
    figure = Figure((16, 7), layout="constrained")
    for row, (title, ecgs) in zip(figure.subplots(3, 8, sharey=True), populations.items(), strict=True):
        row[0].set_ylabel(f"{title}, mV")
        for index, axes in enumerate(row):
            axes.set_title(INDEPENDENT[index])
            for ecg in ecgs:
                axes.plot(ecg.independent_mv[index], linewidth=0.6)
    figure.savefig(path)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("cohort", type=Path)
    parser.add_argument("--figure", type=Path)
    options = parser.parse_args()
    fit_to_dti004(options.data)
    cohort, healthy, blocked = read_cohort(options.cohort), [], []
    for row in cohort.usable.query("group == 'NOR'").itertuples():
        mesh, torso = mesh_heart(cohort.heart(row.subject))[0], Torso(row.height_cm, row.weight_kg)
        for beats, conduction in ((healthy, None), (blocked, BLOCK)):
            result = simulate(mesh, conduction, torso)
            beats.append((result.ecg, result.qrs_ms))
    beats = {"LUDB": read_ludb(options.data), "NOR": healthy, "NOR, no LV roots": blocked}
    populations = {title: describe(title, found) for title, found in beats.items()}
    if options.figure:
        draw(populations, options.figure)
