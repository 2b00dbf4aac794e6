"""The human endocardial cell of O'Hara, Virág, Varró and Rudy (PLoS Comput Biol 7(5), e1002061, 2011).

Names follow the paper's. Voltages are in mV, times in ms, concentrations in mM and currents in A/F. Gates advance by
the method of Rush and Larsen, and the rest by Euler's, in steps that shrink as the voltage moves.
"""

from dataclasses import dataclass
from functools import lru_cache
from math import exp, log, pi, sqrt

import numba
import numpy as np

from cardioform.errors import CardioformError, check_range

_NA_O, _CA_O, _K_O = 140.0, 1.8, 5.4
_FARADAY, _RT_F = 96485.0, 8314.0 * 310 / 96485
_CELL_UL = 1000 * pi * 0.0011**2 * 0.01
_MYO, _NSR, _JSR, _SS = (share * _CELL_UL for share in (0.68, 0.0552, 0.0048, 0.02))
_PER_CURRENT = 4 * pi * 0.0011 * (0.0011 + 0.01) / _FARADAY
_STIMULUS, _STIMULUS_MS = -80.0, 0.5
_STEP_MV, _STEPS_MS = 0.2, (0.005, 0.5)
_GATES = 29
_PACED = np.array([-87.742, 6.983, 6.983, 143.4, 143.4, 7.969e-5, 7.88e-5, 1.4615, 1.4158, 0.01024, 0, 0])
"""V, Na and K in the cytosol and the subspace, Ca in those and in the network and junctional SR, trapped CaMK, and the
two release fluxes."""
BEATS = 100
"""The cell is paced for this long, from its steady state at 60 a minute."""
_ALTERNANS_MS, _AFTERDEPOLARISATION_MV = 10, 1
_compiled = numba.njit(cache=True, error_model="numpy")


@dataclass(frozen=True)
class Drug:
    """The shares, from 0 to 1, that are blocked of three currents.

    `ikr` is the rapid potassium current, `ical` the L-type calcium current, and `ina` the fast sodium current.
    """

    ikr: float = 0.0
    ical: float = 0.0
    ina: float = 0.0

    def __post_init__(self) -> None:
        for name, share in vars(self).items():
            check_range(f"the share of {name} that is blocked", share, 0, 1)


@dataclass(frozen=True, eq=False)
class ActionPotential:
    voltage_mv: np.ndarray
    """Each millisecond from the stimulus to the next one."""
    sodium_peak: float

    @property
    def apd90_ms(self) -> float:
        """From the stimulus until the voltage has come nine tenths of the way back."""
        top = int(self.voltage_mv.argmax())
        level = 0.9 * self.voltage_mv[0] + 0.1 * self.voltage_mv[top]
        if not (below := np.flatnonzero(self.voltage_mv[top:] < level)).size:
            return np.nan
        after = top + below[0]
        return float(np.interp(level, self.voltage_mv[[after, after - 1]], [after, after - 1]))


@lru_cache(maxsize=256)
def action_potential(heart_rate_bpm: float, drug: Drug) -> ActionPotential:
    """The last of `BEATS` beats. A cell that does not follow each stimulus with one plain beat is refused."""
    before, last = pace(heart_rate_bpm, drug, BEATS)[0]
    fault = None
    if min(before.voltage_mv.max(), last.voltage_mv.max()) < 0:
        fault = "is not excited by every stimulus"
    elif not abs(before.apd90_ms - last.apd90_ms) < _ALTERNANS_MS or last.voltage_mv[0] > -75:
        fault = "does not recover alike from every beat"
    elif (last.voltage_mv[100:] - np.minimum.accumulate(last.voltage_mv[100:])).max() > _AFTERDEPOLARISATION_MV:
        fault = "has early afterdepolarisations"
    if fault:
        raise CardioformError(
            f"At {heart_rate_bpm:g} a minute, with {drug.ikr:.0%} of IKr, {drug.ical:.0%} of ICaL and {drug.ina:.0%} "
            f"of INa blocked, the cell {fault}, which one regular beat cannot show. Block less, or change the rate."
        )
    return last


