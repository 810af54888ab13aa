"""Checks of nnU-Net's preprocessed folder, and of its planning and training commands."""
