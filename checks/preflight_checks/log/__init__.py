"""Checks on a training log."""