def pace(heart_rate_bpm: float, drug: Drug, beats: int) -> tuple[list[ActionPotential], np.ndarray]:
    """The last two of these beats, and the state after them."""
    state, gates, found = _PACED.copy(), np.zeros(_GATES), []
    _advance_gates(gates, state[0], state[6], 1e9)
    for _ in range(beats):
        found.append(
            _beat(state, gates, round(60_000 / heart_rate_bpm), 1.0 - drug.ikr, 1.0 - drug.ical, 1.0 - drug.ina)
        )
    return [ActionPotential(*beat) for beat in found[-2:]], state


@_compiled
def _beat(
    state: np.ndarray, gates: np.ndarray, cycle_ms: int, ikr: float, ical: float, ina: float
) -> tuple[np.ndarray, float]:
    voltage, peak, rates = np.empty(cycle_ms), 0.0, np.empty(10)
    for ms in range(cycle_ms):
        voltage[ms], time = state[0], 0.0
        while time < 1 - 1e-9:
            stimulus = _STIMULUS if ms + time < _STIMULUS_MS - 1e-9 else 0.0
            sodium, calcium = _rates(rates, state, gates, stimulus, ikr, ical, ina)
            step = _STEPS_MS[0] if ms < 3 else min(max(_STEP_MV / abs(rates[0]), _STEPS_MS[0]), _STEPS_MS[1], 1 - time)
            _advance_gates(gates, state[0], state[6], step)
            for index, rise_ms in ((10, 4.75), (11, 1.25 * 4.75)):
                release = -0.5 * rise_ms * calcium / (1 + (1.5 / state[8]) ** 8)
                state[index] = _relax(state[index], release, max(rise_ms / (1 + 0.0123 / state[8]), 0.001), step)
            for index in range(10):
                state[index] += step * rates[index]
            time, peak = time + step, max(peak, -sodium)
    return voltage, peak


@_compiled
def _relax(value: float, steady: float, tau: float, step: float) -> float:
    return steady + (value - steady) * exp(-step / tau)


@_compiled
def _sigmoid(v: float, half: float, slope: float) -> float:
    return 1 / (1 + exp((half - v) / slope))


@_compiled
def _bell(v: float, a: float, half_a: float, slope_a: float, b: float, half_b: float, slope_b: float) -> float:
    return 1 / (a * exp((v - half_a) / slope_a) + b * exp((v - half_b) / slope_b))


