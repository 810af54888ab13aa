"""Which probes run, and in what order."""
