"""One module per file format, and the cohort and model folders."""
