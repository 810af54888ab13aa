"""Facts about nnU-Net's folders and commands."""
