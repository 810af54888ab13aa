"""Run the user's dataset through the loader probes, and find out why samples fail."""
