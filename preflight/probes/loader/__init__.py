"""Load from the user's dataset. `visit` and `tune` are the probes.

The probe's process stands in for the training process: it runs the user's script, and starts workers as a DataLoader
would. Every process says what it is about to do, so that preflight can name the sample when one dies or hangs.
"""
