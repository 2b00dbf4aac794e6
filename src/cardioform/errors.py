"""The one error that Cardioform raises on purpose."""


class CardioformError(ValueError):
    """Input or a call that cannot be used. The message gives the value found and the remedy."""
