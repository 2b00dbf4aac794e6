"""Where on the heart shape goes with a group or a number: the same linear model at each point, and for each measure."""

import tempfile
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from cardioform.anatomy.aha import SEGMENT_NAMES
from cardioform.anatomy.pointwise import EDGES, Map, MeanHeart
from cardioform.anatomy.shell import RINGS, SPOKES, Shells
from cardioform.outcomes.stats.linear import Design, Effects, fit
from cardioform.outcomes.stats.permutation import Tested, permute
from cardioform.outcomes.stats.tfce import Graph

LEVEL = 0.05
"""Of the family-wise error."""
_POINTS = RINGS * SPOKES
_SCANS_AT_ONCE = 256
Progress = Callable[[str, int, int, str], None]


@dataclass(frozen=True, eq=False)
class Contrast:
    """One question: a class against the reference, or one unit more of a number."""

    name: str
    design: Design
    ends: dict[str, float]
    """The two values of the target at which mean shapes are made, each under its label."""


@dataclass(frozen=True, eq=False)
class TestedMap:
    contrast: str
    which: Map
    points: Tested
    regions: Effects
    """Of the mean by area over the whole map, and then over each AHA segment."""

    @property
    def significant(self) -> np.ndarray:
        return self.points.corrected <= LEVEL


@dataclass(frozen=True, eq=False)
class Association:
    """What `associate` gives. Effects on the surfaces are in mm, and intervals are 95% ones.

    Attributes:
        maps: association.csv, with a row for each map.
        segments: association_segments.csv, with a row for each AHA segment of each map of the LV.
        measures: association_measures.csv, with a row for each measure and each component of the code.
        subjects: subjects.csv: who was left out and why, and each subject's warning.
        cohort_table: cohort_table.csv, which describes the people analysed.
        shapes: For each contrast, the two adjusted mean hearts, by label.
        mean, tested: The mean heart and its maps, which `points` gives as tables.
        notes, warnings: What was done and who was left out, and what may mislead.
        settings: association.json.
    """

    maps: pd.DataFrame
    segments: pd.DataFrame
    measures: pd.DataFrame
    subjects: pd.DataFrame
    cohort_table: pd.DataFrame
    shapes: dict[str, dict[str, Shells]]
    mean: MeanHeart
    tested: Sequence[TestedMap]
    notes: Sequence[str]
    warnings: Sequence[str]
    settings: dict[str, Any]

    def points(self, row: int) -> pd.DataFrame:
        """The map in this `row` of `maps`. Each column reshapes to a surface's 32 rings of 64 points."""
        tested = self.tested[row]
        points, (low, high) = tested.points, tested.points.interval
        return pd.DataFrame(
            {"effect_mm": points.effect, "low_mm": low, "high_mm": high, "t": points.t, "p": points.p}
            | {"p_corrected": points.corrected, "significant": tested.significant}
            | {"segment": self.mean.segments(tested.which), "area_mm2": self.mean.areas(tested.which)}
        )

    def summary(self) -> str:
        """The main results, as text."""
        columns = ["measure", "phase", "surface", "significant_pct", "p_corrected", "mean_mm", "peak_mm", "peak_at"]
        parts = []
        for contrast, rows in self.maps.groupby("contrast", sort=False):
            shown = rows[columns].round({"significant_pct": 1}).fillna({"peak_at": ""})
            parts.append(f"{contrast}\n{shown.to_string(index=False, float_format='{:.3g}'.format, na_rep='')}")
        return "\n\n".join([*parts, "\n".join(self.notes)])


def map_effects(
    contrasts: Sequence[Contrast],
    shells_of: Callable[[int], Shells],
    rough_base: np.ndarray,
    permutations: int,
    seed: int,
    tfce: bool,
    progress: Progress,
) -> tuple[MeanHeart, list[TestedMap], dict[str, dict[str, Shells]]]:
    """Test every map for every contrast, as one family, and make each contrast's mean shapes.

    `shells_of` gives each scan of the designs, by its number. The maps wait in a temporary file that has no name, so
    that memory holds one map of the cohort at a time.
    """
    count = len(rough_base)
    mean, shapes = _mean_shapes(contrasts, shells_of, count)
    regions: list[Effects] = []
    with tempfile.TemporaryFile() as file:
        for start in range(0, count, _SCANS_AT_ONCE):
            scans = range(start, min(start + _SCANS_AT_ONCE, count))
            batch = np.stack([mean.values(shells_of(scan), rough_base[scan]) for scan in scans], axis=1)
            for number, rows in enumerate(batch):
                file.seek((number * count + start) * rows[0].nbytes)
                file.write(rows.data)
            progress("Measuring each point", scans.stop, count, "")

        def family() -> Iterator[tuple[Design, np.ndarray, Graph | None]]:
            values = np.empty((count, _POINTS), np.float32)
            file.seek(0)
            for number, which in enumerate(mean.maps, 1):
                file.readinto(values.data)
                means = _region_means(values, mean.areas(which), mean.segments(which))
                graph = Graph.of(EDGES, mean.areas(which)) if tfce else None
                for contrast in contrasts:
                    regions.append(fit(contrast.design, means)[0])
                    yield contrast.design, values, graph
                progress("Permuting maps", number, len(mean.maps), "")

        points = permute(family(), permutations, seed)
    names = [(contrast.name, which) for which in mean.maps for contrast in contrasts]
    tested = [TestedMap(*name, own, means) for name, own, means in zip(names, points, regions, strict=True)]
    return mean, [each for contrast in contrasts for each in tested if each.contrast == contrast.name], shapes


