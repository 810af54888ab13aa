"""A small generated dataset with planted faults."""
