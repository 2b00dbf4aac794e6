"""Core types, the heart frame, cloud to surface, and measures."""