@_compiled
def _advance_gates(gates: np.ndarray, v: float, ca_ss: float, step: float) -> None:
    t_m = _bell(v, 6.765, -11.64, 34.77, 8.552, -77.42, -5.955)
    h, t_hs = _sigmoid(v, -82.9, -6.086), _bell(v, 0.009794, -17.95, -28.05, 0.3343, -5.73, 56.66)
    t_j = 2.038 + _bell(v, 0.02136, -100.6, -8.281, 0.3052, -0.9941, 38.45)
    t_a = 1.0515 / (_sigmoid(v, 18.4099, 29.3814) / 1.2089 + 3.5 * _sigmoid(v, -100.0, -29.3814))
    i = _sigmoid(v, -43.94, -5.711)
    t_if = 4.562 + _bell(v, 0.3933, -100.0, -100.0, 0.08004, -50.0, 16.59)
    t_is = 23.62 + _bell(v, 0.001416, -96.52, -59.05, 1.78e-8, -114.1, 8.079)
    slowing = (1.354 + 1e-4 * _bell(v, 1.0, 167.4, 15.89, 1.0, 12.23, -0.2154)) * (1 - 0.5 * _sigmoid(v, -70.0, -20.0))
    f, t_ff = _sigmoid(v, -19.58, -3.696), 7 + _bell(v, 0.0045, -20.0, -10.0, 0.0045, -20.0, 10.0)
    t_fcaf = 7 + _bell(v, 0.04, 4.0, -7.0, 0.04, 4.0, 7.0)
    xr, xs = _sigmoid(v, -8.337, 6.789), _sigmoid(v, -11.6, 8.932)
    jca = max(gates[20], 1e-9)
    steady_and_tau = (
        (_sigmoid(v, -39.57, 9.871), t_m),  # INa: m, hf, hs, j, hsp, jp
        (h, _bell(v, 1.432e-5, -1.196, -6.285, 6.149, -0.5096, 20.27)),
        (h, t_hs),
        (h, t_j),
        (_sigmoid(v, -89.1, -6.086), 3 * t_hs),
        (h, 1.46 * t_j),
        (_sigmoid(v, -42.85, 5.264), t_m),  # INaL: m, h, hp
        (_sigmoid(v, -87.61, -7.488), 200.0),
        (_sigmoid(v, -93.81, -7.488), 600.0),
        (_sigmoid(v, 14.34, 14.82), t_a),  # Ito: a, if, is, ap, ifp, isp
        (i, t_if),
        (i, t_is),
        (_sigmoid(v, 24.34, 14.82), t_a),
        (i, slowing * t_if),
        (i, slowing * t_is),
        (_sigmoid(v, -3.94, 4.23), 0.6 + _bell(v, 1.0, -6.0, -20.0, 1.0, -14.0, 1 / 0.09)),  # ICaL: d, ff, fs
        (f, t_ff),
        (f, 1000 + _bell(v, 3.5e-5, -5.0, -4.0, 3.5e-5, -5.0, 6.0)),
        (f, t_fcaf),  # fcaf, fcas, jca, ffp, fcafp, nca
        (f, 100 + _bell(v, 0.00012, 0.0, -3.0, 0.00012, 0.0, 7.0)),
        (f, 75.0),
        (f, 2.5 * t_ff),
        (f, 2.5 * t_fcaf),
        (1000 / (1000 + jca * (1 + 0.002 / ca_ss) ** 4), 1 / jca),
        (xr, 12.98 + _bell(v, 0.3652, 31.66, 3.869, 4.123e-5, 47.78, -20.38)),  # IKr: xf, xs
        (xr, 1.865 + _bell(v, 0.06629, 34.7, 7.355, 1.128e-5, 29.74, -25.94)),
        (xs, 817.3 + _bell(v, 2.326e-4, -48.28, 17.8, 0.001292, -210.0, -230.0)),  # IKs: x1, x2
        (xs, _bell(v, 0.01, 50.0, 20.0, 0.0193, -66.54, -31.0)),
        (  # IK1
            _sigmoid(v, -2.5538 * _K_O - 144.59, 1.5692 * _K_O + 3.8115),
            122.2 * _bell(v, 1.0, -127.2, -20.36, 1.0, -236.8, 69.33),
        ),
    )
    for index in range(_GATES):
        gates[index] = _relax(gates[index], steady_and_tau[index][0], steady_and_tau[index][1], step)


