"""Checks on the user's own dataset and loader."""
