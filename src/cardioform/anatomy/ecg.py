"""The ECG: one QRS complex in the standard leads."""

from dataclasses import dataclass

import numpy as np

from cardioform.errors import CardioformError

ELECTRODES = ("LA", "RA", "LL", "RL", "V1", "V2", "V3", "V4", "V5", "V6")
LEADS = ("I", "II", "III", "aVR", "aVL", "aVF", "V1", "V2", "V3", "V4", "V5", "V6")
INDEPENDENT = ("I", "II", "V1", "V2", "V3", "V4", "V5", "V6")
_DERIVED = np.array([[-1, 1], [-0.5, -0.5], [1, -0.5], [-0.5, 1]])  # III, aVR, aVL and aVF from I and II


@dataclass(frozen=True, eq=False)
class ECG:
    """`independent_mv` (8, samples) holds I, II and V1 to V6 in millivolts, with a sample each millisecond from 0."""

    independent_mv: np.ndarray

    def __post_init__(self) -> None:
        shape = self.independent_mv.shape
        if len(shape) != 2 or shape[0] != len(INDEPENDENT) or shape[1] < 2:
            raise CardioformError(f"Expected an ECG of shape ({len(INDEPENDENT)}, samples), got {shape}.")
        if not np.isfinite(self.independent_mv).all():
            raise CardioformError("Expected an ECG with a number for every lead and time, got gaps.")

    @staticmethod
    def from_potentials(potentials_mv: np.ndarray) -> "ECG":
        """The leads of the potentials at the `ELECTRODES`. Chest leads refer to the mean of LA, RA and LL."""
        la, ra, ll, _, *chest = potentials_mv
        return ECG(np.vstack([la - ra, ll - ra, chest - (la + ra + ll) / 3]))

    @property
    def time_ms(self) -> np.ndarray:
        return np.arange(self.independent_mv.shape[1])

    @property
    def leads_mv(self) -> np.ndarray:
        """All twelve `LEADS`."""
        limbs, chest = self.independent_mv[:2], self.independent_mv[2:]
        return np.vstack([limbs, _DERIVED @ limbs, chest])

    def padded_mv(self, samples: int) -> np.ndarray:
        """All twelve leads, with zeros after their end."""
        return np.pad(self.leads_mv, [(0, 0), (0, samples - len(self.time_ms))])

    def lead(self, name: str) -> np.ndarray:
        return self.leads_mv[LEADS.index(name)]

    @property
    def axis_deg(self) -> float:
        """The frontal axis, from the net areas of I and aVF: 0 points to the left and +90 to the feet."""
        return float(np.degrees(np.arctan2(2 / np.sqrt(3) * self.lead("aVF").sum(), self.lead("I").sum())))

    @property
    def r_share(self) -> np.ndarray:
        """The R wave over the peak-to-peak amplitude, in V1 to V6."""
        chest = self.independent_mv[2:]
        r, s = chest.max(axis=1).clip(0), (-chest.min(axis=1)).clip(0)
        return r / np.maximum(r + s, 1e-12)
