"""Whether the stimulus of our .par starts a wave: the monodomain equation on a slab, with O'Hara and Rudy's cell.

python benchmarks/stimulus.py

This is not openCARP, nor the .par's cell. The slab is a quarter of the wall around a root, with the fast layer on top.
"""

import numba
import numpy as np

from cardioform.electrophysiology.cell import _GATES, _PACED, _advance_gates, _rates
from cardioform.electrophysiology.conduction import Conduction
from cardioform.electrophysiology.regions import STIMULUS_MM
from cardioform.formats.meshes.carp_parameters import STIMULUS_MS, STIMULUS_UA_CM2, conductivities_s_m

EDGE_MM, STEP_MS, SHAPE = 0.4, 0.01, (21, 8, 21)  # along the fibre, the sheet and the normal
MEMBRANE = 1.4  # openCARP's capacitance for each volume, in uF/mm3


@numba.njit
def react(states, gates, stimulus):
    rates = np.empty(10)
    for node in range(len(states)):
        _rates(rates, states[node], gates[node], -stimulus[node], 1.0, 1.0, 1.0)
        _advance_gates(gates[node], states[node, 0], states[node, 6], STEP_MS)
        states[node, 0] += STEP_MS * rates[0]  # the concentrations have no time to matter


def diffusivity(*speeds_cm_s):
    inner, outer = np.reshape(list(conductivities_s_m(speeds_cm_s).values()), (2, 3))
    return inner * outer / (inner + outer) / MEMBRANE


def arrival_ms(radius_mm):
    """When the wave reaches the slab's far end along the fibres, or None."""
    own = Conduction()
    spread = np.tile(diffusivity(own.fibre_cm_s, own.transmural_cm_s, own.normal_cm_s), (*SHAPE, 1))
    spread[:, :2] = diffusivity(own.endocardial_cm_s, own.transmural_cm_s, own.endocardial_cm_s)
    stimulus = STIMULUS_UA_CM2 * (EDGE_MM * np.linalg.norm(np.indices(SHAPE), axis=0) <= radius_mm).ravel()
    resting = np.zeros(_GATES)
    _advance_gates(resting, _PACED[0], _PACED[6], 1e9)
    states, gates = np.tile(_PACED, (len(stimulus), 1)), np.tile(resting, (len(stimulus), 1))
    for time_ms in np.arange(0, 20, STEP_MS):
        voltage = states[:, 0].reshape(SHAPE)
        if voltage[-1, 0, 0] > -10:
            return round(time_ms, 1)
        mirrored = np.pad(voltage, 1, "reflect")
        bends = [
            (np.roll(mirrored, 1, k) + np.roll(mirrored, -1, k) - 2 * mirrored)[1:-1, 1:-1, 1:-1] for k in range(3)
        ]
        states[:, 0] += STEP_MS * (spread * np.stack(bends, axis=-1)).sum(axis=-1).ravel() / EDGE_MM**2
        react(states, gates, stimulus * float(time_ms < STIMULUS_MS))
    return None


for radius in (0, 0.5, 1, STIMULUS_MM):
    print(f"A stimulus of radius {radius} mm: the wave comes 8 mm away at {arrival_ms(radius)} ms")
