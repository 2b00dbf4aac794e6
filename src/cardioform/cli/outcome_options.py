"""The options that name an outcome, and those of an evaluation."""

from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Option

from cardioform.cli.app import Bundle
from cardioform.cli.options import Model, Seed, option
from cardioform.study.risk.options import EvaluationOptions, Outcome

Show = Annotated[
    str | None, Option(metavar="SUBJECTS", help="Whose regions the report draws.", show_default="the highest scores")
]
Prevalence = Annotated[
    float | None,
    Option(help="How common the outcome is in the population, such as 0.03.", show_default="as in training"),
]
Features = Annotated[
    str | None, Option(metavar="COLUMNS", help="In place of a preset: regress on these, such as lv_gcs_pct,strain_*.")
]
Covariates = option(
    str | None, "Outcome", "Adjust for these, such as age,sex. sex=F names the reference level.", metavar="COLUMNS"
)


def _outcome(metavar: str, text: str) -> Any:
    return option(str | None, "Outcome", text, metavar=metavar)


def _file(text: str) -> Any:
    return option(Path | None, "Outcome", text, exists=True, dir_okay=False)


OPTIONS = {
    "outcomes": _file("A CSV, TSV, Parquet or Excel table with a subject column, or a UK Biobank export."),
    "target": _outcome("COLUMN", "The outcome: yes or no, one of several classes, or a number."),
    "kind": option(Literal["classes", "number"] | None, "Outcome", "What --target is, where it could be either."),
    "positive": _outcome("VALUES", "What counts as the outcome. By default 1, yes or true."),
    "negative": _outcome("VALUES", "What counts as its absence. By default the other answers, unless any is in doubt."),
    "time": _outcome("COLUMN", "For survival: the time to the event or to censoring."),
    "event": _outcome("COLUMN", "For survival: whether the event happened."),
    "time_unit": _outcome("UNIT", "days, weeks, months or years, where the name of --time does not say."),
    "person": _outcome("COLUMN", "What is equal for one person's scans."),
    "visit": _outcome("COLUMN", "For follow-up scans: each row's date or visit, where the column's name does not say."),
    "key": _file("The file that links DICOM pseudonyms to PatientID, to join outcomes by."),
    "study_end": _outcome("YYYY-MM-DD", "For UK Biobank: the end of follow-up."),
    "controls": option(Literal["all", "paper"], "Outcome", "For UK Biobank: everyone at risk, or only the healthy."),
    "methods": option(
        str | None,
        "Comparison",
        "Any of lv-ef, rv-ef, ef, wall, pca, code (together quick, the default), measures, wall-by-class, cnn, "
        "pointnet, multi-objective, code-and-wall, ablations and all, parted by commas.",
        metavar="NAMES",
    ),
    "features": option(
        list[str] | None, "Comparison", "Also regress on these columns: a,b or NAME=s*. Repeatable.", metavar="COLUMNS"
    ),
    "covariates": Covariates,
    "folds": option(int, "Comparison", "Folds of cross-validation.", min=2),
    "repeats": option(int | None, "Comparison", "By default 10, or 1 with a network or over 5,000 subjects.", min=1),
    "balance": option(bool, "Comparison", "Keep equally many of each class, as the papers do."),
    "holdout": option(bool, "Comparison", "One 70/5/25 split in place of folds."),
    "leave_out": option(
        str | None, "Comparison", "Test on each site or scanner in turn, in place of folds.", metavar="COLUMN"
    ),
    "preset": option(str, "Comparison", "Of the multi-objective model: default, full or paper."),
    "show": Show,
    "model": Model,
    "seed": Seed,
}


Asked = Annotated[Outcome, Bundle(Outcome, OPTIONS)]
Evaluating = Annotated[EvaluationOptions, Bundle(EvaluationOptions, OPTIONS)]
