"""Evaluating and predicting outcomes."""
