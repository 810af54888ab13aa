"""One array of a file: its header, and what its voxels hold."""

import msgspec

from preflight.model.fact import Fact
from preflight.model.geometry import Geometry
from preflight.model.stats import Rows, Slices, Stats

STRUCTURE = "structure"
"""The entry of `Volume.metadata` that names the one structure in a mask from a DICOM label."""


class NiftiHeader(Fact, array_like=True):
    """Fields as they are stored, before a library repairs them."""

    version: int
    """1 or 2; 0 for Analyze."""
    dims: tuple[int, ...]
    pixdim: tuple[float, ...]
    """One for each spatial axis."""
    units: str
    """ "mm", "meter", "micron" or "unknown"."""
    slope: float
    """1 where the header asks for no scaling."""
    intercept: float
    qform_code: int
    sform_code: int
    qform: Geometry | None
    """None where its code is 0."""
    sform: Geometry | None


class Reading(Fact, array_like=True):
    """What one library makes of a header: a geometry, or the words with which it refuses the file."""

    library: str
    """ "nibabel" or "SimpleITK"."""
    geometry: Geometry | None = None
    refusal: str | None = None


class Volume(Fact, kw_only=True, omit_defaults=True):
    """An image or a mask: a whole file, or one key of a container such as HDF5."""

    path: str = ""
    """Relative to the dataset, with forward slashes."""
    key: str | None = None
    name: str | None = None
    """The channel or structure that the layout takes it for."""
    shape: tuple[int, ...]
    """In the order of the format's own header: (x, y, z) for NIfTI, NRRD and MetaImage, else NumPy's."""
    dtype: str
    """NumPy's name for the stored type."""
    first_axis_fastest: bool = False
    big_endian: bool = False
    channel_axis: int | None = None
    """From the header, or for a bare array a guess from its shape and those beside it."""
    colour: str | None = None
    """For a picture that is not plain grey: "RGB", "RGBA", "LA", "CMYK" or "palette" (measured as its indices)."""
    geometry: Geometry | None = None
    """In a case: as the trainer's reader sees it. Otherwise nibabel's for NIfTI and SimpleITK's for the rest."""
    readings: tuple[Reading, ...] = ()
    """Empty where every library that knows the format reads the header as `geometry` says."""
    nifti: NiftiHeader | None = None
    filters: tuple[int, ...] = ()
    """The ids of the HDF5 filters that decoding needs."""
    metadata: dict[str, str] = {}
    """Header fields of other formats that bear on training, such as NRRD's "space units" or "Segment0_Name"."""
    measured: Stats | None = None
    """None until the voxels are read. A check only meets volumes that were, so it uses `stats`."""
    channels: tuple[Stats, ...] = ()
    """One for each channel, where there are 2 to 32."""
    rows: Rows | None = None
    """For an array without a header that could be a stack of up to 4 million samples, or their class labels."""
    slices: tuple[Slices, ...] = ()
    """For a 3D image, or its first channel: along the slowest axis, and another that may be the scanner's."""
    signature: bytes = b""
    """For a picture or volume with many values: 160 numbers that a resampled or slightly cropped copy nearly shares."""

    @property
    def stats(self) -> Stats:
        """Over all channels; the grid and percentiles are those of the first."""
        if self.measured is None:
            raise ValueError(f"the voxels of {self.where} were not read")
        return self.measured

    @property
    def spatial_shape(self) -> tuple[int, ...]:
        axis = self.channel_axis
        return self.shape if axis is None else self.shape[:axis] + self.shape[axis + 1 :]

    @property
    def channel_count(self) -> int:
        return 1 if self.channel_axis is None else self.shape[self.channel_axis]

    @property
    def spacing(self) -> tuple[float, ...] | None:
        """One size for each spatial axis; None where the format has no geometry."""
        return self.geometry.spacing[: len(self.spatial_shape)] if self.geometry else None

    @property
    def where(self) -> str:
        """The path, and the key if there is one, for use in a message."""
        return self.path if self.key is None else f"{self.path}:{self.key}"

    def reading(self, library: str) -> Reading:
        """What a library makes of this header."""
        found = (reading for reading in self.readings if reading.library == library)
        return next(found, None) or Reading(library, self.geometry)

    def as_read_by(self, library: str | None) -> "Volume":
        """This volume with the geometry that a library gives it, where it gives one."""
        if library == "skimage" and len(self.shape) == 3 and self.channel_axis is None:
            # It takes a last or first axis of 3 or 4 for colours, whatever a TIFF calls it.
            axis = next((axis for axis in (2, 0) if self.shape[axis] in (3, 4)), None)
            return msgspec.structs.replace(self, channel_axis=axis)
        if not self.readings or library is None:
            return self
        return msgspec.structs.replace(self, geometry=self.reading(library).geometry or self.geometry)
