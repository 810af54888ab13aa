"""DICOM series, their labels and their tags."""
