"""`preflight fix --to nnunet`: the cases of any layout, written as an nnU-Net v2 raw dataset."""
