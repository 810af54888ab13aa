"""Checks on names, partners, keys, manifests and splits."""
