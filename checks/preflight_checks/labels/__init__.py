"""The values of labels, and how they lie on their images."""
