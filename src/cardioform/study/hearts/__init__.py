"""From scans to hearts and codes, and back."""
