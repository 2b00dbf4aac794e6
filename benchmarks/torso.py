"""The torso from images: skin that was left out of the fit in a real study, and electrodes in synthetic scans.

python benchmarks/torso.py DICOM_STUDY ITS_COHORT [--figure skin.png]
"""

import argparse
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from scipy import ndimage
from scipy.optimize import brentq
from timing import cpu_timed

import cardioform as cf
from cardioform.anatomy.chest import FIFTH_SPACE_MM, HEART_MM, MIDCLAVICULAR, STERNAL_MM, Build, Chest, upright
from cardioform.anatomy.frame import frame_from_landmarks, transform
from cardioform.electrophysiology.torso import drawn_orientation, scanned_orientation
from cardioform.formats.scans.dicom_stills import read_stills
from cardioform.segmentation.skin import find_skin
from cardioform.study.ecg.torsos import chest_from_skin


def pixels(shape, pose):
    return transform(pose, np.stack([*np.indices(shape), np.zeros(shape)], axis=-1))


def standard(heart):
    return Chest.standard(
        heart.points[0, 1:, ::10].reshape(-1, 3), upright(scanned_orientation(heart.to_source)), Build()
    )


def left_out(study, heart, figure):
    to_heart = np.linalg.inv(heart.to_source)
    stills, reading = cpu_timed(lambda: list(read_stills(sorted(study.rglob("*.dcm")))))
    skins, finding = cpu_timed(lambda: [find_skin(image, to_heart @ pose) for _, image, pose in stills])
    fitting = cpu_timed(chest_from_skin, heart, np.vstack(skins), {})[1]
    print(f"CPU seconds: {reading:.2f} to read, {finding:.2f} to find the skin, {fitting:.2f} to fit")
    sheet, means = Figure((20, 15), layout="constrained"), []
    for (series, image, pose), own, axes in zip(stills, skins, sheet.subplots(3, 4).ravel(), strict=False):
        others = [skin for (other, *_), skin in zip(stills, skins, strict=True) if other != series]
        chest = chest_from_skin(heart, np.vstack(others), {})[0]
        level = own[chest.spans(chest.local(own))]
        means.append([one.distance_mm(level).mean() for one in (chest, standard(heart))])
        print(f"series {series}: {len(level)} of {len(own)} points are level with the trunk; {means[-1][0]:.1f} mm")
        gaps = chest.outside_mm(chest.local(pixels(image.shape, to_heart @ pose).reshape(-1, 3)))
        axes.imshow(np.sqrt(image.T), cmap="gray")
        axes.contour(gaps.reshape(image.shape).T, [0], colors="cyan", linewidths=1)
        axes.plot(*transform(np.linalg.inv(to_heart @ pose), own).T[:2], "r.", markersize=2)
    print("Mean over series: {:.1f} mm, and {:.1f} for the standard torso".format(*np.mean(means, axis=0)))
    if figure:
        sheet.savefig(figure, dpi=80)


class Body:
    """Blended ellipsoids, with arms, a neck, breasts, a belly and lungs: no member of the family that is fitted.

    Its x is 0 in the midline, and its z at the fourth intercostal space.
    """

    def __init__(self, rng):
        self.height = rng.normal(1, 0.05)
        wide, deep, breast = rng.uniform(135, 190), rng.uniform(85, 135), rng.choice([0, 1]) * rng.uniform(45, 70)
        self.trunk = [
            ((0, 0, -30), (wide, deep, 260)),
            ((0, rng.uniform(0, 25), -290), (wide * rng.uniform(0.85, 1.05), deep * rng.uniform(0.85, 1.1), 220)),
            ((0, -20, 130), (wide + 25, 60, 60)),
            ((0, -15, 250), (55, 58, 120)),
            *(((side * 0.5 * wide, -0.4 * deep, 20), (0.42 * wide, 0.58 * deep, 170)) for side in (-1, 1)),
            *(((side * 0.52 * wide, 0.62 * deep, -15), (1.1 * breast, breast, breast)) for side in (-1, 1) if breast),
        ]
        self.arms = [((side * (wide + rng.uniform(55, 70)), -25, -40), (42, 45, 230)) for side in (-1, 1)]
        self.lungs = [((side * 0.45 * wide, -8, 35), (0.34 * wide, 0.62 * deep, 105)) for side in (-1, 1)]

    @staticmethod
    def depth(parts, points):
        depths = [(1 - np.linalg.norm((points - centre) / radii, axis=-1)) * min(radii) for centre, radii in parts]
        return 6 * np.logaddexp.reduce(np.array(depths) / 6)

    def image(self, pose, shape, rng):
        points = pixels(shape, pose)
        depth = np.maximum(self.depth(self.trunk, points), self.depth(self.arms, points))
        image = np.select(
            [depth < 0, depth < rng.uniform(5, 20), self.depth(self.lungs, points) > 0], [0, 1, 0.03], 0.3
        )
        coil = np.exp(-np.sum((points / [400, 500, 300]) ** 2, axis=-1))
        return np.hypot(
            ndimage.gaussian_filter(image * coil, 0.7) + rng.normal(0, 0.012, shape), rng.normal(0, 0.012, shape)
        )

    def electrodes(self):
        """V1 to V6, by the same anatomical rule, on the true skin."""

        def outline(z):
            turns = np.linspace(-np.pi / 2, np.pi / 2, 121)
            rays = np.column_stack([-np.sin(turns), np.cos(turns), 0 * turns])
            reach = [
                brentq(lambda r, ray=ray: self.depth(self.trunk, r * ray + [0, 0, z]), 0, 400, xtol=0.1) for ray in rays
            ]
            return rays * np.array(reach)[:, None] + [0, 0, z]

        upper, middle, lower = (outline(share * FIFTH_SPACE_MM * self.height) for share in (0, 0.5, 1))
        v1, v2 = (np.abs(upper[:, 0] - side * STERNAL_MM * self.height).argmin() for side in (1, -1))
        v4 = np.abs(lower[:, 0] - MIDCLAVICULAR * lower[-1, 0]).argmin()
        along = np.r_[0, np.linalg.norm(np.diff(lower, axis=0), axis=1).cumsum()]
        v3, v5 = (np.abs(along - along[pair].mean()).argmin() for pair in ([v2, v4], [v4, -1]))
        return np.array([upper[v1], upper[v2], middle[v3], lower[v4], lower[v5], lower[-1]])


