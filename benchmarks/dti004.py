"""The one real heart with its own electrodes and ECG, for the simulation benchmarks."""

import tarfile
from pathlib import Path

import numpy as np

from cardioform.anatomy.ecg import ECG
from cardioform.anatomy.frame import frame_from_landmarks, heart_frame, transform
from cardioform.anatomy.heart import Heart
from cardioform.anatomy.neighbours import nearest
from cardioform.anatomy.shell import Shells, heart_from_shells
from cardioform.anatomy.surface import fit_shell
from cardioform.electrophysiology.beats import typical_beat


def read_tables(data: Path, *names: str) -> list[np.ndarray]:
    with tarfile.open(data / "dti004" / "dti004.tar.xz") as archive:
        members = {Path(member.name).stem.removeprefix("DTI004_"): member for member in archive}
        return [np.loadtxt(archive.extractfile(members[name]), delimiter=",") for name in names]


def read_dti004(data: Path) -> tuple[Heart, np.ndarray, np.ndarray]:
    """The heart, its ten electrodes in its source coordinates in mm, and its clinical QRS (8, samples) in mV."""
    fields = [f"coarse_nodefield_{name}" for name in ("tm", "tv", "ab")]
    lists = [f"coarse_boundarynodefield_{name}" for name in ("lvendo", "rvendo")]
    nodes, electrodes, qrs, depth, right, height, lv, rv = read_tables(
        data, "coarse_xyz", "electrode_xyz", "clinical_qrs_ecg", *fields, *lists
    )
    nodes, lv, rv = 10 * nodes, lv.astype(int) - 1, rv.astype(int) - 1
    epi = np.arange(lv.min())  # the epicardium's nodes come first
    outer, septum = nodes[epi[right[epi] == 0]], nodes[rv[depth[rv] < 0.5]]
    # Where the RV's wall joins the LV, there is no surface to sample, so the gap is bridged.
    lv_epi = np.vstack([outer, septum, _bridge(outer, septum), _bridge(septum, outer)])
    rise = np.linalg.lstsq(np.column_stack([nodes[lv], np.ones(len(lv))]), height[lv])[0][:3]
    rough = frame_from_landmarks(nodes[lv].mean(axis=0), rise, nodes[rv].mean(axis=0) - nodes[lv].mean(axis=0))
    shells = np.stack([fit_shell(transform(np.linalg.inv(rough), part)) for part in (nodes[lv], lv_epi, nodes[rv])])
    frame = heart_frame(shells[0], shells[2])
    shells = transform(np.linalg.inv(frame), shells)[None]
    heart = heart_from_shells(Shells(shells, ("ED",)), np.random.default_rng(0), to_source=rough @ frame)
    return heart, 10 * electrodes, qrs / 1000


def read_beat(data: Path) -> ECG:
    """The whole clinical beat, reduced as any record of one beat is."""
    return typical_beat(ECG(read_tables(data, "clinical_full_ecg")[0] / 1000))


def _bridge(starts: np.ndarray, ends: np.ndarray) -> np.ndarray:
    gap, across = nearest(ends, starts)
    lines = np.linspace(starts[gap < 13], ends[across[gap < 13]], 8).reshape(-1, 3)
    return lines[nearest(np.vstack([starts, ends]), lines)[0] > 1.5]
