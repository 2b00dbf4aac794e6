"""The arms of a sweep, from `KEY=a,b,c`."""

import itertools
import math
import re
import tomllib
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from cardioform.errors import CardioformError
from cardioform.formats.ecg.settings import as_toml

MOST_ARMS = 1000
Arm = dict[str, Any]
"""A value for each of some dotted keys of the settings."""


def parse_varied(texts: Iterable[str]) -> dict[str, list[Any]]:
    """Each key's values. They are written as in TOML, but a word needs no quotes."""
    varied: dict[str, list[Any]] = {}
    for text in texts:
        key, _, values = (part.strip() for part in text.partition("="))
        if not re.fullmatch(r"[\w-]+(\.[\w-]+)*", key) or not all(pieces := _split(values)):
            raise CardioformError(f"Expected KEY=a,b,c, such as fibre_cm_s=50,67,80, got {text!r}.")
        if key in varied:
            raise CardioformError(f"{key} is given twice. List all its values at once.")
        varied[key] = [_value(piece) for piece in pieces]
    return varied


def parse_control(texts: Iterable[str]) -> Arm:
    control = parse_varied(texts)
    if several := [key for key, values in control.items() if len(values) > 1]:
        raise CardioformError(f"Expected the control to have one value of {several[0]}, got several.")
    return {key: values[0] for key, values in control.items()}


def arms_of(varied: Mapping[str, Sequence[Any]], control: Mapping[str, Any] | None = None) -> list[Arm]:
    """Any control, and then every combination of the values. The last key changes fastest."""
    for key, values in varied.items():
        if isinstance(values, str) or not isinstance(values, Iterable) or not len(values):
            raise CardioformError(f"Expected a list of values for {key}, got {values!r}.")
    count = math.prod(map(len, varied.values())) + bool(control)
    if not varied or not 2 <= count <= MOST_ARMS:
        raise CardioformError(f"Expected --vary to give from 2 to {MOST_ARMS:,} arms, got {count if varied else 0:,}.")
    grid = [dict(zip(varied, values, strict=True)) for values in itertools.product(*varied.values())]
    arms = [{key: _plain(own) for key, own in arm.items()} for arm in ([dict(control), *grid] if control else grid)]
    labels = [arm_label(arm) for arm in arms]
    if twice := [label for label in labels if labels.count(label) > 1]:
        raise CardioformError(f"Two arms have {twice[0]}. Give each value once.")
    return arms


def arm_label(arm: Arm) -> str:
    return ", ".join(f"{key} = {cell(value)}" for key, value in arm.items())


def cell(value: Any) -> Any:
    """A value as a table shows it."""
    return as_toml(value) if isinstance(value, bool | list | dict) else value


def _plain(value: Any) -> Any:
    """NumPy's numbers and arrays, and tuples, as TOML would give them."""
    if isinstance(value, tuple | list):
        return [_plain(own) for own in value]
    if isinstance(value, Mapping):
        return {key: _plain(own) for key, own in value.items()}
    return value.tolist() if hasattr(value, "tolist") else value


def _split(text: str) -> list[str]:
    """At the commas that no bracket holds."""
    pieces, depth = [""], 0
    for character in text:
        depth += (character in "[{") - (character in "]}")
        if character == "," and not depth:
            pieces.append("")
        else:
            pieces[-1] += character
    return [piece.strip() for piece in pieces]


def _value(text: str) -> Any:
    try:
        return float(text) if re.fullmatch(r"-?\.\d+", text) else tomllib.loads(f"value = {text}")["value"]
    except tomllib.TOMLDecodeError as error:
        if text[0] in "[{":
            raise CardioformError(f"Expected a list or table as in TOML, with words in quotes, got {text}.") from error
        return text
