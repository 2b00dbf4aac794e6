"""The measures against an analytic ventricle, against biv-me, and in ACDC's groups.

python benchmarks/measures.py DATA [ACDC_COHORT]
"""

import sys
import tarfile
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd
from timing import print_header, print_row

import cardioform as cf
from cardioform.anatomy.function import Acquisition, function

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from fixtures.beat import analytic_beat, scanned, true_measures

SCANS = 10
PROTOCOLS = {"Clean": {}, "Shifts of 3 mm, noise of 0.5 mm": {"shift_mm": 3, "noise_mm": 0.5}}


def analytic():
    beat, true, network = analytic_beat(), pd.Series(true_measures()), cf.ReconstructionOptions().network()
    print_header("Scans", "Measure", "True", "Mean error, %", "Worst error, %", "Empty")
    for label, protocol in PROTOCOLS.items():
        fits = (scanned(beat, seed, network, **protocol).shells for seed in range(SCANS))
        found = pd.DataFrame([function(shells, Acquisition(True, True))[0] for shells in fits])
        for name, errors in (100 * (found[true.index] / true - 1)).items():
            print_row(label, name, true[name], errors.mean(), errors.abs().max(), int(errors.isna().sum()))


def bivme(data, folder):
    with tarfile.open(data / "bivme/guidepoints.tar.xz") as archive:
        archive.extractall(folder / "points", filter="data")
    cohort = cf.reconstruct_cohort(folder / "points", folder / "study")
    ours, theirs = cf.measure_cohort(cohort).table.iloc[0], pd.read_csv(data / "bivme/reference_curves.csv")
    print_header("Peak strain, %", "Cardioform", "biv-me")
    for name in ("lv_gls", "lv_gcs", "rv_free_wall_gls"):
        print_row(name, ours[f"{name}_pct"], theirs.filter(like=name).mean(axis=1).min())


def acdc(cohort, folder):
    table = cf.measure_cohort(cohort, folder).table
    thinning = table.filter(like="thickening").min(axis=1) < 0
    print_header("Group", "Hearts with a segment that thins", "GCS, %", "GRS, %", "Greatest thickness, mm")
    for group, rows in table.groupby(cohort.usable["group"]):
        print_row(
            group, int(thinning[rows.index].sum()), *rows[["lv_gcs_pct", "lv_grs_pct", "lv_max_thickness_mm"]].mean()
        )


if __name__ == "__main__":
    analytic()
    with TemporaryDirectory() as scratch:
        bivme(Path(sys.argv[1]), Path(scratch))
        if sys.argv[2:]:
            acdc(cf.read_cohort(sys.argv[2]), Path(scratch, "acdc"))
