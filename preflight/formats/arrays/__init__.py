"""Arrays without a geometry: NumPy and Blosc2."""
