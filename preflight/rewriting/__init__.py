"""Change an array as a repair says, and save it with all else as it was. Only workers import this."""
