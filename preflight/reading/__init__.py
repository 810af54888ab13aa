"""From paths to the facts of files."""
