"""`preflight fix`: choose repairs, make them in a copy, and scan that again until nothing changes."""
