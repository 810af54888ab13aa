"""Registry, config, workers, probe supervisor, cache and policy."""
