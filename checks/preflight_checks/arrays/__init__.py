"""Shapes, channel counts and types."""
