"""DICOM series, which are arranged by their tags and not by their names."""
