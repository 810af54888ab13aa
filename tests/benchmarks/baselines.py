"""What the scan is compared with: `python baselines.py NAME FOLDER CORES`."""

import sys
from pathlib import Path


def verifier(root, cores):
    from nnunetv2.experiment_planning.verify_dataset_integrity import verify_dataset_integrity

    verify_dataset_integrity(str(root), cores)


def inflate(root, cores):
    """The floor: ISA-L alone, into one reused buffer. It frees the GIL, so threads spare it a process's start."""
    from concurrent.futures import ThreadPoolExecutor

    from isal import isal_zlib

    def drain(path):
        with path.open("rb") as file:
            stream, buffer = isal_zlib._GzipReader(file, 1 << 17), bytearray(1 << 20)
            while stream.readinto(buffer):
                pass

    with ThreadPoolExecutor(cores) as pool:
        list(pool.map(drain, sorted(root.rglob("*.gz"), key=lambda path: -path.stat().st_size)))


def h5py_loop(root, cores):
    import h5py

    for path in root.rglob("*.h5"):
        with h5py.File(path) as file:
            for dataset in file.values():
                dataset[()]


def reorient(root, cores):
    """The loop that people write."""
    import tempfile

    import nibabel

    with tempfile.TemporaryDirectory() as out:
        for path in root.rglob("*.nii.gz"):
            image = nibabel.load(path)
            if nibabel.aff2axcodes(image.affine) != ("R", "A", "S"):
                nibabel.save(nibabel.as_closest_canonical(image), Path(out, path.name))


def series_loop(root, cores):
    import SimpleITK as sitk

    for folder in sorted(root.iterdir()):
        reader = sitk.ImageSeriesReader()
        reader.SetFileNames(reader.GetGDCMSeriesFileNames(str(folder)))
        reader.Execute()


if __name__ == "__main__":
    globals()[sys.argv[1]](Path(sys.argv[2]), int(sys.argv[3]))
