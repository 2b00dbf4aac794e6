"""The sections on outcomes, from the files that `evaluate` and `predict` wrote into a folder."""

from dataclasses import replace
from pathlib import Path

import pandas as pd

from cardioform.formats.folders.evaluation import beside, read_evaluation, read_explanation
from cardioform.formats.tables.write import read_table
from cardioform.outcomes.evaluation import Evaluation, with_interval
from cardioform.outcomes.methods import DESCRIPTIONS
from cardioform.report.explanation import explanation_blocks
from cardioform.report.scores import calibration_figure, hazard_blocks, roc_figure, score_figure, survival_figure
from cardioform.report.section import Block, Section, Table
from cardioform.report.theme import SMALLEST_GROUP

_NOT_CAUSES = "These pictures show what the model responds to. They are not findings about the disease."


def evaluation_sections(path: Path) -> list[Section]:
    evaluation = read_evaluation(path)
    sections = [_scores_section("Outcome", evaluation, "evaluation")]
    if explanation := evaluation.explanation:
        text = (
            f"The method explained is {explanation.method}. Each subject's score and regions come from a model that "
            f"was fitted without it. {_NOT_CAUSES}"
        )
        sections.append(Section("Explanation", [text], explanation_blocks(explanation, "evaluation")))
    return sections


def prediction_sections(path: Path) -> list[Section]:
    table, explanation = read_table(path), read_explanation(path)
    first = table.iloc[0]
    when = (
        f"by {first['horizon_years']:g} years"
        if "horizon_years" in table
        else f"in a population where {100 * first['prevalence']:.3g}% have it"
    )
    text = [
        f"Outcome: {first['outcome']}. The model {first['model']} gives the probability {when}. "
        f"{(table['status'] == 'warning').sum()} of {len(table)} subjects carry a warning.",
        f"It is for research, and never for anyone's care. {_NOT_CAUSES}",
    ]
    shown = table.sort_values("probability", ascending=False)[["subject", "probability", "driver", "message"]]
    shown = shown.fillna({"driver": ""}).set_axis(["Subject", "Probability", "Strongest region", "Warning"], axis=1)
    blocks = [Table("predictions", "Each subject's risk", "From highest to lowest.", shown.round(3))]
    sections = [
        Section("Predictions", text, [*blocks, *(explanation_blocks(explanation, "prediction") if explanation else ())])
    ]
    if (validation := beside(path, "validation.csv")).exists():
        sections.append(_scores_section("Validation", read_evaluation(validation), "validation"))
    return sections


def _scores_section(title: str, evaluation: Evaluation, name: str) -> Section:
    scores = evaluation.scores
    methods = " ".join(f"{m}: {DESCRIPTIONS[m]}." for m in scores["method"] if m in DESCRIPTIONS)
    rule = " A subject is called positive when its risk is above that of the training subjects as a whole."
    caption = f"With 95% intervals.{rule * (evaluation.metric == 'auroc')} {methods}"
    blocks: list[Block] = [Table("scores", "Scores", caption, evaluation.readable(scores))]
    if len(scores) > 1:
        blocks.append(score_figure(evaluation))
    if (curves := evaluation.curves) is not None:
        best = scores["method"][scores[evaluation.metric].idxmax()]
        blocks.append(roc_figure(curves, scores) if evaluation.metric == "auroc" else survival_figure(curves, best))
        if evaluation.hazards is not None:
            blocks += hazard_blocks(
                evaluation.hazards, "code" if "code" in set(scores["method"]) else best, scores["events"][0]
            )
    if evaluation.calibration is not None:
        blocks.append(calibration_figure(evaluation.calibration))
    if (differences := evaluation.differences) is not None:
        blocks.append(_differences(differences, scores["method"][scores[evaluation.metric].idxmax()]))
    blocks = [replace(block, participant=_small(scores)) for block in blocks]
    if (unseen := evaluation.unseen) is not None:
        caption = f"The same predictions, for the {unseen['subjects'][0]} subjects that had no part in the shape model."
        table = evaluation.readable(unseen)
        blocks.insert(
            1, Table("unseen", "Subjects that the shape model had not seen", caption, table, participant=_small(unseen))
        )
    left_out = evaluation.subjects.loc[evaluation.subjects["excluded"] != "", ["subject", "excluded"]]
    if len(left_out):
        blocks.append(Table("excluded", "Who was left out", "", left_out.set_axis(["Subject", "Why"], axis=1)))
    text = [f"Outcome: {evaluation.outcome}. {evaluation.protocol}", " ".join(evaluation.notes)]
    blocks = [replace(block, name=f"{name}_{block.name}") for block in blocks]
    return Section(title, text, blocks, notices=evaluation.warnings)


def _small(scores: pd.DataFrame) -> bool:
    """Whether a class is too small to share its figures."""
    events, subjects = scores["events"][0], scores["subjects"][0]
    return bool(events < SMALLEST_GROUP or 0 < subjects - events < SMALLEST_GROUP)


def _differences(differences: pd.DataFrame, best: str) -> Table:
    behind = differences[differences["against"] == best]
    behind = behind.assign(
        against=behind["method"],
        difference=-behind["difference"],
        difference_low=-behind["difference_high"],
        difference_high=-behind["difference_low"],
    )
    rows = pd.concat([differences[differences["method"] == best], behind])
    table = pd.DataFrame(
        {
            "Against": rows["against"],
            "Difference": with_interval(rows, "difference", 3),
            "p": [f"{p:.3f}" if p >= 0.001 else "under 0.001" for p in rows["p"]],
        }
    )
    caption = (
        "Paired by subject, with 95% intervals. An interval that spans 0 does not tell the methods apart. "
        "The p values allow neither for many comparisons nor for picking the leader afterwards."
    )
    return Table("differences", f"How far {best} leads", caption, table)
