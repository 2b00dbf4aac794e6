"""The error rate, localisation and speed of `associate`.

python benchmarks/association.py nulls ACDC_COHORT [RUNS [PERMUTATIONS]]
python benchmarks/association.py lesions FOLDER      # writes 1,700 synthetic hearts there
python benchmarks/association.py speed COHORT [PERMUTATIONS]   # a large one, such as benchmarks/scale.py makes
"""

import os
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import stats
from timing import command, cpu_timed, print_header, print_row

import cardioform as cf
from cardioform.anatomy.frame import heart_frame, transform
from cardioform.anatomy.heart import SURFACES
from cardioform.anatomy.phases import PHASES
from cardioform.anatomy.pointwise import EDGES, MeanHeart
from cardioform.anatomy.shell import heart_from_shells
from cardioform.formats.folders.cohort import heart_path, write_heart
from cardioform.outcomes.association import LEVEL
from cardioform.outcomes.stats.linear import Design
from cardioform.outcomes.stats.permutation import permute
from cardioform.outcomes.stats.tfce import Graph
from cardioform.runner.stage import make_cohort
from cardioform.runner.tasks import Result, Task
from cardioform.study.hearts.surfaces import fit_cohort
from cardioform.synthetic.lesions import SEGMENTS, plant
from cardioform.synthetic.population import thin_segment

ONE_JOB = cf.Execution(jobs=1)


def maps_of(cohort):
    """The mean heart, and every subject's maps (map, subject, point)."""
    fitted = fit_cohort(cohort, PHASES, SURFACES, ONE_JOB)
    mean = MeanHeart(
        cf.Shells(sum(fitted.shells(s).vertices.astype(float) for s in fitted.subjects) / len(fitted.subjects))
    )
    values = np.empty((len(mean.maps), len(fitted.subjects), mean.areas(mean.maps[0]).size), np.float32)
    for row, subject in enumerate(fitted.subjects):
        values[:, row] = mean.values(fitted.shells(subject))
    return mean, values


def null_designs(size, rng):
    """Targets that have nothing to do with shape, but through `size`, which shape follows closely."""
    count, size = len(size), stats.zscore(size)
    people, none = np.arange(count), np.empty((count, 0))
    noise = rng.normal(size=count)
    sized = (size + noise > 0).astype(float)
    return {
        "Two random halves": Design(rng.permutation(count) % 2.0, none, people),
        "A number that follows LV volume, adjusted for it": Design(size + noise, size[:, None], people),
        "A group that follows LV volume, adjusted for it": Design(sized, size[:, None], people),
        "The same, not adjusted": Design(sized, none, people),
    }


def finds_anything(design, values, graphs, permutations, seed):
    tested = permute(((design, *each) for each in zip(values, graphs, strict=True)), permutations, seed)
    return min(np.nanmin(each.corrected) for each in tested) <= LEVEL


def nulls(folder, runs=500, permutations=199):
    cohort = cf.read_cohort(folder)
    cohort = cohort.only(cohort.usable.drop_duplicates("content_hash")["subject"])
    (mean, values), found = maps_of(cohort), {}
    graphs = [Graph.of(EDGES, mean.areas(which)) for which in mean.maps]
    for run in range(int(runs)):
        for name, design in null_designs(cohort.table["lv_edv_ml"].to_numpy(), np.random.default_rng([1, run])).items():
            if "not adjusted" not in name or run < 20:
                found.setdefault(name, []).append(finds_anything(design, values, graphs, int(permutations), run))
    print_header("Target", "Runs", "Found anything, %", "95% interval")
    for name, each in found.items():
        low, high = stats.binomtest(int(sum(each)), len(each)).proportion_ci()
        print_row(name, len(each), 100 * float(np.mean(each)), f"{100 * low:.1f} to {100 * high:.1f}")


def _with_lesion(task, folder):
    index, segment, points = task.payload
    shells = plant(0, 2 * index).shells  # Those with an even index have no lesion of their own.
    shells = thin_segment(shells, segment, 0.3) if segment else shells
    shells = cf.Shells(transform(np.linalg.inv(heart_frame(shells[0, 0], shells[0, 2])), shells))
    heart = heart_from_shells(shells, np.random.default_rng(index), points)
    write_heart(heart, heart_path(folder, task.subject))
    return Result(cf.measure(heart, shells) | {"content_hash": heart.content_hash(), "lesion": segment})


