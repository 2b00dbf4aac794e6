"""The options that name an outcome, and those of an evaluation."""

import inspect
from collections.abc import Callable
from dataclasses import fields
from functools import wraps
from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Option

from cardioform.cli.options import Model, Seed

Show = Annotated[
    str | None, Option(metavar="SUBJECTS", help="Whose regions the report draws.", show_default="the highest scores")
]
Prevalence = Annotated[
    float | None,
    Option(help="How common the outcome is in the population, such as 0.03.", show_default="as in training"),
]


def _option(kind: Any, panel: str, text: str, **more: Any) -> Any:
    return Annotated[kind, Option(help=text, rich_help_panel=panel, **more)]


def _outcome(metavar: str, text: str) -> Any:
    return _option(str | None, "Outcome", text, metavar=metavar)


def _file(text: str) -> Any:
    return _option(Path | None, "Outcome", text, exists=True, dir_okay=False)


_OPTIONS = {
    "outcomes": _file("A CSV, TSV, Parquet or Excel table with a subject column, or a UK Biobank export."),
    "target": _outcome("COLUMN", "A binary outcome."),
    "positive": _outcome("VALUES", "What counts as the outcome. By default 1, yes or true."),
    "negative": _outcome("VALUES", "What counts as its absence. By default all else that is not missing."),
    "time": _outcome("COLUMN", "For survival: the time to the event or to censoring."),
    "event": _outcome("COLUMN", "For survival: whether the event happened."),
    "person": _outcome("COLUMN", "What is equal for one person's scans."),
    "key": _file("The file that links DICOM pseudonyms to PatientID, to join outcomes by."),
    "study_end": _outcome("YYYY-MM-DD", "For UK Biobank: the end of follow-up."),
    "controls": _option(Literal["all", "paper"], "Outcome", "For UK Biobank: everyone at risk, or only the healthy."),
    "methods": _option(
        str | None,
        "Comparison",
        "Any of lv-ef, rv-ef, ef, wall, pca, code (together quick, the default), cnn, pointnet, multi-objective, "
        "ablations and all, parted by commas.",
        metavar="NAMES",
    ),
    "features": _option(
        list[str] | None, "Comparison", "Also regress on these columns: a,b or NAME=s*. Repeatable.", metavar="COLUMNS"
    ),
    "covariates": _option(str | None, "Comparison", "Add these to every method, such as age,sex.", metavar="COLUMNS"),
    "folds": _option(int, "Comparison", "Folds of cross-validation.", min=2),
    "repeats": _option(int | None, "Comparison", "By default 10, or 1 with a network or over 5,000 subjects.", min=1),
    "balance": _option(bool, "Comparison", "Keep equally many with and without the outcome, as the papers do."),
    "holdout": _option(bool, "Comparison", "One 70/5/25 split in place of folds."),
    "preset": _option(str, "Comparison", "Of the multi-objective model: default, full or paper."),
    "show": Show,
    "model": Model,
    "seed": Seed,
}


def expand(kind: type, **own_options: Any) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Give a command an option for each field of a dataclass, and hand it their values as one `options`.

    `own_options` take the place of the usual annotations of some fields.
    """

    def decorate(command: Callable[..., None]) -> Callable[..., None]:
        @wraps(command)
        def expanded(**given: Any) -> None:
            values = {field.name: given.pop(field.name) for field in fields(kind)}
            plain = {name: tuple(v) if isinstance(v, list) else v for name, v in values.items() if v is not None}
            command(options=kind(**plain), **given)

        own = [parameter for name, parameter in inspect.signature(command).parameters.items() if name != "options"]
        added = [
            inspect.Parameter(
                field.name,
                inspect.Parameter.KEYWORD_ONLY,
                default=None if field.default == () else field.default,
                annotation=(_OPTIONS | own_options)[field.name],
            )
            for field in fields(kind)
        ]
        expanded.__signature__ = inspect.Signature([*own, *added])  # type: ignore[attr-defined]
        expanded.__annotations__ = {parameter.name: parameter.annotation for parameter in [*own, *added]}
        return expanded

    return decorate
