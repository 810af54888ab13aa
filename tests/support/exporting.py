"""Run `preflight fix --to nnunet` in this process, and read what it wrote."""

import json
from dataclasses import dataclass
from pathlib import Path

import nibabel
import numpy as np
import SimpleITK
import tifffile
from PIL import Image

from preflight.model.dataset_settings import DatasetSettings
from preflight.model.report import Report
from preflight.model.settings import Settings
from preflight.policy.gate import Gate
from preflight.reading.reader import ReadOptions
from preflight.repair.export import command
from preflight.repair.export.conversion import Choices
from preflight.repair.planning import Wishes
from preflight.repair.scanner import Scanner
from tests.support.fixing import contents
from tests.support.phantoms import phantom, save_nifti
from tests.support.running import _registry

SHAPE = (24, 20, 16)
CASES = range(5)


def scan(index):
    return phantom(index, SHAPE)


def plane(index):
    """A picture of 8 bits, and its label."""
    image, label = phantom(index, (48, 40, 16))
    at = (label > 0).sum((0, 1)).argmax()
    return ((image[..., at].clip(-200, 300) + 200) // 2).astype(np.uint8), label[..., at]


def pairs(root, ids=None, change=lambda index, image, label: (image, label)):
    for index, id in enumerate(ids or [f"c{n}" for n in CASES]):
        folder, _, name = id.rpartition("/")
        for role, array in zip(("images", "labels"), change(index, *scan(index)), strict=True):
            if array is not None:
                save_nifti(root / folder / role / f"{name}.nii.gz", array)
    return root


def save_picture(path, array):
    path.parent.mkdir(parents=True, exist_ok=True)
    (array if isinstance(array, Image.Image) else Image.fromarray(array)).save(path)


@dataclass
class Exported:
    report: Report
    root: Path

    def json(self, name="dataset.json"):
        return json.loads((self.root / name).read_text(encoding="utf-8"))

    def ids(self, part="Tr"):
        suffix = f"_0000{self.json()['file_ending']}"
        return sorted(path.name.removesuffix(suffix) for path in self.root.glob(f"images{part}/*{suffix}"))

    def image(self, id, channel=0, part="Tr"):
        return self._array(f"images{part}/{id}_{channel:04}")

    def label(self, id, part="Tr"):
        return self._array(f"labels{part}/{id}")

    def affine(self, id):
        return nibabel.load(self.root / f"imagesTr/{id}_0000.nii.gz").affine

    def holds(self, id, image, label, part="Tr"):
        return np.array_equal(self.image(id, 0, part), image) and np.array_equal(self.label(id, part), label)

    @property
    def notes(self):
        return "; ".join(self.report.summary.inferred)

    @property
    def errors(self):
        return [finding for finding in self.report.findings if finding.severity == "error"]

    def _array(self, stem):
        path = self.root / f"{stem}{self.json()['file_ending']}"
        if path.suffix != ".gz":
            return np.asarray(Image.open(path)) if path.suffix == ".png" else tifffile.imread(path)
        array = SimpleITK.GetArrayFromImage(SimpleITK.ReadImage(str(path))).T
        assert np.allclose(array, nibabel.load(path).dataobj), "the libraries disagree"
        return array


def export(target, *accept, to="Dataset007_Out", passes=True, mapping=None, drop=False, **settings):
    """`settings` are keys of the config or its [dataset] table, or fields of Choices."""
    source = target if target.is_dir() else target.parent
    before, root = contents(source), source.parent / "raw" / to
    policy = {name: settings.pop(name) for name in list(settings) if name in Settings.__struct_fields__}
    choices = Choices(**{name: settings.pop(name) for name in ("link", "overlaps") if name in settings})
    gate, wishes = Gate(_registry(), Settings(**policy)), Wishes(frozenset(accept), mapping or {}, drop)
    with Scanner(gate, ReadOptions(workers=0, cache=False), DatasetSettings(**settings), target) as scanner:
        exported = Exported(command.export(target, root, scanner, wishes, [].append, choices).report, root)
    assert contents(source) == before, "the source was changed"
    assert (exported.report.verdict == "pass") == passes, exported.errors
    assert not list(source.parent.rglob(".preflight-unfinished-*"))
    return exported


def refused(target, *accept, **settings):
    """The errors that kept anything from being written."""
    exported = export(target, *accept, passes=False, **settings)
    assert not exported.root.exists()
    return exported.errors
