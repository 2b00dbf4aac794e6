"""Choose the default roots, strength, place in the chest and repolarisation.

cardioform generate -n 12 --seed 7 -o normal --where \
    "lv_ef_pct>55 and lv_edv_ml>90 and lv_edv_ml<190 and lv_mass_g<140 and rv_edv_ml<220"
python benchmarks/calibration.py DATA normal

Generated hearts, in bodies drawn at random, are made to resemble LUDB's normal adults, and to show infarcts as the
textbooks say. No real cohort takes part. The speeds are the paper's, and each root stays in the part of the wall that
gives it its name. The search starts from the present defaults. It has many near-equal ends, so a rerun finds another.
"""

import argparse
from dataclasses import replace
from itertools import product
from pathlib import Path
from unittest import mock

import numpy as np
from ludb import read_ludb
from scipy.ndimage import gaussian_filter1d
from scipy.optimize import least_squares
from simulation import CASES

from cardioform.anatomy import chest
from cardioform.anatomy.ecg import INDEPENDENT, LEADS, LIMB_LEADS, independent_leads, measure_ecg
from cardioform.electrophysiology.conduction import ROOTS, Conduction, Root
from cardioform.electrophysiology.lead_field import Conductor
from cardioform.electrophysiology.patches import Patches
from cardioform.electrophysiology.potentials import beat_mv, deposit, node_weights
from cardioform.electrophysiology.repolarisation import GRADIENTS, Repolarisation, lateness_ms, wall_coordinates
from cardioform.electrophysiology.torso import Torso
from cardioform.formats.folders.cohort import read_cohort
from cardioform.meshing.build import mesh_heart

MID = (0.3, 0.45, 0.6)
ZONES = {
    "lv_septum": ("lv", (*MID, 0.75), (-30, 0, 30)),
    "lv_anterior": ("lv", (0.5, 0.65, 0.8), (60, 90, 120)),
    "lv_posterior_septal": ("lv", MID, (270, 300)),
    "lv_posterior_lateral": ("lv", MID, (180, 210, 240)),
    "rv_septum": ("rv_septum", (*MID, 0.75), (-25, 0, 25)),
    "rv_anterior": ("rv_free_wall", (0.35, 0.5, 0.65, 0.8), (15, 35, 55)),
    "rv_posterior": ("rv_free_wall", (0.35, 0.5, 0.65, 0.8), (-45, -25, -5)),
}
SITES = [Root(wall, *site) for wall, *ranges in ZONES.values() for site in product(*ranges)]
ENDS = np.cumsum([0, *(len(heights) * len(turns) for _, heights, turns in ZONES.values())])
LATEST_MS, SAMPLES = 45, 130
HEALTHY, SCARRED = 12, 5  # hearts. The first few are used again with each infarct.
# The LV's x and z, the chest wall, and the orientation: what anatomy suggests, and how far each may go from that.
PLACE, PLACE_SD = np.array([-45.0, -12, 30, 40, 50, -5]), np.array([8.0, 10, 5, 5, 6, 8])
EIGHT = [LEADS.index(name) for name in INDEPENDENT]
TWELVE = np.vstack([np.c_[LIMB_LEADS, np.zeros((6, 6))], np.eye(8)[2:]])


def weights_at(place, mesh, patches, body):
    with mock.patch.multiple(chest, HEART_MM=place[:2], _CHEST_WALL_MM=place[2]):
        around = Torso(**body, orientation=tuple(place[3:])).around(mesh).chest
    conductor = Conductor.within(*around.surface(), patches.places)
    return independent_leads(node_weights(conductor, around.electrodes, patches.places, patches.areas)).T


def linearised(place, *heart):
    """The patches' weights here, and their change with each of the place's numbers."""
    here = weights_at(place, *heart)
    return np.array([here, *((weights_at(place + 4 * step, *heart) - here) / 4 for step in np.eye(6))], np.float32)


