"""Slabs of voxels in, facts out."""
