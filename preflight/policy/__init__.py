"""Which checks run, and what their findings count for."""
