"""The one runner of per-subject work: workers, resuming, and what an output may replace."""
