"""From surfaces and labelled clouds, in any position, to shells."""

import numpy as np
from scipy import ndimage
from scipy.interpolate import griddata
from skimage.measure import points_in_poly

from cardioform.anatomy.frame import frame_from_landmarks, rim_plane, transform
from cardioform.anatomy.heart import POINTS, SURFACES, Clouds
from cardioform.anatomy.neighbours import nearest
from cardioform.anatomy.phases import key_phases
from cardioform.anatomy.rim import highest
from cardioform.anatomy.shell import RINGS, SPOKES, Shells, normals, sample
from cardioform.anatomy.surface import MIN_POINTS, fit_shell
from cardioform.anatomy.thickness import clearance_mm, offsets
from cardioform.errors import CardioformError
from cardioform.reconstruction.fitting import Reconstruction, framed
from cardioform.reconstruction.valves import ended

_CUTS = (0, 0.015, 0.03, 0.06, 0.09, 0.12, 0.16, 0.2, 0.25, 0.3, 0.35, 0.4)
"""The shares of its length that are cut from a closed surface in turn, until a cup is left."""
_MOST_POINTS = 20_000


def heart_from_clouds(clouds: Clouds, to_source: np.ndarray, points: int = POINTS) -> Reconstruction:
    """The heart on the surfaces through clouds in right-handed millimetres."""
    shells, cut_mm = shells_from_clouds(clouds)
    first = shells.at(key_phases(shells.phases)[0])
    if "lv_epi" in first and np.median(clearance_mm(first["lv_epi"], first["lv_endo"])) > 0:
        raise CardioformError("lv_endo lies outside lv_epi. Expected the labels 1 lv_endo, 2 lv_epi and 3 rv_endo.")
    warnings = [f"There is no {name}, so the heart has none." for name in SURFACES if name not in first]
    warnings += [
        f"There is no {name} at ES."
        for name in first
        if "ES" in key_phases(shells.phases) and not shells.has("ES", name)
    ]
    if cut_mm > 10:
        warnings.append(f"The top {cut_mm:.0f} mm held valves or a roof, and were replaced by a level, open base.")
    values: dict[str, float | str] = {"base": "levelled" if cut_mm else "as given", "views": "", "method": "surface"}
    return framed(shells, to_source, np.empty((0, 4, 4)), values, warnings, points)


def shells_from_clouds(clouds: Clouds) -> tuple[Shells, float]:
    """Shells where the clouds are, and the most mm cut from a base to leave a cup."""
    phases = tuple(dict.fromkeys(phase for phase, _ in clouds))
    surfaces = tuple(name for name in SURFACES if any(surface == name for _, surface in clouds))
    ed = key_phases(phases)[0]
    for phase in phases:
        for surface in {"lv_endo", *(name for name in surfaces if phase == ed or (phase, name) in clouds)}:
            if (count := len(clouds.get((phase, surface), ()))) < MIN_POINTS:
                raise CardioformError(f"{surface} has {count} points at {phase}. Expected at least {MIN_POINTS}.")
    rng = np.random.default_rng(0)
    clouds = {key: rng.permutation(cloud)[:_MOST_POINTS] for key, cloud in clouds.items()}
    lv = clouds[ed, "lv_endo"]
    up = _towards_base(lv)
    to_world = frame_from_landmarks(lv.mean(axis=0), up)
    shells, cuts = [], []
    for phase in phases:
        upright = {
            name: transform(np.linalg.inv(to_world), cloud) for (own, name), cloud in clouds.items() if own == phase
        }
        fitted = {name: _cup(cloud, f"{name} at {phase}") for name, cloud in upright.items() if name != "lv_epi"}
        if "lv_epi" in upright:
            cavities = {name: shell for name, (shell, _) in fitted.items()}
            epi, cut = _cup(lv_epicardium(upright["lv_epi"], cavities), f"lv_epi at {phase}")
            endo, endo_cut = fitted["lv_endo"]
            fitted["lv_epi"] = ended(epi, rim_plane(endo)) if cut or endo_cut else epi, 0
        shells.append([fitted[name][0] if name in fitted else np.full((RINGS, SPOKES, 3), np.nan) for name in surfaces])
        cuts += [cut for _, cut in fitted.values()]
    return Shells(transform(to_world, np.array(shells)), phases, surfaces), max(cuts)


