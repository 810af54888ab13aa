"""The raw folders of nnU-Net v2 and nnDetection, whose file names number the channels."""
