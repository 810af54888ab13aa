"""Run the user's training script with short passes, and report what its steps do. `script` is the probe."""