@_compiled
def _rates(
    rates: np.ndarray, state: np.ndarray, gates: np.ndarray, stimulus: float, ikr: float, ical: float, ina: float
) -> tuple[float, float]:
    """Fill in the rates of change of the first ten of the state, and return INa and ICaL."""
    v, na, na_ss, k, k_ss, ca, ca_ss, ca_nsr, ca_jsr, trapped, release, release_p = state
    m, hf, hs, j, hsp, jp, m_late, h_late, hp_late, a, i_f, i_s, ap, ifp, isp = gates[:15]
    d, ff, fs, fcaf, fcas, jca, ffp, fcafp, nca, xrf, xrs, xs1, xs2, xk1 = gates[15:]
    bound = 0.05 * (1 - trapped) / (1 + 0.0015 / ca_ss)
    p = 1 / (1 + 0.15 / (bound + trapped))  # the share that CaMK has phosphorylated
    on_na, on_k = v - _RT_F * log(_NA_O / na), v - _RT_F * log(_K_O / k)

    i_na = ina * 75 * on_na * m**3 * ((1 - p) * (0.99 * hf + 0.01 * hs) * j + p * (0.99 * hf + 0.01 * hsp) * jp)
    i_nal = 0.0075 * on_na * m_late * ((1 - p) * h_late + p * hp_late)
    fast = _sigmoid(v, 213.6, -151.2)
    i_to = 0.02 * on_k * ((1 - p) * a * (fast * i_f + (1 - fast) * i_s) + p * ap * (fast * ifp + (1 - fast) * isp))
    fast = 0.3 + 0.6 * _sigmoid(v, 10.0, -10.0)
    plain = (0.6 * ff + 0.4 * fs) * (1 - nca) + jca * (fast * fcaf + (1 - fast) * fcas) * nca
    phosphorylated = (0.6 * ffp + 0.4 * fs) * (1 - nca) + jca * (fast * fcafp + (1 - fast) * fcas) * nca
    l_type = ical * 1e-4 * d * ((1 - p) * plain + 1.1 * p * phosphorylated)
    i_cal = l_type * _ghk(v, 2, ca_ss, 0.341 * _CA_O)
    i_cana = 0.00125 * l_type * _ghk(v, 1, 0.75 * na_ss, 0.75 * _NA_O)
    i_cak = 3.574e-4 * l_type * _ghk(v, 1, 0.75 * k_ss, 0.75 * _K_O)
    fast, rectified = _sigmoid(v, -54.81, -38.21), _sigmoid(v, -55.0, -75.0) * _sigmoid(v, 10.0, -30.0)
    i_kr = ikr * 0.046 * sqrt(_K_O / 5.4) * (fast * xrf + (1 - fast) * xrs) * rectified * on_k
    on_ks = v - _RT_F * log((_K_O + 0.01833 * _NA_O) / (k + 0.01833 * na))
    i_ks = 0.0034 * (1 + 0.6 / (1 + (3.8e-5 / ca) ** 1.4)) * xs1 * xs2 * on_ks
    i_k1 = 0.1908 * sqrt(_K_O) * _sigmoid(v, 2.6 * _K_O - 105.8, -9.493) * xk1 * on_k
    i_naca, i_naca_ss, i_nak = 0.8 * _exchanger(v, na, ca), 0.2 * _exchanger(v, na_ss, ca_ss), _pump(v, na, k)

    sodium = i_na + i_nal + 3.75e-10 * _ghk(v, 1, na, _NA_O) + 3 * i_naca + 3 * i_nak
    potassium = i_to + i_kr + i_ks + i_k1 + 0.003 * _sigmoid(v, 14.48, 18.34) * on_k - 2 * i_nak + stimulus
    calcium = 0.0005 * ca / (0.0005 + ca) + 2.5e-8 * _ghk(v, 2, ca, 0.341 * _CA_O) - 2 * i_naca
    sodium_ss, calcium_ss = i_cana + 3 * i_naca_ss, i_cal - 2 * i_naca_ss
    released, transfer = (1 - p) * release + p * release_p, (ca_nsr - ca_jsr) / 100
    uptake = 0.004375 * ca * ((1 - p) / (ca + 0.00092) + 2.75 * p / (ca + 0.00075)) - 0.0039375 * ca_nsr / 15
    na_flow, k_flow, ca_flow = (na_ss - na) / 2, (k_ss - k) / 2, (ca_ss - ca) / 0.2
    buffered = 1 + _buffer(ca, 0.05, 0.00238) + _buffer(ca, 0.07, 0.0005)
    buffered_ss = 1 + _buffer(ca_ss, 0.047, 0.00087) + _buffer(ca_ss, 1.124, 0.0087)

    rates[0] = -(sodium + sodium_ss + potassium + i_cak + calcium + calcium_ss)
    rates[1], rates[2] = (na_flow * _SS - sodium * _PER_CURRENT) / _MYO, -sodium_ss * _PER_CURRENT / _SS - na_flow
    rates[3], rates[4] = (k_flow * _SS - potassium * _PER_CURRENT) / _MYO, -i_cak * _PER_CURRENT / _SS - k_flow
    rates[5] = (ca_flow * _SS - uptake * _NSR - calcium * _PER_CURRENT / 2) / _MYO / buffered
    rates[6] = ((released * _JSR - calcium_ss * _PER_CURRENT / 2) / _SS - ca_flow) / buffered_ss
    rates[7], rates[8] = uptake - transfer * _JSR / _NSR, (transfer - released) / (1 + _buffer(ca_jsr, 10.0, 0.8))
    rates[9] = 0.05 * bound * (bound + trapped) - 0.00068 * trapped
    return i_na, i_cal


