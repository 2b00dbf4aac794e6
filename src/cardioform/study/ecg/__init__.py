"""Meshes, simulated ECGs, and comparing populations."""
