"""Datasets whose files a manifest lists."""