@_compiled
def _buffer(ca: float, capacity: float, half: float) -> float:
    return capacity * half / (half + ca) ** 2


@_compiled
def _ghk(v: float, charge: int, inside: float, outside: float) -> float:
    """The driving force of Goldman, Hodgkin and Katz."""
    x = charge * v / _RT_F if abs(v) > 1e-6 else 1e-7
    return charge * _FARADAY * x * (inside * exp(x) - outside) / (exp(x) - 1)


@_compiled
def _exchanger(v: float, na: float, ca: float) -> float:
    by_na, by_ca = exp(0.5224 * v / _RT_F), exp(0.167 * v / _RT_F)
    h1, h7 = 1 + na / 88.12 * (1 + by_na), 1 + _NA_O / 88.12 * (1 + 1 / by_na)
    h4, h10 = 1 + na / 15 * (1 + na / 5), 13.5 + _NA_O / 15 * (1 + _NA_O / 5)
    h2, h8 = na * by_na / (88.12 * h1), _NA_O / (88.12 * by_na * h7)
    k1, k2, k3, k4 = 1.5e6 * _CA_O / h10, 5e3, 6e4 / h7 + 5e3 * h8, 6e4 / (h1 * by_ca) + 5e3 * h2
    k5, k6, k7, k8 = 5e3, 1.5e6 * ca / h4, 6e4 * h2 * na**2 / (75 * h4), 6e4 * h8 * _NA_O**2 / (75 * h10)
    x1, x2 = k2 * k4 * (k7 + k6) + k5 * k7 * (k2 + k3), k1 * k7 * (k4 + k5) + k4 * k6 * (k1 + k8)
    x3, x4 = k1 * k3 * (k7 + k6) + k8 * k6 * (k2 + k3), k2 * k8 * (k4 + k5) + k3 * k5 * (k1 + k8)
    charge = 3 * (x4 * k7 - x1 * k8) + 5e3 * (x3 * h2 - x2 * h8) + 2 * (x2 * k2 - x1 * k1)
    return 0.0008 / (1 + (150e-6 / ca) ** 2) * charge / (x1 + x2 + x3 + x4)


@_compiled
def _pump(v: float, na: float, k: float) -> float:
    na_in, na_out = na / (9.073 * exp(-0.155 * v / _RT_F / 3)), _NA_O / (27.78 * exp(1.155 * v / _RT_F / 3))
    k_in, k_out, atp = k / 0.5, _K_O / 0.3582, 9.8 / 1.698e-7
    inner, outer = (1 + na_in) ** 3 + (1 + k_in) ** 2 - 1, (1 + na_out) ** 3 + (1 + k_out) ** 2 - 1
    phosphate = 4.2 / (1 + 1 / 1.698 + na / 224 + k / 292)
    a1, a2, a3, a4 = 949.5 * na_in**3 / inner, 687.2, 1899 * k_out**2 / outer, 639 * atp / (1 + atp)
    b1, b2, b3, b4 = 182.4 * 0.05, 39.4 * na_out**3 / outer, 79300e-7 * phosphate / (1 + atp), 40 * k_in**2 / inner
    x1 = a4 * a1 * a2 + b2 * b4 * b3 + a2 * b4 * b3 + b3 * a1 * a2
    x2 = b2 * b1 * b4 + a1 * a2 * a3 + a3 * b1 * b4 + a2 * a3 * b4
    x3 = a2 * a3 * a4 + b3 * b2 * b1 + b2 * b1 * a4 + a3 * a4 * b1
    x4 = b4 * b3 * b2 + a3 * a4 * a1 + b2 * a4 * a1 + b3 * b2 * a1
    return 30 * (3 * (x1 * a3 - x2 * b3) + 2 * (x4 * b1 - x3 * a1)) / (x1 + x2 + x3 + x4)
