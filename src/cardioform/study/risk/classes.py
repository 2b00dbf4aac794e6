"""Which values of an outcome's column are cases, which are controls, and which say nothing."""

import re

import pandas as pd

from cardioform.errors import CardioformError
from cardioform.formats.tables.cells import categories, squeeze, texts
from cardioform.study.risk.options import Outcome, listed

MOST_LEVELS = 30
"""A column with more different values is no category."""
_SMALLEST_GROUP = 4
_NO_ANSWER = re.compile(
    r"n[dk]|tb[acd]|unk|ltfu|lost|lostto(followup|fu)|pending.*|.*pending|await.*|withdr[ae]w.*|.*withdrawn|excluded"
    r"|refused|declined|un(clear|certain|sure|determined|available|assessable)|indeterminate|inconclusive|equivocal"
    r"|maybe|dontknow|no(data|answer|result|record|followup|consent)|nondiagnostic"
    r"|not(yet)?(done|performed|assessed|assessable|applicable|tested|determined|evaluated|reported|stated|sure)"
)
_CONTROLS = re.compile(
    r"0|no|none|neg(ative)?|absent|(healthy)?(controls?|volunteers?)|ctrl|healthy|normal|nor|censored|alive"
)
_DIAGNOSES = {"minf", "dcm", "hcm", "rv", "arv", "arvc", "hhd", "ihd", "lvnc", "ahs"}
"""Those of ACDC and M&Ms."""
_OF_GROUPS = re.compile("group|diagnos|patholog|disease|phenotype|class|categor|type", re.I)


def events(cells: pd.Series, outcome: Outcome) -> tuple[pd.Series, pd.Series, str]:
    """1, 0 or NaN for each subject; whose cell gives no answer; and the outcome in words."""
    values = categories(cells)
    spelled = texts(cells).str.removesuffix(".0").groupby(values).first().to_dict() if values.notna().any() else {}
    found = ", ".join(list(spelled.values())[:12]) or "nothing"
    answers = [value for value in spelled if not _NO_ANSWER.fullmatch(squeeze(value))]

    def chosen(words: str) -> list[str]:
        whole = list(categories(pd.Series([words])))
        wanted = whole if whole[0] in spelled else list(categories(pd.Series(listed(words))))
        if not wanted or set(wanted) - spelled.keys():
            raise CardioformError(f"The column {cells.name} does not hold {words!r}. It holds {found}.")
        return wanted

    if outcome.positive is None and set(answers) - {"0", "1"}:
        raise CardioformError(f"The column {cells.name} holds {found}. Say which is the outcome with --positive.")
    positive = chosen(outcome.positive or "1")
    negative = chosen(outcome.negative) if outcome.negative else [value for value in answers if value not in positive]
    if set(positive) & set(negative):
        raise CardioformError("--positive and --negative name the same value.")
    if not outcome.negative and (doubtful := _doubtful(values, positive, negative, str(cells.name))):
        raise CardioformError(
            f"The column {cells.name} holds {found}, and {spelled[doubtful[0]]!r} may not mean a control. "
            "Say which are the controls with --negative."
        )
    event = values.isin(positive).astype(float).where(values.isin(positive + negative))
    sides = [", ".join(spelled[value] for value in side) for side in (positive, negative)]
    plain = positive == ["1"] and negative in (["0"], [])
    title = str(cells.name) if plain else "{} against {} ({})".format(*sides, cells.name)
    return event, event.isna() & ~values.isin(answers), title


def _doubtful(values: pd.Series, positive: list[str], others: list[str], column: str) -> list[str]:
    """Of the values that are not the outcome, those that nothing shows to be its absence."""
    if len(others) < 2:
        return []
    # Such values as -1 and 9 beside 0 and 1 are usually codes for a missing answer.
    if positive == ["1"] or len(others) > MOST_LEVELS:
        return [value for value in others if value != "0"]
    denials = {"0"} | {prefix + squeeze(value) for value in positive for prefix in ("no", "non", "not", "without")}
    # Beside `MI` and `no MI` there is no room for a third group.
    groups = _OF_GROUPS.search(column) and not denials & set(map(squeeze, others))
    graded, counts = all(value.isdecimal() for value in positive), values.value_counts()

    def is_control(value: str) -> bool:
        word = squeeze(value)
        if re.fullmatch(r"-?\d+", value):
            return value == "0" or (graded and 0 < int(value) < 9)
        if word in denials or word in _DIAGNOSES or _CONTROLS.fullmatch(word):
            return "?" not in value
        hedged = "?" in value or set(re.findall(r"\w+", value)) & set(positive)  # such as `possible MI`
        return bool(groups and counts[value] >= _SMALLEST_GROUP and not hedged)

    return [value for value in others if not is_control(value)]
