"""NumPy, imported on first use: every command loads all checks, and most need no arrays."""

from typing import TYPE_CHECKING, TypeAlias

__all__ = ["Codes", "Flags", "Floats", "Indices", "Samples", "np"]

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray
else:

    class _NumPy:
        def __getattr__(self, name: str) -> object:
            import numpy

            return vars(self).setdefault(name, getattr(numpy, name))

    np = _NumPy()

Floats: TypeAlias = "NDArray[np.float64]"
Samples: TypeAlias = "NDArray[np.float32]"
Indices: TypeAlias = "NDArray[np.intp]"
Codes: TypeAlias = "NDArray[np.uint8]"
Flags: TypeAlias = "NDArray[np.bool_]"
