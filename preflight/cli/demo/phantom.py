"""A stand-in for an abdominal CT."""

import numpy as np
from numpy.typing import NDArray


def phantom(seed: int, shape: tuple[int, int, int] = (44, 36, 22)) -> tuple[NDArray[np.int16], NDArray[np.uint8]]:
    """Hounsfield units in (x, y, z) order, and a label: 1 for an off-centre organ, 2 for a tumour within it."""
    random = np.random.default_rng(seed)
    x, y, z = np.meshgrid(*(np.linspace(-1, 1, n, dtype=np.float32) for n in shape), indexing="ij", sparse=True)

    def ellipsoid(centre: tuple[float, float, float], radii: tuple[float, float, float]) -> NDArray[np.bool_]:
        cx, cy, cz = (value + float(random.uniform(-0.04, 0.04)) for value in centre)
        rx, ry, rz = (value * float(random.uniform(0.92, 1.08)) for value in radii)
        inside: NDArray[np.bool_] = ((x - cx) / rx) ** 2 + ((y - cy) / ry) ** 2 + ((z - cz) / rz) ** 2 < 1
        return inside

    image = np.full(shape, -1000, np.float32)
    image[ellipsoid((0, 0, 0), (0.9, 0.82, 4))] = -90  # fat
    image[ellipsoid((0, 0, 0), (0.78, 0.68, 4))] = 20  # soft tissue
    image[ellipsoid((0, -0.48, 0), (0.13, 0.14, 4))] = 600  # spine
    image[ellipsoid((-0.4, 0.2, 0.3), (0.2, 0.22, 0.3))] = -850  # gas
    label = np.zeros(shape, np.uint8)
    label[ellipsoid((0.36, 0.2, 0.3), (0.34, 0.36, 0.48))] = 1
    label[ellipsoid((0.4, 0.24, 0.36), (0.13, 0.15, 0.2))] = 2
    image[label == 1], image[label == 2] = 120, 230
    image += 14 * random.standard_normal(shape, np.float32)
    return image.astype(np.int16), label