def _mean_shapes(
    contrasts: Sequence[Contrast], shells_of: Callable[[int], Shells], count: int
) -> tuple[MeanHeart, dict[str, dict[str, Shells]]]:
    """The model's heart at a value of the target, with the covariates at their means, is a weighted sum of hearts."""
    weights = [np.full(count, 1 / count)]
    for contrast in contrasts:
        design = contrast.design
        average, slope = design.mean_weights(), design.effect_weights()
        weights += [average + (end - average @ np.nan_to_num(design.target)) * slope for end in contrast.ends.values()]
    first, matrix = shells_of(0), np.array(weights)
    sums = np.zeros((len(matrix), first.vertices.size))
    for start in range(0, count, _SCANS_AT_ONCE):
        scans = range(start, min(start + _SCANS_AT_ONCE, count))
        sums += matrix[:, scans] @ np.stack([shells_of(scan).vertices.ravel() for scan in scans])
    made = (replace(first, vertices=each.reshape(first.vertices.shape)) for each in sums)
    mean = MeanHeart(next(made))
    return mean, {contrast.name: {label: next(made) for label in contrast.ends} for contrast in contrasts}


def _region_means(values: np.ndarray, areas: np.ndarray, segments: np.ndarray) -> np.ndarray:
    """(scan, region): over the whole map, and then each segment. A region with any unknown point is unknown."""
    weights = areas * np.array([segments >= 0, *(segments == segment for segment in SEGMENT_NAMES)])
    gaps = np.isnan(values)
    sums = (np.where(gaps, 0, values) if gaps.any() else values) @ weights.T.astype(np.float32)
    sums[gaps[:, gaps.any(axis=0)] @ (weights.T[gaps.any(axis=0)] > 0)] = np.nan
    return sums / np.where(weights.any(axis=1), weights.sum(axis=1), np.nan)


def map_table(mean: MeanHeart, tested: Sequence[TestedMap]) -> pd.DataFrame:
    """A map's peak is its largest significant effect, or if there is none, its largest t."""
    rows = []
    for each in tested:
        points, areas, known = each.points, mean.areas(each.which), ~np.isnan(each.points.t)
        row: dict[str, object] = dict(each.which._asdict())
        if known.any():
            shares = {"significant": True, "higher": points.effect > 0, "lower": points.effect < 0}
            row |= {
                f"{name}_pct": 100 * areas[each.significant & who].sum() / areas[known].sum()
                for name, who in shares.items()
            }
            peak = int(np.nanargmax(np.abs(each.significant * points.effect if each.significant.any() else points.t)))
            row |= {"p_corrected": np.nanmin(points.corrected)} | _estimate("mean", each.regions, 0)
            row |= _estimate("peak", points, peak) | {"peak_t": points.t[peak]}
            row["peak_at"] = SEGMENT_NAMES.get(mean.segments(each.which)[peak])
        rows.append(row | {"people": int(points.people.max()), "contrast": each.contrast})
    columns = [*Map._fields, "significant_pct", "higher_pct", "lower_pct", "p_corrected"]
    columns += [f"{name}{end}_mm" for name in ("mean", "peak") for end in ("", "_low", "_high")]
    return pd.DataFrame(rows, columns=[*columns, "peak_t", "peak_at", "people", "contrast"])


def _estimate(name: str, effects: Effects, column: int) -> dict[str, float]:
    values = zip(("", "_low", "_high"), (effects.effect, *effects.interval), strict=True)
    return {f"{name}{end}_mm": each[column] for end, each in values}


def segment_table(mean: MeanHeart, tested: Sequence[TestedMap]) -> pd.DataFrame:
    rows = []
    for each in tested:
        areas, segments, (low, high) = mean.areas(each.which), mean.segments(each.which), each.regions.interval
        for number, name in SEGMENT_NAMES.items() if segments.any() else ():
            known = areas[(segments == number) & ~np.isnan(each.points.t)].sum()
            share = 100 * areas[(segments == number) & each.significant].sum() / known if known else np.nan
            estimate = each.regions.effect[number], low[number], high[number]
            rows.append([*each.which, number, name, *estimate, share, each.contrast])
    columns = ["segment", "name", "effect_mm", "low_mm", "high_mm", "significant_pct", "contrast"]
    return pd.DataFrame(rows, columns=[*Map._fields, *columns])


def measure_table(contrasts: Sequence[Contrast], values: pd.DataFrame, permutations: int, seed: int) -> pd.DataFrame:
    """The same test of each column, as a family of its own. An effect is in its column's unit."""
    family = [(contrast.design, values.to_numpy(float), None) for contrast in contrasts]
    tables = []
    for contrast, tested in zip(contrasts, permute(family, permutations, seed), strict=True):
        low, high = tested.interval
        columns = {"measure": list(values), "effect": tested.effect, "low": low, "high": high, "t": tested.t}
        columns |= {"p": tested.p, "p_corrected": tested.corrected, "people": tested.people.astype(int)}
        tables.append(pd.DataFrame(columns).assign(contrast=contrast.name))
    return pd.concat(tables, ignore_index=True)
