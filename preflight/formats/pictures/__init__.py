"""PNG, BMP, JPEG and TIFF."""
