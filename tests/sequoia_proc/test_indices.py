"""`index`, from every kind of source."""

from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from support import PANEL, write_foreign, write_outlines

import sequoia_proc
from sequoia_proc import InputError, read_raster

OWN = "wide=(0.2*nir-red)/(0.2*nir+red)"


def test_one_pass_over_raw_frames_gives_what_stacks_and_single_runs_do(
    cloudy, cloudy_stacks, cloudy_ndvi
):
    result = sequoia_proc.index(["ndvi", "ndre", "savi", OWN], cloudy[1], **PANEL)
    assert [flight.product for flight in result.flights] == ["ndvi", "ndre", "savi", "wide"]
    rasters = sequoia_proc.index(f"ndre,savi,{OWN}", cloudy_stacks, "again").rasters
    assert len(rasters) == 12
    for path in rasters:
        raw = read_raster(Path(path.parent.name, "2024-07-09", path.name))
        np.testing.assert_allclose(read_raster(path).pixels, raw.pixels, atol=1e-6)
        assert raw.provenance.formula == (OWN if raw.bands == ("wide",) else None)
    single = read_raster(cloudy_ndvi / path.name).pixels
    assert np.nanmean(abs(read_raster(Path("ndvi/2024-07-09", path.name)).pixels - single)) < 0.003
    assert "Nothing has changed" in sequoia_proc.index(result.product, cloudy[1], **PANEL).notes[-1]


def test_a_source_says_what_it_lacks(card, run):
    assert "no blue band, which evi needs" in run("index", "ndvi,evi", card, status=1)
    run("reflectance", card, "--calibration", "sun")
    assert "not calibrated" in run("index", "x=nir-red", "reflectance", status=1)
    run("index", "x=nir-red", "reflectance", "--calibration", "sun")
    assert read_raster(next(Path("x").glob("*/*.tif"))).provenance.limits("x") == ["relative"]
    assert "Left out" in run("index", "ndre,exg", "reflectance", status=3)


def test_another_programs_map_with_a_file_for_each_band(run):
    noise = np.random.default_rng(0).integers(0, 100, (700, 1300)).astype("u2")
    for band, level in {"red": 500, "red edge": 2500, "nir": 5000}.items():
        write_foreign(f"pix/f_transparent_reflectance_{band}.tif", level + noise, [""])
    run("index", "ndre", "pix")
    made = read_raster("ndre/f_transparent_reflectance.tif")
    np.testing.assert_allclose(made.band("ndre"), 2500 / (7500 + 2.0 * noise), atol=1e-6)
    assert made.place.transform[2] == 400_000
    assert "--scale" in run("index", "savi", "pix", status=1)
    run("index", "savi", "pix", "--scale", 0.0001)
    (row,) = sequoia_proc.plots("savi", write_outlines("p.json", [(1, -9, 8, -1)])).rows
    assert row["mean"] == pytest.approx(1.5 * 0.45 / 1.06, abs=0.001)


def test_photos_give_colour_indices_and_say_so():
    Image.new("RGB", (40, 30), (50, 100, 40)).save("a.png")
    (path,) = sequoia_proc.index("exg", "a.png").rasters
    made = read_raster(path)
    assert made.pixels == pytest.approx(110 / 190)
    assert made.provenance.limits("exg") == ["colour"]
    with pytest.raises(InputError, match="no red_edge band"):
        sequoia_proc.index("ndre", "a.png")
