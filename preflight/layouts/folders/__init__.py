"""Datasets that only the names of their files and folders arrange."""
