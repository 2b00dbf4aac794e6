"""Synthetic hearts, slices and images."""
