"""What users are told when something is wrong."""

import errno
from collections.abc import Collection
from numbers import Real


class CardioformError(ValueError):
    """Input or a call that cannot be used. The message gives the value found and the remedy."""


def check_choice(name: str, value: object, allowed: Collection[str]) -> None:
    if value not in list(allowed):
        raise CardioformError(f"Expected {name} to be {' or '.join(allowed)}, got {value!r}.")


def check_range(name: str, value: object, low: float, high: float) -> None:
    if isinstance(value, bool) or not isinstance(value, Real) or not low <= float(value) <= high:
        raise CardioformError(f"Expected {name} to be a number from {low:g} to {high:g}, got {value!r}.")


def full_disk(error: BaseException | None) -> OSError | None:
    """The error to show in its place, if this one comes from a full disk or quota."""
    while error is not None:
        if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
            return OSError(error.errno, "The disk is full. Make room, and the same command goes on from here")
        error = error.__cause__
    return None
