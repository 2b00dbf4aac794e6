"""The clinician's 12-lead sheet: three rows of four leads on millimetre paper."""

import html
from dataclasses import dataclass

import numpy as np

from cardioform.anatomy.ecg import ECG, LEADS

MM_PER_MV, MM_PER_MS = 10, 0.2
SCALES = f"{1000 * MM_PER_MS:g} mm/s, {MM_PER_MV} mm/mV"
FINE_RULE, BOLD_RULE = "#fbe3e3", "#f0a9a9"
_MARGIN_MM, _LEAD_IN_MM = 10, 5


@dataclass(frozen=True, eq=False)
class Sheet:
    """In millimetres from the paper's lower left corner."""

    width: int
    height: int
    rows: list[np.ndarray]
    """Each row's trace as (x, y), from its calibration pulse of 1 mV."""
    labels: dict[str, tuple[float, float]]


def lay_out(ecg: ECG) -> Sheet:
    leads = MM_PER_MV * ecg.leads_mv.reshape(4, 3, -1)
    column = max(_whole(MM_PER_MS * ecg.time_ms[-1] + 2 * _LEAD_IN_MM), 40)
    x = _MARGIN_MM + column * np.arange(4)[:, None] + _LEAD_IN_MM + MM_PER_MS * ecg.time_ms
    width, top, rows = _MARGIN_MM + 4 * column, 0, []
    labels: dict[str, tuple[float, float]] = {}
    for row in (2, 1, 0):
        baseline = top + max(_whole(2 - leads[:, row].min()), 10)
        top = baseline + max(_whole(leads[:, row].max() + 2), 15)
        pulse = [[1, 3, 3, 8, 8], [0, 0, MM_PER_MV, MM_PER_MV, 0]]
        rows.append(
            np.hstack([pulse, [x.ravel(), leads[:, row].ravel()], [[width], [0]]]) + np.array([[0], [baseline]])
        )
        labels |= {name: (_MARGIN_MM + column * i + 1.0, baseline + 7.0) for i, name in enumerate(LEADS[row::3])}
    return Sheet(width, top, rows, labels)


def sheet_svg(ecg: ECG, heading: str) -> str:
    """The sheet as a picture that prints to scale."""
    sheet = lay_out(ecg)
    width, height = sheet.width, sheet.height
    parts = [f'<rect y="-7" width="{width}" height="{height + 13}" fill="white"/>']
    for step, colour, weight in ((1, FINE_RULE, 0.1), (5, BOLD_RULE, 0.15)):
        rules = [f"M{x} 0V{height}" for x in range(0, width + 1, step)]
        rules += [f"M0 {y}H{width}" for y in range(0, height + 1, step)]
        parts.append(f'<path d="{"".join(rules)}" stroke="{colour}" stroke-width="{weight}"/>')
    for row in sheet.rows:
        points = " ".join(f"{x:.1f},{height - y:.2f}" for x, y in row.T)
        parts.append(f'<polyline points="{points}" fill="none" stroke="black" stroke-width="0.3"/>')
    texts = {name: (x, height - y) for name, (x, y) in sheet.labels.items()}
    texts |= {heading: (1, -2), f"Simulated QRS complex, for research only. {SCALES}.": (1, height + 4)}
    parts += [f'<text x="{x}" y="{y}">{html.escape(text)}</text>' for text, (x, y) in texts.items()]
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}mm" height="{height + 13}mm" '
        f'viewBox="0 -7 {width} {height + 13}" font-family="sans-serif" font-size="3">{"".join(parts)}</svg>\n'
    )


def _whole(length_mm: float) -> int:
    """The length, rounded up to whole large squares."""
    return 5 * int(np.ceil(length_mm / 5))
