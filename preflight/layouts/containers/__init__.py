"""Datasets in HDF5 and .npz files, whose arrays have keys."""