class Normal:
    """LUDB's median waves, and its median beat once the beats are aligned at their tallest."""

    def __init__(self, beats):
        waves = [measure_ecg(beat) for beat in beats]
        self.r, self.s, self.t, self.st = (
            np.median([getattr(w, name) for w in waves], axis=0) for name in ("r_mv", "s_mv", "t_mv", "st_mv")
        )
        self.s[3] = np.median([max(w.q_mv[3], w.s_mv[3]) for w in waves])
        leads = [np.pad(beat.independent_mv, [(0, 0), (50, 100)]) for beat in beats]
        self.qrs, self.t_wave = (self._aligned(leads, *part) for part in ((50, 170, 46, SAMPLES), (220, 450, 170, 290)))
        self.qrs = (self.qrs - np.linspace(0, 1, SAMPLES).clip(0, 0.7) / 0.7 * self.qrs[:, [95]]).T
        self.qrs[95:] = 0
        self.qt_ms = np.median([w.qt_ms * (1000 / beat.rr_ms) ** (1 / 3) for w, beat in zip(waves, beats, strict=True)])

    @staticmethod
    def _aligned(leads, first, last, before, length):
        peaks = [first + np.linalg.norm(one[:, first:last], axis=0).argmax() for one in leads]
        return np.median([one[:, at - before :][:, :length] for one, at in zip(leads, peaks, strict=True)], axis=0)


def activation(patches, sites, delays):
    return (patches.waves_ms[sites] + np.float32(delays)[:, None]).min(axis=0)


def qrs_misfit(normal, hearts, weights, sites, delays, strength):
    bins, blocked = np.zeros((len(hearts), SAMPLES, 8)), []
    for own, (_, patches, _), weight in zip(bins, hearts, weights, strict=True):
        times = activation(patches, sites, delays)
        deposit(own, weight, times + 0.5)
        blocked.append(activation(patches, sites[4:], delays[4:] - delays[4:].min()).max())
    slopes = strength * gaussian_filter1d(bins, np.hypot(Conduction().upstroke_ms, 0.5), axis=1, truncate=3)
    traces, speed = slopes.cumsum(axis=1), np.sqrt(np.einsum("htl,htl->ht", slopes, slopes))
    width = SAMPLES - (speed > 0.04 * speed.max(axis=1, keepdims=True))[:, ::-1].argmax(axis=1) - 2
    leads, anterior, inferior = np.split(TWELVE @ traces.swapaxes(1, 2), [HEALTHY, HEALTHY + SCARRED])
    traces, width, blocked, inferior = traces[:HEALTHY], width[:HEALTHY], blocked[:HEALTHY], inferior[:, [1, 2, 5]]
    r, s = leads.max(axis=2), -leads.min(axis=2)
    after_r = np.where(np.maximum.accumulate(leads, axis=2) > 0.02, -leads, 0).max(axis=2)
    after_r[:, 3] = s[:, 3]
    left = anterior[:, 7:10].max(axis=2) / r[:SCARRED, 7:10]
    share = (r / (r + s))[:, 6:]
    medians = [
        (np.median(r, 0) - normal.r, normal.r),
        (np.median(np.where(r > 0.02, after_r, s), 0) - normal.s, normal.s),
    ]
    return (
        9 * np.mean(np.mean((traces - normal.qrs) ** 2, axis=(0, 1)) / np.mean(normal.qrs**2, axis=0))
        + sum(np.sum(np.maximum(np.abs(off) / np.maximum(0.35 * size, 0.15) - 0.4, 0) ** 2) for off, size in medians)
        + 300 * np.mean(np.maximum(share[:, :2] - 0.35, 0) ** 2 + np.maximum(0.65 - share[:, 4:], 0) ** 2)
        + np.mean(np.maximum(np.abs(width - 91) - 6, 0) ** 2) / 30
        + 6 * np.mean(leads[:, 6, 45:].max(axis=1))  # no second R in V1
        + 8 * np.mean(np.maximum(-0.04 - leads[:, 6:9, :22].min(axis=2), 0).sum(axis=1))  # no Q in V1 to V3
        + 6 * np.mean(np.maximum(-0.08 - leads[:, [1, 5], :35].min(axis=2), 0).sum(axis=1))
        + 6 * np.mean(np.maximum(left - 0.4, 0).sum(axis=1))
        + 4 * np.mean(np.maximum(0.18 + inferior[..., :35].min(axis=2), 0).sum(axis=1))
        + 4 * np.mean(inferior[..., :22].max(axis=2).clip(0).sum(axis=1))
        + np.mean(np.maximum(135 - np.array(blocked), 0) ** 2) / 400
    )


