"""Seeing, checking and correcting subjects in a browser."""