def lesion_cohort(folder, segments, each=100, points=12_000):
    """So many different synthetic hearts with no lesion, and as many with each of these segments thinned by 30%."""
    lesions = np.repeat([0, *segments], each).tolist()
    tasks = [Task(f"heart{n:04}", "", (n, segment, points)) for n, segment in enumerate(lesions)]
    return make_cohort(_with_lesion, tasks, folder, {"synthetic": True, "points": points}, ONE_JOB)


def localisation(found, segment):
    """The share of the segment whose wall is found thinner at ED; and of all significant area, the share near it."""
    maps = [found.points(row) for row in found.maps.index]
    wall, sides = maps[0], maps[0]["segment"].to_numpy()[EDGES]
    near = np.unique(sides[(sides == segment).any(axis=1)])
    own, everywhere = wall[wall["segment"] == segment], pd.concat(maps).query("significant")
    return (
        np.average(own["significant"] & (own["effect_mm"] < 0), weights=own["area_mm2"]),
        everywhere["area_mm2"][everywhere["segment"].isin(near)].sum() / everywhere["area_mm2"].sum(),
    )


def lesions(folder):
    cohort = lesion_cohort(folder, range(1, SEGMENTS + 1))
    print_header("Segment", "Of it, % found", "Of all significant area, % in it or its neighbours", "Peak in")
    for segment in range(1, SEGMENTS + 1):
        outcome = cf.Outcome(target="lesion", positive=str(segment), negative="0")
        found = cf.associate(cohort, outcome, maps_only=True, execution=ONE_JOB)
        print_row(segment, *(100 * float(share) for share in localisation(found, segment)), found.maps["peak_at"][0])


def speed(folder, beside_peer=1000):
    """With a random group, adjusted for a random age and sex. Beside the peer, neither enhances clusters."""
    from nilearn.mass_univariate import permuted_ols

    cohort, rng = cf.read_cohort(folder), np.random.default_rng(0)
    count = len(cohort.subjects)
    table = cohort.usable[["subject"]].assign(
        mi=rng.random(count) < 0.5, age=rng.normal(60, 8, count), sex=rng.choice(["F", "M"], count)
    )
    print_header(f"{count:,} subjects, 1,000 permutations", "Seconds", "CPU seconds", "Peak MB")
    with tempfile.TemporaryDirectory() as scratch:
        table.to_csv(Path(scratch, "outcomes.csv"), index=False)
        words = f"associate {cohort.folder} --outcomes outcomes.csv --target mi --covariates age,sex -o out --overwrite"
        before = sum(os.times()[2:4])
        done = command(f"{words} --jobs 1", scratch, cap_gb=2)
        print_row("`associate`", done.seconds, sum(os.times()[2:4]) - before, done.peak_mb)

    values = maps_of(cohort)[1]
    covariates = np.column_stack([table["age"], table["sex"] == "M"])
    design = Design(table["mi"].to_numpy(float), covariates, np.arange(count))
    ours, ours_s = cpu_timed(permute, ((design, each, None) for each in values), int(beside_peer))
    values = np.hstack(list(values), dtype=float)
    theirs, theirs_s = cpu_timed(
        permuted_ols, design.target, values, covariates, n_perm=int(beside_peer), random_state=0
    )
    t, p = (np.concatenate([getattr(each, name) for each in ours]) for name in ("t", "corrected"))
    print_header("The test alone, CPU s", "`permuted_ols`", "Ratio", "Largest difference in t", "In corrected p")
    differences = np.abs(t - theirs["t"][0]).max(), np.abs(p - 10 ** -theirs["logp_max_t"][0]).max()
    print_row(ours_s, theirs_s, theirs_s / ours_s, *map(float, differences))


if __name__ == "__main__":
    {"nulls": nulls, "lesions": lesions, "speed": speed}[sys.argv[1]](*sys.argv[2:])
