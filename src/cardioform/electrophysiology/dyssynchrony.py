"""Indices of how unevenly the ventricles are activated."""

import numpy as np

from cardioform.anatomy.tetmesh import Surface, TetMesh
from cardioform.electrophysiology.simulation import Simulation
from cardioform.meshing.quality import element_volumes

INDICES = (
    *("lv_activation_ms", "rv_activation_ms", "activation_90_ms", "lv_activation_sd_ms"),
    *("uncoupling_ms", "septal_to_lateral_ms", "qrs_area_uvs"),
)
_SEPTAL, _LATERAL = (2, 3, 8, 9), (5, 6, 11, 12)
_KORS = np.array(
    [
        [0.38, -0.07, -0.13, 0.05, -0.01, 0.14, 0.06, 0.54],
        [-0.07, 0.93, 0.06, -0.02, -0.05, 0.06, -0.17, 0.13],
        [0.11, -0.23, -0.43, -0.06, -0.14, -0.20, -0.11, 0.31],
    ]
)
"""From I, II and V1 to V6 to the vectorcardiogram's X, Y and Z (Kors et al., European Heart Journal 11, 1990)."""


def dyssynchrony(mesh: TetMesh, simulation: Simulation) -> dict[str, float]:
    """The indices of a `simulation` of this `mesh`, over the tissue that the wave reaches. One with none is NaN.

    Returns:
        `lv_activation_ms` and `rv_activation_ms`, from each ventricle's first activation to its last, with the septum
        in the LV; `activation_90_ms`, from 5% to 95% of the whole wall's volume; `lv_activation_sd_ms`;
        `uncoupling_ms`, the mean time of the LV's epicardium less that of the RV's; `septal_to_lateral_ms`, the mean
        time of the basal and mid lateral wall less that of the septum; and the vectorcardiogram's `qrs_area_uvs`.

    >>> mesh = cf.mesh_heart(cf.generate_cohort(1, "virtual").heart("virtual000001"), size_mm=3)[0]
    >>> cf.dyssynchrony(mesh, cf.simulate(mesh, cf.CONDITIONS["lbbb"]))["uncoupling_ms"] > 30
    True
    """
    reached = np.isfinite(simulation.activation_ms)
    volumes = np.bincount(mesh.tets.ravel(), np.repeat(element_volumes(mesh.nodes, mesh.tets), 4), len(reached))
    segments = np.zeros(len(reached), np.uint8)
    segments[mesh.tets] = mesh.aha[:, None]
    times, volumes, segments = simulation.activation_ms[reached].astype(float), volumes[reached], segments[reached]
    left, epi = mesh.ventricle[reached] == 0, mesh.surface[reached] == Surface.EPI

    def mean(part: np.ndarray, values: np.ndarray = times) -> float:
        return np.average(values[part], weights=volumes[part]) if part.any() else np.nan

    waves = simulation.waves
    qrs = simulation.ecg.between(waves.onset_ms, waves.qrs_end_ms).independent_mv
    values = (
        *(np.ptp(times[part]) if part.any() else np.nan for part in (left, ~left)),
        np.ptp(np.quantile(times, [0.05, 0.95], weights=volumes, method="inverted_cdf")),
        np.sqrt(mean(left, (times - mean(left)) ** 2)),
        mean(left & epi) - mean(~left & epi),
        mean(left & np.isin(segments, _LATERAL)) - mean(left & np.isin(segments, _SEPTAL)),
        np.linalg.norm(_KORS @ qrs.sum(axis=1)),
    )
    return {name: round(float(value), 1) for name, value in zip(INDICES, values, strict=True)}
