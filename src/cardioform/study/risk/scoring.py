"""From held-out scores to an evaluation."""

from collections.abc import Collection, Mapping

import numpy as np

from cardioform.outcomes.evaluation import Evaluation
from cardioform.outcomes.stats.comparison import difference_table, score_table
from cardioform.outcomes.stats.curves import curve_table
from cardioform.study.risk.labels import Labelled


def scored(
    labelled: Labelled, scores: Mapping[str, np.ndarray], protocol: str, seen: Collection[str] | None
) -> Evaluation:
    """`scores` are (repeat, subject) of the subjects kept. `seen` holds the hashes that trained the shape model."""
    roster, labels, ledger = labelled.with_accounts(), labelled.labels(fewest=1), labelled.ledger()
    notes = [f"Scored: {len(labels)} subjects, {labels.event.sum()} with the outcome."]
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
            if min(labels[new].people) >= 2:
                unseen = score_table({name: values[:, new] for name, values in scores.items()}, labels[new])
    for name, values in scores.items():
        ledger.loc[roster.kept, f"score_{name}"] = values.mean(axis=0)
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
        curves=curve_table(scores, labels),
    )
