"""A folder that nnU-Net v2 has preprocessed."""
