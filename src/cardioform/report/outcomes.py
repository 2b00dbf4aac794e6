"""The sections on outcomes, from the files that `evaluate` and `predict` wrote into a folder."""

import re
from dataclasses import replace
from pathlib import Path

import pandas as pd

from cardioform.formats.folders.evaluation import beside, read_evaluation, read_explanation
from cardioform.formats.tables.write import read_table
from cardioform.outcomes.evaluation import Evaluation, with_interval
from cardioform.outcomes.methods import DESCRIPTIONS
from cardioform.report.disclosure import class_sizes, coarse_evaluation, few, least_subjects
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
        blocks = explanation_blocks(explanation, "evaluation", least_subjects(evaluation))
        sections.append(Section("Explanation", [text], blocks, all(block.participant for block in blocks)))
    return sections


def prediction_sections(path: Path) -> list[Section]:
    table, explanation = read_table(path), read_explanation(path)
    first = table.iloc[0]
    when = (
        f"by {first['horizon_years']:g} years"
        if "horizon_years" in table
        else f"in a population where {100 * first['prevalence']:.3g}% have it"
    )
    model = f"The model {first['model']} gives the probability {when}."
    warned = f"{(table['status'] == 'warning').sum()} of {len(table)} subjects carry a warning."
    caution = f"It is for research, and never for anyone's care. {_NOT_CAUSES}"
    shown = table.sort_values("probability", ascending=False)[["subject", "probability", "driver", "message"]]
    shown = shown.fillna({"driver": ""}).set_axis(["Subject", "Probability", "Strongest region", "Warning"], axis=1)
    blocks: list[Block] = [Table("predictions", "Each subject's risk", "From highest to lowest.", shown.round(3))]
    blocks += explanation_blocks(explanation, "prediction", SMALLEST_GROUP) if explanation else []
    shared = Section("Predictions", [f"Outcome: {_without_groups(first['outcome'])}.", caution], blocks)
    sections = [replace(shared, text=[f"Outcome: {first['outcome']}. {model} {warned}", caution], shared=shared)]
    if (validation := beside(path, "validation.csv")).exists():
        sections.append(_scores_section("Validation", read_evaluation(validation), "validation", table))
    return sections


def _scores_section(title: str, evaluation: Evaluation, name: str, predictions: pd.DataFrame | None = None) -> Section:
    blocks = scores_blocks(evaluation)
    left_out = evaluation.subjects.loc[evaluation.subjects["excluded"] != "", ["subject", "excluded"]]
    if len(left_out):
        blocks.append(Table("excluded", "Who was left out", "", left_out.set_axis(["Subject", "Why"], axis=1)))
    text = [f"Outcome: {evaluation.outcome}. {evaluation.protocol}", " ".join(evaluation.notes)]
    shared = _shared_section(title, evaluation, name, predictions)
    return Section(title, text, _named(blocks, name), notices=evaluation.warnings, shared=shared)


def _named(blocks: list[Block], name: str, participant: bool = True) -> list[Block]:
    return [replace(block, name=f"{name}_{block.name}", participant=participant) for block in blocks]


def scores_blocks(evaluation: Evaluation, shape: str = "hv") -> list[Block]:
    scores, best = evaluation.scores, evaluation.best
    methods = " ".join(f"{m}: {DESCRIPTIONS[m]}." for m in scores["method"] if m in DESCRIPTIONS)
    rule = " A subject is called positive when its risk is above that of the training subjects as a whole."
    caption = f"With 95% intervals.{rule * ('recall' in scores)} {methods}"
    blocks: list[Block] = [Table("scores", "Scores", caption, evaluation.readable(scores))]
    if (unseen := evaluation.unseen) is not None:
        caption = f"The same predictions, for the {unseen['subjects'][0]} subjects that had no part in the shape model."
        blocks.append(
            Table("unseen", "Subjects that the shape model had not seen", caption, evaluation.readable(unseen))
        )
    if len(scores) > 1:
        blocks.append(score_figure(evaluation))
    if (curves := evaluation.curves) is not None:
        binary = evaluation.metric == "auroc"
        blocks.append(roc_figure(curves, scores) if binary else survival_figure(curves, best, shape))
    if evaluation.hazards is not None:
        method = "code" if "code" in set(scores["method"]) else best
        blocks += hazard_blocks(evaluation.hazards, method, scores["events"][0])
    if evaluation.calibration is not None:
        blocks.append(calibration_figure(evaluation.calibration))
    if evaluation.differences is not None:
        blocks.append(_differences(evaluation.differences, best))
    return blocks


def _without_groups(outcome: str) -> str:
    """A list of the controls' groups could name one that has a single member."""
    return re.sub(r"(?<= against ).*, .*(?= \()", "other groups", outcome)


def _shared_section(title: str, evaluation: Evaluation, name: str, predictions: pd.DataFrame | None) -> Section:
    """The notes are left out, and the warnings lose their counts, since either may count a handful of people."""
    warnings = [re.sub(r"\d+ of the \d+", "some of the", warning) for warning in evaluation.warnings]
    warnings = [re.sub(r": it is .*% of the others", "", warning) for warning in warnings]
    text = f"Outcome: {_without_groups(evaluation.outcome)}."
    if few(class_sizes(evaluation.scores), least_subjects(evaluation)):
        return Section(title, [f"{text} Too few people are in a class to share its scores."], notices=warnings)
    subjects, events = evaluation.scores.loc[0, ["subjects", "events"]]
    text += f" {evaluation.protocol} Scored: {subjects} subjects, {events} with the outcome."
    if "covariates" in set(evaluation.scores["method"]):
        text += " Every method also reads the covariates."
    blocks = scores_blocks(coarse_evaluation(evaluation, predictions), "linear")
    coarse = f"Curves and groups are merged until each step is of at least {SMALLEST_GROUP} people, or left out."
    return Section(title, [text, coarse], _named(blocks, name, participant=False), notices=warnings)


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
