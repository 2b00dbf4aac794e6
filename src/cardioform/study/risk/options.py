"""What a user asks of a cohort's outcomes."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from cardioform.errors import CardioformError, check_choice

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, kw_only=True, eq=False)
class Outcome:
    """A binary outcome (`target`), or a time to an event (`time` and `event`), and where to find it."""

    outcomes: "Path | str | pd.DataFrame | None" = None
    """A table with a subject column. Columns that it lacks are looked for in the cohort or the features."""
    target: str | None = None
    positive: str | None = None
    """The values of `target` or `event` that count as the outcome, parted by commas. By default 1, yes or true."""
    negative: str | None = None
    """The values that count as its absence. By default every other value that is not missing."""
    time: str | None = None
    event: str | None = None
    person: str | None = None
    """A column that is equal for one person's scans."""
    key: Path | None = None
    """The file that links DICOM pseudonyms to PatientID, by which `outcomes` is then joined."""
    study_end: str | None = None
    controls: Literal["all", "paper"] = "all"

    def __post_init__(self) -> None:
        for name in ("positive", "negative", "study_end", "methods", "covariates", "show"):
            if (value := getattr(self, name, None)) is not None:
                text = ",".join(map(str, value)) if isinstance(value, list | tuple) else str(value)
                object.__setattr__(self, name, text)
        if (self.time is None) != (self.event is None) or (self.target and self.time):
            raise CardioformError("Give either --target COLUMN, or both --time COLUMN and --event COLUMN.")
        check_choice("--controls", self.controls, ("all", "paper"))

    @property
    def asked(self) -> bool:
        return bool(self.target or self.time)


@dataclass(frozen=True, kw_only=True, eq=False)
class EvaluationOptions(Outcome):
    """An outcome, the methods to compare on it, and the protocol. Lists of names are parted by commas."""

    methods: str | None = None
    """By default, those that the input allows and that need no network trained."""
    features: tuple[str, ...] = ()
    """More methods, each a regression on some columns: `a,b`, or with a name and wildcards `scores=s*`."""
    covariates: str | None = None
    folds: int = 10
    repeats: int | None = None
    """By default 10, or 1 with a network or over 5,000 subjects."""
    balance: bool = False
    holdout: bool = False
    """One split of 70% to train, 5% to validate and 25% to test, in place of folds."""
    preset: str = "default"
    """Of the multi-objective model and its ablations."""
    show: str | None = None
    """The subjects whose regions the report draws. By default, those that score highest."""
    model: str = "vae"
    seed: int = 0

    def __post_init__(self) -> None:
        super().__post_init__()
        object.__setattr__(self, "features", (self.features,) if isinstance(self.features, str) else self.features)
        if self.folds < 2 or (self.repeats is not None and self.repeats < 1):
            raise CardioformError(f"Expected at least 2 folds and 1 repeat, got {self.folds} and {self.repeats}.")


def listed(names: str | None) -> list[str]:
    return [name.strip() for name in (names or "").split(",") if name.strip()]
