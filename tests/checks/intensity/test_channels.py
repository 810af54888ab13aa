import numpy as np

from tests.support.content import ct, hdf5, mr, nnunet, only, paired, quiet, status
from tests.support.running import scan_data

NAMES = ("T1", "T2")


def test_valid_channels(tmp_path):
    quiet(scan_data(nnunet(tmp_path, mr(8, channels=2), NAMES)), "channel-repeated", "channel-swapped")


def test_repeated_channel(tmp_path):
    scans = mr(8, channels=2)
    scans[1].channels[1] = scans[1].image.astype(np.float64)
    only(scan_data(nnunet(tmp_path, scans, NAMES)), "channel-repeated", "warning", "channel 1 (T2) is identical")


def test_grey_repeated_in_every_array_is_fine(tmp_path):
    scans = mr(3)
    for scan in scans:
        scan.image = np.stack([scan.image] * 3)
    quiet(scan_data(hdf5(tmp_path, scans)), "channel-repeated")


def test_swapped_channels_on_arbitrary_scales(tmp_path):
    scans, random = mr(8, channels=2), np.random.default_rng(0)
    for scan in scans:
        scan.channels = [channel * np.float32(random.uniform(0.5, 2)) for channel in scan.channels]
    scans[1].channels.reverse()
    only(scan_data(nnunet(tmp_path, scans, NAMES)), "channel-swapped", "warning", "case_1_0000", "case_1_0001")


def test_swapped_channels_within_a_file(tmp_path):
    scans = mr(8, channels=2)
    scans[1].channels.reverse()
    for scan in scans:
        scan.image = np.stack(scan.channels, -1)
    only(scan_data(paired(tmp_path, scans)), "channel-swapped", "warning", "case_1", "channels 0 and 1")


def test_pet_and_ct_swapped_is_one_finding(tmp_path):
    scans, random = ct(8), np.random.default_rng(0)
    for scan in scans:
        scan.channels.append(((1 + 4 * scan.label) * random.gamma(9, 0.1, scan.label.shape)).astype(np.float32))
    scans[1].channels.reverse()
    only(scan_data(nnunet(tmp_path, scans, ("CT", "PET"))), "channel-swapped", "warning", "(CT)", "(PET)")


def test_too_few_scans_say_nothing(tmp_path):
    scans = mr(4, channels=2)
    scans[1].channels.reverse()
    assert status(scan_data(nnunet(tmp_path, scans, NAMES)), "channel-swapped") == "skipped"