def choose_qrs(normal, hearts, bases, centre, start, rng, steps, hottest):
    """Anneal the sites, the delays, the strength and the place, with the weights linear in the place about `centre`."""

    def weighted(place):
        return [np.tensordot(np.float32([1, *place - centre]), basis, 1) for basis in bases]

    state, weights, cost = start, weighted(start[3]), np.inf
    for temperature in np.geomspace(hottest, 0.015, steps):
        sites, delays, strength, place = (np.copy(part) for part in state)
        root, move, trial = rng.integers(len(ZONES)), rng.random(), weights
        if move < 0.4:
            sites[root] = rng.integers(*ENDS[root : root + 2])
        if 0.2 < move < 0.8 and root:
            # As in a real heart, the left side of the septum fires first, and the RV after it.
            delays[root] = np.clip(delays[root] + rng.integers(-7, 8), 3 * (root > 3), LATEST_MS)
        if move > 0.8:
            strength *= np.exp(rng.normal(0, 0.03))
        if move > 0.9:
            place += PLACE_SD * rng.normal(0, 0.3, 6) * (rng.random(6) < 0.4)
            trial = weighted(place)
        new = qrs_misfit(normal, hearts, trial, sites, delays, strength)
        new += 0.15 * np.sum(((place - PLACE) / PLACE_SD) ** 2) + 0.05 * np.sum(((place - centre) / PLACE_SD) ** 4)
        if new < cost - temperature * np.log(rng.random()):
            state, weights, cost = (sites, delays, strength, place), trial, new
    return cost, state


def choose_repolarisation(normal, hearts, state):
    sites, delays, strength, place = state
    names, start = ("apd_ms", *GRADIENTS, "scatter_ms"), np.array([285.0, -20, 0, 20, 0, 0, 0, 18])
    prepared = [
        (
            strength * weights_at(place, *heart).T,
            activation(heart[1], sites, delays),
            wall_coordinates(heart[0]) @ heart[1].means.T,
        )
        for heart in hearts
    ]
    peak_ms = int(normal.qt_ms) - 72

    def misfit(values):
        chosen, errors = replace(Repolarisation(), **dict(zip(names, values, strict=True))), []
        for weights, times, coordinates in prepared:
            apd_ms = chosen.durations_ms(coordinates, lateness_ms(times))
            leads = np.pad(beat_mv(weights, times, apd_ms, chosen.cell, 2.5, chosen.scatter_ms), [(0, 0), (0, 200)])
            errors.append(leads[:, peak_ms - 170 : peak_ms + 120] - normal.t_wave)
        errors = np.array(errors)[..., ::5] / np.maximum(0.35 * normal.t[EIGHT], 0.15)[:, None]
        return np.r_[errors.ravel() / np.sqrt(len(hearts)), 2 * errors.mean(axis=0).ravel(), (values - start) / 15]

    return dict(zip(names, least_squares(misfit, start, diff_step=0.01, x_scale=10).x.round().tolist(), strict=True))


def prepare(meshes):
    rng, hearts = np.random.default_rng(0), []
    for mesh in meshes:
        height, bmi = rng.normal(171, 9), np.clip(rng.normal(25, 4), 18, 36)
        body = {"height_cm": height, "weight_kg": bmi * (height / 100) ** 2}
        hearts.append((mesh, Patches.of(mesh, Conduction(), SITES), body))
    return hearts + infarcted(hearts)


def infarcted(hearts):
    conductions = [CASES[name]["conduction"] for name in ("anterior scar", "inferior scar")]
    return [(mesh, Patches.of(mesh, one, SITES), body) for one in conductions for mesh, _, body in hearts[:SCARRED]]


def calibrate(normal, hearts):
    rng = np.random.default_rng(0)
    sites = np.array([SITES.index(replace(root, delay_ms=0)) for root in ROOTS.values()])
    place = np.array([*chest.HEART_MM, chest._CHEST_WALL_MM, *chest.TYPICAL_DEG])
    state = (sites, np.array([root.delay_ms for root in ROOTS.values()]), np.array(Conduction().strength_mv), place)
    bases = [linearised(place, *heart) for heart in hearts]
    found = [choose_qrs(normal, hearts, bases, place, state, rng, 6000, hottest) for hottest in (0.3, 0.1)]
    print("misfits", [round(float(cost), 2) for cost, _ in found])
    state = min(found, key=lambda pair: pair[0])[1]
    for name, site, delay in zip(ROOTS, *state[:2], strict=False):
        print(f'"{name}": Root("{SITES[site].wall}", {SITES[site].apex_base}, {SITES[site].rotation_deg}, {delay}),')
    print(f"strength_mv {state[2]:.1f}; the LV's x and z, the chest wall and the orientation {state[3].round()}")
    print(choose_repolarisation(normal, hearts[:HEALTHY], state))
    return state


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("generated", type=Path)
    options = parser.parse_args()
    cohort = read_cohort(options.generated)
    hearts = prepare(mesh_heart(cohort.heart(subject))[0] for subject in cohort.subjects)
    calibrate(Normal(list(read_ludb(options.data).values())), hearts)