def lv_epicardium(outer: np.ndarray, cavities: dict[str, np.ndarray]) -> np.ndarray:
    """The cloud itself, unless it wraps both ventricles: then its LV part, joined to the RV's septal side."""
    lv, rv = cavities["lv_endo"], cavities.get("rv_endo")
    to_lv = nearest(lv.reshape(-1, 3), outer)[0]
    if rv is None:
        return outer
    reach = nearest(lv.reshape(-1, 3), rv.reshape(-1, 3))[0]
    far = reach > np.percentile(reach, 80)
    if np.mean(to_lv[nearest(outer, rv.reshape(-1, 3)[far])[1]] > reach[far]) < 0.5:
        return outer
    rng, (centre, up) = np.random.default_rng(0), rim_plane(lv)
    free = (to_lv < nearest(rv.reshape(-1, 3), outer)[0]) & (to_lv < 1.8 * np.percentile(to_lv, 30))
    right = sample(rv, len(outer) // 2, rng)
    septal = (offsets(lv, right)[1] * offsets(rv, right)[1]).sum(axis=1) < -0.85
    wall = np.concatenate([outer[free], right[septal]])
    wall = wall[(wall - centre) @ up < 0]
    # Where the RV joins there is no surface. The wall's thickness is carried across.
    thickness, vertex = nearest(lv.reshape(-1, 3), wall)
    sums = np.stack([np.bincount(vertex, weights, RINGS * SPOKES) for weights in (thickness, None)], axis=-1)
    sums = sums.reshape(RINGS, SPOKES, 2)
    near, far = (ndimage.gaussian_filter(sums, (s, s, 0), mode=("nearest", "wrap", "nearest")) for s in (1.5, 8))
    sums = near + 0.01 * far
    sums[0] = sums[0].mean(axis=0)
    bridge = sample(ended(lv + sums[..., :1] / sums[..., 1:] * normals(lv), (centre, up)), len(wall), rng)
    return np.concatenate([wall, bridge[nearest(wall, bridge)[0] > 2]])


def _towards_base(lv: np.ndarray) -> np.ndarray:
    """From the apex to the middle of the widest opening or, if the cloud is closed, along it to its blunter end."""
    centred = lv - lv.mean(axis=0)
    directions = np.random.default_rng(0).normal(size=(2000, 3))
    directions /= np.linalg.norm(directions, axis=1, keepdims=True)
    gaps = nearest(centred / (np.linalg.norm(centred, axis=1, keepdims=True) + 1e-12), directions)[0]
    if gaps.max() > max(0.17, 5 * np.median(gaps)):
        opening = directions[gaps > 0.7 * gaps.max()].mean(axis=0)
        heights = centred @ (opening := opening / np.linalg.norm(opening))
        middle = opening * np.percentile(heights, 98)
        up = middle - centred[np.argsort(np.linalg.norm(centred - middle, axis=1))[-len(lv) // 100 :]].mean(axis=0)
    else:
        up = np.linalg.eigh(centred.T @ centred)[1][:, -1]
        up = up * -np.sign(np.ptp(heights := centred @ up) / 2 + heights.min())  # the mean lies nearer the base
    return up / np.linalg.norm(up)


def _levelled(shell: np.ndarray, cloud: np.ndarray) -> np.ndarray:
    """The shell carried on to the mean height of the roof that was cut from it, so that it holds as much as before."""
    centre, up = rim_plane(shell)
    to_rim = np.linalg.inv(frame_from_landmarks(centre, up, np.array([1.0, 0, 0])))
    rim, roof = transform(to_rim, shell[-1]), transform(to_rim, cloud)
    roof = np.vstack([roof[roof[:, 2] > 0], rim])
    cell = np.ptp(rim, axis=0).max() / 40
    tops = highest(roof, cell)
    floor = np.mgrid[tuple(slice(low, high, cell) for low, high in zip(rim.min(0)[:2], rim.max(0)[:2], strict=True))]
    floor = floor.reshape(2, -1).T
    heights = griddata(tops[:, :2], tops[:, 2], floor[points_in_poly(floor, rim[:, :2])], fill_value=0)
    return ended(shell, (centre + up * heights.mean(), up))


def _cup(cloud: np.ndarray, name: str) -> tuple[np.ndarray, float]:
    """The shell through the cloud, and how much had to be cut from its base (a lid, or valves) to leave a cup."""
    length = np.ptp(cloud[:, 2])
    allowed = length * (0.02 + 2.5 / np.sqrt(len(cloud)))
    for share in _CUTS:
        kept = cloud[cloud[:, 2] <= cloud[:, 2].max() - share * length]
        try:
            shell = fit_shell(kept)
        except CardioformError:
            continue
        vertices = shell.reshape(-1, 3)
        missed = np.percentile(nearest(vertices, kept)[0], 99) - length / RINGS
        strayed, top = np.percentile(nearest(kept, vertices)[0], 99), normals(shell)[-RINGS // 4 :]
        # What is left of a lid shows as a roof, or as creases, near the rim.
        roofed = np.mean((top @ rim_plane(shell)[1] > 0.9)[1:] | ((top[1:] * top[:-1]).sum(axis=-1) < 0.7))
        if max(missed, strayed) < allowed and roofed < 0.012:
            return _levelled(shell, cloud) if share else shell, float(share * length)
    raise CardioformError(f"{name} is not a whole, cup-shaped surface. Check its labels, and that it is not contours.")
