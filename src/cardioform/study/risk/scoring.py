"""From held-out scores to an evaluation."""

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
import pandas as pd

from cardioform.outcomes.evaluation import Evaluation
from cardioform.outcomes.stats.agreement import confusion
from cardioform.outcomes.stats.comparison import class_table, difference_table, score_table
from cardioform.outcomes.stats.curves import by_method, curve_table
from cardioform.outcomes.stats.folds import most_folds
from cardioform.outcomes.stats.labels import Labels
from cardioform.outcomes.stats.ratios import RATIOS, ratios
from cardioform.study.risk.labels import Labelled

RATIO_TABLES = {"binary": "odds", "survival": "hazards", "number": "slopes"}
"""What the table of ratios is called, for each kind of outcome that has one."""
_UNITS = {"ml_m2": "mL/m²", "g_m2": "g/m²", "ml": "mL", "mm": "mm", "g": "g", "pct": "percentage point"}
_UNITS |= {"cm": "cm", "kg": "kg", "years": "year"}


def scored(
    labelled: Labelled, scores: Mapping[str, np.ndarray], protocol: str, seen: Collection[str] | None
) -> Evaluation:
    """`scores` are those of `cross_validate`, of the subjects kept. The hashes `seen` trained the shape model."""
    roster, labels, ledger = labelled.with_accounts(), labelled.labels(fewest=1), labelled.ledger()
    notes = [f"Scored: {described(labelled)}."]
    if roster.cohort and roster.cohort.settings.get("synthetic"):
        notes.append("The hearts are synthetic.")
    if shared := len(labels) - sum(labels.people):
        notes.append(f"Copies of a scan, or further scans of a person: {shared}. They are never parted.")
    unseen = None
    if seen is not None:
        ledger["seen"] = roster.seen_by(seen)
        new = ~ledger["seen"][roster.kept].to_numpy()
        notes.append(f"The shape model had seen {len(labels) - new.sum()} of the {len(labels)} subjects scored.")
        if not new.all():
            roster = roster.with_warning(
                f"The shape model was trained on {len(labels) - new.sum()} of the {len(labels)} hearts scored, without "
                "their outcomes. Methods that use it may do worse on new hearts."
            )
            if most_folds(labels[new]) >= 2:
                unseen = score_table({name: values[:, new] for name, values in scores.items()}, labels[new])
    for name, values in scores.items():
        ledger = ledger.join(_held_out(name, values.mean(axis=0), labels).set_axis(ledger.index[roster.kept]))
    tables: dict[str, Any] = {}
    if labels.kind == "classes":
        tables["confusion"] = by_method({name: confusion(values, labels) for name, values in scores.items()})
        tables["classes"] = class_table(scores, labels)
    elif labels.kind != "number":
        tables["curves"] = curve_table(scores, labels)
    return Evaluation(
        labelled.title,
        protocol,
        score_table(scores, labels),
        ledger.reset_index(drop=True),
        [*notes, *roster.notes],
        list(roster.warnings),
        {"most_scans": labelled.most_scans},
        differences=difference_table(scores, labels),
        unseen=unseen,
        **tables,
    )


def described(labelled: Labelled) -> str:
    """How many subjects are kept, and their outcomes."""
    known = labelled.known.iloc[:, 0][labelled.kept]
    if labelled.kind == "number":
        return f"{len(known)} subjects, with a mean of {known.mean():.3g} and an SD of {known.std():.3g}"
    if labelled.kind == "classes":
        return f"{len(known)} subjects: {labelled.counted(labelled.kept)}"
    return f"{len(known)} subjects, {known.sum():.0f} with the outcome"


def _held_out(method: str, scores: np.ndarray, labels: Labels) -> pd.DataFrame:
    """For several classes, the score is the probability that was given to the true one."""
    if labels.kind == "classes":
        likeliest, own = np.array(labels.classes)[scores.argmax(axis=1)], scores[np.arange(len(labels)), labels.values]
        return pd.DataFrame({f"predicted_{method}": likeliest, f"score_{method}": own})
    return pd.DataFrame({f"{'predicted' if labels.kind == 'number' else 'score'}_{method}": scores})


def ratio_table(design: pd.DataFrame, labelled: Labelled) -> pd.DataFrame:
    """`ratios` of the subjects kept, with what each is `per`. A category has none for an SD."""
    table = ratios(design, labelled.labels())
    table.insert(1, "per", [_unit(design[name], labelled.terms.get(name, "1")) for name in table["feature"]])
    of_sd = table.filter(regex=f"^{RATIOS[labelled.kind]}_per_sd").columns
    table.loc[np.array([" against " in unit for unit in table["per"]], bool), of_sd] = np.nan
    return table


def _unit(values: pd.Series, term: str) -> str:
    if term != "1":
        return term
    if values.isin([0, 1]).all():
        return "1 against 0"
    name = str(values.name).removesuffix("_departure")
    return next((f"1 {unit}" for end, unit in _UNITS.items() if name.endswith(f"_{end}") and "_g_ml" not in name), "1")
