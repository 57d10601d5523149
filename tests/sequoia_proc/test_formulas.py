"""Check values, and properties of the formulas."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import DATA, needs_real_data

from sequoia_proc import INDICES, compute_index, read_frame, read_pixels
from sequoia_proc.cameras.frame import FisheyeLens, Optics, PolynomialVignetting, Response
from sequoia_proc.errors import InputError
from sequoia_proc.geometry.lens import focal_px, project, unproject
from sequoia_proc.geometry.warp import View, common_grid, sensor_maps, sensor_nodes
from sequoia_proc.indices import find_index, find_indices
from sequoia_proc.radiometry.sensor import radiance, vignetting_field
from sequoia_proc.radiometry.sunshine import LightSeries, irradiance_at

LENS = FisheyeLens(
    (0, 1, 0.009639876, -0.145491068),
    (1660.256573442, 0, 0, 1660.256573442),
    (2.412921 / 0.00375, 1.752421 / 0.00375),
)
CHECK_FILE = DATA / "sequoia-close" / "IMG_180413_080658_0000_RED.TIF"
CHECK_VALUES = [(640, 480, 20864, 0.978139, 0.286451), (100, 900, 10112, 0.836437, 0.109886)]


def test_lens_check_value():
    assert project(LENS, np.array([0.4, -0.3, 1])) == pytest.approx([1031.634, 176.171], abs=1e-3)
    assert focal_px(LENS) == pytest.approx(1057, abs=0.1)


@needs_real_data
def test_lens_check_value_from_the_file():
    lens = read_frame(CHECK_FILE).optics.lens
    assert project(lens, np.array([0.4, -0.3, 1])) == pytest.approx([1031.634, 176.171], abs=1e-3)


@needs_real_data
@pytest.mark.parametrize(("x", "y", "count", "falloff", "flat"), CHECK_VALUES)
def test_radiometric_check_values_from_the_file(x, y, count, falloff, flat):
    frame = read_frame(CHECK_FILE)
    pixels = read_pixels(frame)
    assert pixels[y, x] == count
    field = vignetting_field(frame.response.vignetting, pixels.shape)
    assert field[y, x] == pytest.approx(falloff, abs=1e-6)
    found = radiance(pixels, frame.response, black_level="sensor-model")
    assert found[y, x] == pytest.approx(flat, abs=1e-6)


@pytest.mark.parametrize(("x", "y", "count", "falloff", "flat"), CHECK_VALUES)
def test_black_is_subtracted_before_vignetting_and_saturation_is_no_data(
    x, y, count, falloff, flat
):
    scale = 2.2**2 / (280652.5 * 0.003 * 325 + 2764.2)
    response = Response(4863.1, 0, 65472, scale, PolynomialVignetting(((0, 0, falloff),)))
    found = radiance(np.array([[count, 65472]], np.uint16), response)
    assert found[0, 0] == pytest.approx(flat, abs=1e-6)
    assert np.isnan(found[0, 1])


@given(st.floats(-20, 1300), st.floats(-20, 980))
def test_lens_round_trip(x, y):
    pixel = np.array([x, y])
    assert project(LENS, unproject(LENS, pixel)) == pytest.approx(pixel, abs=1e-4)


@given(st.tuples(*[st.floats(-2, 2)] * 3), st.booleans(), st.integers(0, 800))
def test_maps_are_exact_and_inside_every_band(angles, turned, top):
    reference = Optics((960, 1280), LENS, (0, 0, 0), turned)
    view = View.from_tags(Optics((960, 1280), LENS, angles, turned), reference)
    grid = common_grid([view, View.from_tags(reference, reference)], margin=1)
    nodes = sensor_nodes(view, grid)
    x, y = sensor_maps(nodes, grid)
    assert 0 <= x.min() < x.max() <= 1279
    assert 0 <= y.min() < y.max() <= 959
    strip = sensor_maps(nodes, grid, slice(top, top + 37))
    exact = view.to_sensor(np.array([grid.left + top + 36, grid.top + 5.0]))
    assert [axis[5, -1] for axis in strip] == pytest.approx(exact, abs=0.04)


def test_index_values():
    bands = {"blue": 0.04, "green": 0.1, "red": 0.05, "red_edge": 0.25, "nir": 0.5}
    expected = {"ndvi": 0.8182, "ndre": 0.3333, "gndvi": 0.6667, "ngrdi": 0.3333, "rvi": 10}
    expected |= {"cigreen": 4, "cire": 1, "osavi": 0.6338, "savi": 0.6429, "evi2": 0.6944}
    expected |= {"evi": 0.75, "msavi": 0.6838, "mcari": 0.85, "mtci": 1.25, "psri": 0.04}
    expected |= {"exg": 0.5789, "gli": 0.3793, "vari": 0.4545, "gcc": 0.5263, "tgi": 5.35}
    arrays = {band: np.array([value]) for band, value in bands.items()}
    found = {name: compute_index(name, arrays)[0] for name in INDICES}
    assert found == pytest.approx(expected, abs=1e-4)


def test_only_ratio_indices_ignore_the_level():
    levelled = {name for name, index in INDICES.items() if not index.ratio}
    assert levelled == {"osavi", "savi", "msavi", "evi", "evi2", "mcari", "tgi"}
    assert find_index("a=log(nir) - log(red)").ratio
    assert not find_index("a=nir / (red + 0.001)").ratio


@given(st.floats(0.01, 1), st.floats(0.01, 1))
def test_a_formula_is_the_arithmetic_that_it_spells(red, nir):
    (first, own) = find_indices("NDVI, Mine = -max(RED, 0.5)^2 + sqrt(nir) / (2*r)")
    expected = -(max(red, 0.5) ** 2) + nir**0.5 / (2 * red)
    assert (first.name, own.name, own.bands) == ("ndvi", "mine", ("red", "nir"))
    assert compute_index(str(own), {"red": red, "nir": nir}) == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize(
    "typed",
    [
        "a=__import__('os')",
        "a=nir.real",
        "a=nir;1",
        "a=swir/red",
        "a=2",
        "ndvi=nir",
        "../a=nir",
        "a=" + "(" * 999,
    ],
)
def test_anything_else_is_no_formula(typed):
    with pytest.raises(InputError):
        find_indices(typed)


def test_a_zero_denominator_is_no_data():
    bands = {"red": np.zeros(2), "green": np.zeros(2), "nir": np.array([0.0, 0.5])}
    assert np.isnan(compute_index("NDVI", bands)).tolist() == [True, False]
    assert np.isnan(compute_index("CI-green", bands)).all()


@given(st.floats(-4, 4), st.floats(0, 0.2))
def test_smoothing_does_not_lag_behind_changing_light(slope, lead):
    seconds = np.arange(-2, 0.01, 0.2)
    series = LightSeries(seconds, 50 + slope * seconds, np.zeros((len(seconds), 3)))
    now, much_later = irradiance_at(series, np.array([lead, 11.0]), 0.5)
    assert now == pytest.approx(50 + slope * lead, abs=0.02)
    assert np.isnan(much_later)


def test_an_index_of_counts_does_not_wrap_around():
    counts = {"red": np.array([200], np.uint16), "nir": np.array([100], np.uint16)}
    assert compute_index("ndvi", counts) == pytest.approx([-1 / 3])
