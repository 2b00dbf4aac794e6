"""Virtual people against the real ones whom they imitate, group by group.

cardioform generate -n 1000 --like REAL -o VIRTUAL
python benchmarks/populations.py REAL VIRTUAL
"""

import sys

import pandas as pd

from cardioform.formats.folders.cohort import read_cohort

COLUMNS = ["lv_edv_ml", "lv_ef_pct", "lv_mass_g", "rv_edv_ml", "height_cm", "weight_kg"]

tables = {side: read_cohort(folder).usable for side, folder in zip(("real", "virtual"), sys.argv[1:], strict=True)}
groups = {side: table.groupby("group")[COLUMNS] for side, table in tables.items()}
print(pd.concat({side: own.size() for side, own in groups.items()}, axis=1), "\n")
summary = pd.concat({side: own.agg(["mean", "std"]) for side, own in groups.items()}).swaplevel().sort_index()
print(summary.round(0).to_string(), "\n\nCorrelations within the groups:")
for side, table in tables.items():
    offsets = table[COLUMNS] - groups[side].transform("mean")
    print(f"{side}\n{offsets.corr().loc[['height_cm', 'weight_kg']].round(2).to_string()}")
