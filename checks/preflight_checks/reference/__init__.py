"""Checks that compare a dataset with the one that --against names."""
