"""The machine that will train: CUDA, the test convolution, workers, limits and HDF5 locking."""
