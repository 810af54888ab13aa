import numpy as np
import pytest
from hypothesis import given, strategies as st

from preflight.measure.volume import measure
from preflight.model.plugin import Stream
from preflight.model.volume import Volume
from tests.support.oracles import random_array, seeded
from tests.support.phantoms import phantom


def measured(array, fortran=False, channel_axis=None, slab=100_003):
    flat = array.ravel("F" if fortran else "C")
    header = Volume(shape=array.shape, dtype=array.dtype.name, first_axis_fastest=fortran, channel_axis=channel_axis)
    return measure(Stream(header, (flat[at : at + slab] for at in range(0, flat.size, slab))))


def blobs(seed, shape, values):
    random = np.random.default_rng(seed)
    array = np.zeros(shape)
    for value in [*values, *values]:
        corner = [random.integers(n) for n in shape]
        array[tuple(slice(at, at + 1 + random.integers(n)) for at, n in zip(corner, shape, strict=True))] = value
    return array


def box_of(mask):
    return tuple((int(along.min()), int(along.max()) + 1) for along in mask.nonzero())


@seeded(80)
@given(
    shape=st.sampled_from([(1,), (37,), (9, 14), (7, 1, 9), (12, 10, 8), (3, 4, 5, 6), (70, 100, 90), (2, 800, 700)]),
    values=st.lists(st.sampled_from([1, 2, 3, 255, 1000, -1, 70000, 0.5]), max_size=3, unique=True),
    fortran=st.booleans(),
    seed=st.integers(0, 99),
)
def test_facts_equal_numpys(shape, values, fortran, seed):
    array = blobs(seed, shape, values)
    stats = measured(array, fortran).stats
    assert (stats.minimum, stats.maximum, stats.whole) == (array.min(), array.max(), bool((array % 1 == 0).all()))
    assert stats.nonzero_box == (box_of(array) if array.any() else None)
    assert [(c.value, c.count) for c in stats.classes] == list(zip(*np.unique(array, return_counts=True), strict=True))
    for entry in (entry for entry in stats.classes if entry.value):
        where = (array == entry.value).nonzero()
        assert entry.box == box_of(array == entry.value)
        assert entry.centroid == pytest.approx([along.mean() for along in where])
        assert entry.planes == len(np.unique(where[-1 if fortran else 0]))


@pytest.mark.parametrize("shape", [(20, 30, 11), (120, 100, 70)])
def test_the_digest_ignores_dtype_and_slabs_but_no_voxel(shape):
    image = phantom(0, shape)[0]
    digest = measured(image).stats.digest
    assert {measured(image.astype(dtype), slab=777).stats.digest for dtype in ("f4", ">f8", "i4", ">i2")} == {digest}
    assert measured(image.T, fortran=True).stats.digest == digest
    image[-1, -1, -1] += 1
    assert measured(image).stats.digest != digest


def test_non_finite_values_are_counted_apart():
    array = np.array([[np.nan, 2, 5], [np.inf, -np.inf, np.nan]], "f4")
    stats = measured(array).stats
    assert (stats.nan, stats.infinite, stats.minimum, stats.maximum) == (2, 2, 2, 5)
    assert [(entry.value, entry.count) for entry in stats.classes] == [(2, 1), (5, 1)]


@pytest.mark.parametrize("shape", [(44, 36, 22), (131, 97, 83), (9, 200, 150)])
@pytest.mark.parametrize("axis", range(3))
def test_the_grid_mirrors_with_its_array(shape, axis):
    label = phantom(1, shape)[1]
    grid = measured(label, fortran=True).stats.grid.values()
    assert set(grid.ravel()) == {0, 1, 2}
    np.testing.assert_array_equal(measured(np.flip(label, axis)).stats.grid.values(), np.flip(grid, axis))


def test_the_grid_of_intensities_keeps_their_order_and_size():
    image = random_array(0, (64, 64), "f4")
    stats = measured(image).stats
    assert np.corrcoef(stats.grid.values().ravel(), image.ravel())[0, 1] > 0.999
    assert stats.percentile(95) == pytest.approx(np.percentile(image, 95), rel=0.01)


@pytest.mark.parametrize("dtype", ["u1", "i2", "f4"])
def test_intensities_are_not_counted_as_classes(dtype):
    assert measured(random_array(0, (40, 40, 40), dtype)).stats.classes is None


def test_thousands_of_instances_are_counted():
    instances = np.arange(3000, dtype="u2").repeat(50).reshape(300, 500)
    assert {entry.count for entry in measured(instances).stats.classes} == {50}


def test_a_label_of_pure_noise_is_counted_exactly():
    label = np.random.default_rng(0).integers(0, 4, (90, 90, 90), "u1")
    assert [entry.count for entry in measured(label).stats.classes] == np.bincount(label.ravel()).tolist()


def test_a_shell_between_two_classes_is_noticed():
    (_, shell, core) = measured(np.array([[0, 1, 2, 2, 2, 1, 0]] * 3, "u1")).stats.classes
    assert (shell.between, shell.count, core.between) == (6, 6, 0)


@pytest.mark.parametrize(("fortran", "axis"), [(False, 0), (False, 3), (True, 3), (True, 0), (False, 1)])
def test_each_channel_is_measured_as_if_alone(fortran, axis):
    channels = [phantom(seed, (70, 64, 60))[0] for seed in range(3)]
    volume = measured(np.stack(channels, axis), fortran, axis)
    for found, channel in zip(volume.channels, channels, strict=True):
        alone = measured(channel, fortran).stats
        assert (found.minimum, found.grid, found.nonzero_box) == (alone.minimum, alone.grid, alone.nonzero_box)
    assert volume.stats.maximum == max(channel.max() for channel in channels)


def test_a_long_series_is_measured_as_one():
    series = np.stack([phantom(0)[1]] * 40, 3)
    volume, frame = measured(series, True, 3), measured(phantom(0)[1], True).stats
    assert volume.channels == ()
    assert (volume.stats.grid, volume.stats.classes[1].box) == (frame.grid, frame.classes[1].box)


@pytest.mark.parametrize("length", [5, 7])
def test_a_format_must_give_as_many_values_as_it_declares(length):
    with pytest.raises(ValueError, match="values than the shape"):
        measure(Stream(Volume(shape=(2, 3), dtype="float64"), [np.ones(length)]))
