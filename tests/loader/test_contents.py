"""Images and labels that load, and are of no use."""

import pytest

from tests.support.loaders import alarms, run_loader, script

START = """
import numpy as np
noise = lambda: np.random.rand(32, 32).astype("f4")
y, x = np.mgrid[:32, :32]
disc = np.clip(10 - np.hypot(y - 15.3, x - 16.1), 0, 1)
mask = (disc > 0.5).astype("u1")
"""
SAMPLES = {
    "valid": ("noise() * mask, mask", set()),
    "one blank slice": ("noise() * (i > 0), mask * (i > 0)", set()),
    "one blank image under a label": ("noise() * (i > 0), mask", {"loader-images"}),
    "constant": ("dict(image=noise() * 0)", {"loader-images"}),
    "saturated": ("np.clip(noise() * 255, 0, 1), mask", {"loader-images"}),
    "empty labels": ("noise(), mask // 255", {"loader-labels-empty"}),
    "interpolated label": ("noise(), disc", {"loader-label-fractions"}),
    "scaled label": ("dict(image=noise(), mask=mask / 255)", {"loader-label-fractions"}),
    "two views": ("noise(), noise() * mask, mask", set()),
    "an image as the target": ("dict(input=noise(), target=noise())", set()),
}


def run(folder, sample, **options):
    return run_loader(script(folder, f"{START}dataset = [({sample}) for i in range(6)]"), workers=0, **options)


@pytest.mark.parametrize("kind", SAMPLES)
def test_useless_samples_are_reported_and_usual_ones_are_not(tmp_path, kind):
    sample, expected = SAMPLES[kind]
    assert alarms(run(tmp_path, sample)) == expected


@pytest.mark.parametrize("view", ["noise()", "(noise() * 255).astype('u1')"])
def test_the_label_is_found_behind_an_augmented_image(tmp_path, view):
    report = run(tmp_path, f"noise(), {view}, mask * (2 if i == 4 else 1)", classes=(0, 1))
    assert [finding.message[:44] for finding in report.findings] == ["sample 4 has the label value 2 in part '2'; "]
