"""Checks on the bytes of files."""
