"""Gate nnU-Net: before planning, and again before training."""
