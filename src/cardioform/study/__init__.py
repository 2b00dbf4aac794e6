"""Stages over a cohort."""
