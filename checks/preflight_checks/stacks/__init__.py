"""What lies along an array: the slices of a scan, or the samples of a stack."""
