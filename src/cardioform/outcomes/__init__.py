"""From features and codes to risk, survival and explanation."""
