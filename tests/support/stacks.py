"""Stacks of small unrelated pictures, and scans whose slices differ."""

import numpy as np


def samples(count=60, seed=0, side=16):
    """Images, their masks, and a class from 0 to 2 for each."""
    random = np.random.default_rng(seed)
    y, x = np.indices((side, side)) / side
    centres = random.uniform(0.25, 0.75, (2, count, 1, 1))
    masks = ((y - centres[0]) ** 2 + (x - centres[1]) ** 2 < 0.05).astype(np.uint8)
    return (120 * masks + random.integers(10, 60, masks.shape)).astype(np.uint8), masks, np.arange(count) % 3


def split_npz(folder, images, labels, cut=40):
    arrays = {"train_images": images[:cut], "train_labels": labels[:cut]}
    np.savez(folder / "all.npz", **arrays, val_images=images[cut:], val_labels=labels[cut:])
    return folder


def tissue(seed=0, shape=(48, 40, 30), width=2.5):
    """A smooth random texture with some noise, as unlike any other seed's as two patients are."""
    random = np.random.default_rng(seed)
    waves = np.meshgrid(*map(np.fft.fftfreq, shape), indexing="ij", sparse=True)
    blur = np.exp(-2 * (np.pi * width) ** 2 * sum(wave**2 for wave in waves))
    field = np.fft.ifftn(np.fft.fftn(random.standard_normal(shape)) * blur).real
    return (500 + 100 * field / field.std() + 3 * random.standard_normal(shape)).astype(np.float32)
