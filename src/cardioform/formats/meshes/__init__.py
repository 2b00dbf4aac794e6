"""Meshes for other programs, and from them."""
