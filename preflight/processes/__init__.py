"""Worker processes and probe processes."""
