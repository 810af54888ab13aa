"""The one pipeline, from a path to a report. It is not named `scan`, which would hide the function `preflight.scan`."""
