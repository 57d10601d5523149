import shutil
from pathlib import Path

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from support import random_ndvi, write_foreign

import sequoia_proc
from sequoia_proc import Raster, altitude, read_patches, read_raster
from sequoia_proc.cameras.tiff_writer import gps_tags, xmp_packet
from sequoia_proc.io.raster import Layer
from sequoia_proc.io.reading import open_raster
from sequoia_proc.sources.photos import open_photo


def layer_of(pixels):
    return Layer.of(Raster(pixels[None], ("ndvi",)))


def test_the_demo_needs_no_arguments(demo, run, monkeypatch):
    monkeypatch.chdir(demo)
    run("simulate-altitude", "--to", 100)
    run("tile")
    run("tile", "ndvi-100m")
    low, high = (next(read_patches(name).rows()) for name in ("patches", "patches-100m"))
    assert (high["simulated"], high["height_m"]) == ("bilinear", "100.0")
    expected = float(low["size_m"]) * 100 / float(low["height_m"])
    assert float(high["size_m"]) == pytest.approx(expected, rel=0.01)
    assert len(read_patches("patches-100m").pixels) == len(read_patches().pixels) // 108 * 6


def test_bilinear_is_opencvs_and_keep_size_keeps_108_patches(cloudy_ndvi):
    frame = next(cloudy_ndvi.glob("*.tif"))
    source = read_raster(frame).pixels[0]
    sequoia_proc.simulate_altitude(frame, "out", to=[60, 100], from_height=30)
    for height in (60, 100):
        size = [round(side * 30 / height) for side in source.shape[::-1]]
        found = read_raster(f"out-{height}m/{frame.name}").pixels[0]
        np.testing.assert_array_equal(
            found, cv2.resize(source, size, interpolation=cv2.INTER_LINEAR)
        )
    sequoia_proc.simulate_altitude(frame, "same", to=100, keep_size=True)
    assert sequoia_proc.tile("same").kept == 108


@given(st.floats(0.1, 2.5), st.floats(0, 0.9), st.floats(0, 0.9))
def test_any_window_equals_that_part_of_the_whole(ratio, down, across):
    small = altitude.resized(layer_of(random_ndvi((61, 83))), altitude.shrunk((61, 83), ratio))
    top, left = int(down * small.shape[0]), int(across * small.shape[1])
    window = slice(top, min(top + 9, small.shape[0])), slice(left, small.shape[1])
    np.testing.assert_allclose(small.read(window), small.load().pixels[:, *window], atol=1e-3)


@pytest.mark.parametrize("method", ["bilinear", "optical"])
def test_a_map_keeps_its_place_and_no_data_does_not_bleed(method):
    ndvi = np.full((1200, 1500), 0.6, np.float32)
    ndvi[:, :500] = ndvi[700, 900] = -9999
    write_foreign("map.tif", ndvi, nodata=-9999)
    sequoia_proc.simulate_altitude("map.tif", "out", to=50, from_height=20, method=method)
    found = open_raster("out/map.tif")
    assert found.place.transform == pytest.approx((0.25, 0, 400_000, 0, -0.25, 4_290_000))
    pixels = found.load().pixels[0]
    assert np.isnan(pixels[:, :200]).all()
    np.testing.assert_allclose(pixels[:, 200:], 0.6, atol=1e-5)


def test_optical_averages_the_bands_before_the_ratio():
    stripes = np.tile(np.float32([[0.04, 0.12], [0.6, 0.15]])[:, None], (1, 120, 60))
    red, nir = stripes
    write_foreign("set/bands/a.tif", stripes, ["red", "nir"], placed=False)
    write_foreign("set/ndvi/a.tif", (nir - red) / (nir + red), placed=False)
    options = {"to": 100, "from_height": 25, "method": "optical"}

    def level(source, **more):
        result = sequoia_proc.simulate_altitude(source, "out", **options, **more)
        mean = read_raster("out/a.tif").pixels.mean()
        shutil.rmtree("out")
        return mean, bool(result.notes)

    mixed = pytest.approx((0.75 - 0.16) / (0.75 + 0.16), abs=0.005)
    assert level("set/ndvi") == level("set/bands", index="ndvi") == (mixed, False)
    write_foreign("set/bands/a.tif", stripes[::-1], ["red", "nir"], placed=False)
    assert level("set/ndvi") == (pytest.approx(0.493, abs=0.005), True)


def test_optical_goes_back_to_the_raw_frames_even_after_a_move(card):
    Path("project").mkdir()
    sequoia_proc.ndvi(card.rename("project/card"), "project/ndvi")
    Path("project").rename("moved")
    assert not sequoia_proc.simulate_altitude("moved/ndvi", to=90, method="optical").notes
    shutil.rmtree("moved/card")
    assert (
        "Only the index"
        in sequoia_proc.simulate_altitude("moved/ndvi", to=80, method="optical").notes[0]
    )


@pytest.mark.parametrize("name", ["a.JPG", "a.png"])
def test_photos_keep_their_tags_and_labels(name, run):
    exif = Image.Exif()
    exif[0x8825] = gps_tags(-33.5, 151.25, 80)
    xmp = xmp_packet(
        {"dji:RelativeAltitude": "+4.00"}, {"dji": "http://www.dji.com/drone-dji/1.0/"}
    )
    Path("photos/heading").mkdir(parents=True)
    Image.new("RGB", (400, 300), (40, 160, 60)).save(f"photos/heading/{name}", exif=exif, xmp=xmp)
    Path("photos/labels.csv").write_text("path,stage")
    known_height = [] if name == "a.JPG" else ["--from", 4]
    run("simulate-altitude", "photos", "--to", 20, "--method", "optical", *known_height)
    photo = open_photo(Path("photos-20m-optical/heading", name))
    assert photo.shape == (60, 80)
    assert (photo.provenance.latitude, photo.provenance.height_m) == (-33.5, 20)
    assert photo.load().pixels.mean((1, 2)) * 255 == pytest.approx([40, 160, 60], abs=2)
    assert Path("photos-20m-optical/labels.csv").exists()