def scanned(heart, body, rng, level_sd_mm, scouts):
    """The heart in the body, and the skin that is found in a stack, three long-axis views and any scouts."""
    to_source = np.eye(4)
    to_source[:3, :3] = upright(drawn_orientation(rng))
    to_source[:3, 3] = [rng.normal(HEART_MM[0], 8), 0, rng.normal(HEART_MM[1], level_sd_mm)]
    while body.depth(body.trunk, transform(to_source, heart.points[0, 1:, ::40])).min() > 30:
        to_source[1, 3] += 2
    planes = [to_source @ frame_from_landmarks(np.array([0, 0, z]), np.eye(3)[2]) for z in range(-50, 41, 10)]
    planes += [
        to_source @ frame_from_landmarks(np.zeros(3), np.array([np.cos(a), np.sin(a), 0])) for a in (0, 0.9, 1.7)
    ]
    if scouts:
        planes += [frame_from_landmarks(offset * axis, axis) for axis in np.eye(3) for offset in (-40, 0, 40)]
    skins = []
    for plane in planes:
        side = 400 if len(skins) >= 13 else 340
        pose = plane @ np.array([[2.5, 0, 0, -side / 2], [0, 2.5, 0, -side / 2], [0, 0, 8, 0], [0, 0, 0, 1]])
        image = body.image(pose, (int(side / 2.5),) * 2, rng)
        pose[:3, 3] += rng.normal(0, 1.5, 3)  # another breath-hold
        skins.append(find_skin(image, np.linalg.inv(to_source) @ pose))
    return cf.Heart(heart.points, heart.phases, heart.surfaces, to_source), np.vstack(skins)


def synthetic(heart, count=20, seed=1):
    for level_sd_mm, scouts in ((0, True), (0, False), (10, True)):
        rng, errors = np.random.default_rng(seed), []
        for _ in range(count):
            body = Body(rng)
            placed, skin = scanned(heart, body, rng, level_sd_mm, scouts)
            try:
                chests = chest_from_skin(placed, skin, {})[0], standard(placed)
            except cf.CardioformError as error:
                print(" ", error)
                continue
            truth = body.electrodes()
            errors.append(
                [np.linalg.norm(transform(placed.to_source, c.electrodes[4:]) - truth, axis=1) for c in chests]
            )
        ours, usual = np.swapaxes(errors, 0, 1)
        print(
            f"{len(errors)} of {count} synthetic bodies, scouts {scouts}, level off by SD {level_sd_mm} mm:",
            f"{ours.mean():.1f} mm, V1 to V6 {ours.mean(axis=0).round(1)}; the standard torso {usual.mean():.1f}",
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("study", type=Path)
    parser.add_argument("cohort", type=Path)
    parser.add_argument("--figure", type=Path)
    options = parser.parse_args()
    cohort = cf.read_cohort(options.cohort)
    left_out(options.study, cohort.heart(cohort.subjects[0]), options.figure)
    synthetic(cohort.heart(cohort.subjects[0]))
