"""Plain statistics, which know nothing of hearts."""
