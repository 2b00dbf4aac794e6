"""Choose the default roots, on dti004 and on generated hearts. No real cohort takes part.

cardioform generate -n 6 --seed 7 -o normal --where "lv_ef_pct>55 and lv_edv_ml>100 and lv_edv_ml<180 and lv_mass_g<140"
python benchmarks/roots.py DATA normal

Each root stays in the part of the wall that gives it its name. The wave from several roots is the earliest of the waves
from each, so every candidate site is solved once, and the search only combines them.
"""

import argparse
from itertools import product
from pathlib import Path

import numpy as np
from dti004 import correlations, read_dti004

from cardioform.anatomy.ecg import ECG
from cardioform.electrophysiology.conduction import Conduction, Root
from cardioform.electrophysiology.potentials import node_weights, potentials_mv
from cardioform.electrophysiology.simulation import activate
from cardioform.electrophysiology.torso import Torso
from cardioform.formats.folders.cohort import read_cohort
from cardioform.meshing.build import mesh_heart

MID = (0.35, 0.5, 0.65)
SITES = {
    "lv_septum": ("lv", MID, (-25, 0, 25)),
    "lv_anterior": ("lv", (0.7, 0.8), (50, 75, 100)),
    "lv_posterior_septal": ("lv", MID, (270, 300)),
    "lv_posterior_lateral": ("lv", MID, (210, 240)),
    "rv_septum": ("rv_septum", MID, (-20, 0, 20)),
    "rv_anterior": ("rv_free_wall", (0.5, 0.65, 0.8), (20, 40, 60)),
    "rv_posterior": ("rv_free_wall", (0.5, 0.65, 0.8), (-40, -20, 0)),
}
# As in a real heart, the left side of the septum fires first, and the RV after it.
DELAYS_MS = {name: (0, 5, 10, 15) if name.startswith("lv") else (5, 10, 15) for name in SITES} | {"lv_septum": (0,)}
TEXTBOOK, SPREAD = (88, 50, 0.25), (50, 120, 0.8)  # QRS in ms, axis in degrees, and R over peak-to-peak in V1
BLOCKED_MS = 135  # the least QRS wanted without the LV's roots
CANDIDATES = {name: [Root(wall, *site) for site in product(*ranges)] for name, (wall, *ranges) in SITES.items()}


def prepare(heart, torso):
    """The boundary's weights, and its activation from each candidate site."""
    mesh = mesh_heart(heart)[0]
    used, weights = node_weights(mesh.nodes, mesh.faces, torso.place(mesh)[0])
    factors = np.ones(len(mesh.tets))
    sites = [site for candidates in CANDIDATES.values() for site in candidates]
    return weights, {site: activate(mesh, Conduction(roots={"": site}), factors)[0][used] for site in sites}


def beat(prepared, choice):
    weights, waves = prepared
    times = np.min([waves[site] + delay for site, delay in choice.values()], axis=0)
    return ECG.from_potentials(potentials_mv(weights, times, times.max())), times.max()


def merit(hearts, clinical, choice):
    """Likeness to dti004's QRS, for it and for the generated hearts, less their straying from a textbook QRS."""
    (own, _), *others = (beat(prepared, choice) for prepared in hearts)
    scores = [
        correlations(ecg, clinical).mean()
        - np.sum(((np.array([qrs_ms, ecg.axis_deg, ecg.r_share[0]]) - TEXTBOOK) / SPREAD) ** 2)
        for ecg, qrs_ms in others
    ]
    right = [pair for name, pair in choice.items() if name.startswith("rv")]
    blocked_ms = [np.ptp(np.min([waves[site] + delay for site, delay in right], axis=0)) for _, waves in hearts]
    too_short = np.maximum(BLOCKED_MS - np.array(blocked_ms), 0) / 20
    return 2 * correlations(own, clinical).mean() + np.mean(scores) - np.mean(too_short**2)


def search(hearts, clinical, rng):
    """Change one root's site or delay at a time, until nothing improves."""
    choice = {name: (rng.choice(candidates), DELAYS_MS[name][0]) for name, candidates in CANDIDATES.items()}
    before = None
    while choice != before:
        before = choice
        for name, candidates in CANDIDATES.items():
            trials = [choice | {name: (site, choice[name][1])} for site in candidates]
            choice = max(trials, key=lambda trial: merit(hearts, clinical, trial))
            trials = [choice | {name: (choice[name][0], delay)} for delay in DELAYS_MS[name]]
            choice = max(trials, key=lambda trial: merit(hearts, clinical, trial))
    return choice


def show(hearts, clinical, choice):
    for name, (site, delay) in choice.items():
        print(f'"{name}": Root("{site.wall}", {site.apex_base}, {site.rotation_deg}, {delay}),')
    for ecg, qrs_ms in (beat(prepared, choice) for prepared in hearts):
        likeness = correlations(ecg, clinical).mean()
        print(f"correlation {likeness:.2f}, QRS {qrs_ms:.0f} ms, axis {ecg.axis_deg:.0f}, R {ecg.r_share.round(2)}")


def load(data, generated):
    heart, electrodes, clinical = read_dti004(data)
    cohort = read_cohort(generated)
    others = [prepare(cohort.heart(subject), Torso()) for subject in cohort.subjects]
    return [prepare(heart, Torso(electrodes=electrodes)), *others], clinical


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("generated", type=Path)
    hearts, clinical = load(**vars(parser.parse_args()))
    found = [search(hearts, clinical, np.random.default_rng(seed)) for seed in range(4)]
    show(hearts, clinical, max(found, key=lambda choice: merit(hearts, clinical, choice)))
