"""The values of images."""
