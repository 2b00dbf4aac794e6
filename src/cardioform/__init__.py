"""Cardiac cine MRI to 3D hearts, shape codes, infarction analysis and simulated ECGs."""

__version__ = "0.1.0"
