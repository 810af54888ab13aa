"""One scan under two names."""
