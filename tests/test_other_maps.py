"""Maps and outlines as other programs save them."""

from pathlib import Path

import numpy as np
import pytest
import tifffile
from rasterio.crs import CRS
from support import random_ndvi, table, write_foreign, write_outlines

import sequoia_proc
from classify.loading import load
from sequoia_proc.io.outlines import read_boundaries
from sequoia_proc.io.reading import open_raster

FLAT = np.full((100, 100), 0.5, "f4")


@pytest.fixture
def outlines():
    return write_outlines("p.geojson", [(1, -3, 3, -1), (1, -9, 3, -7)])


@pytest.mark.parametrize(
    ("name", "band", "date"),
    [
        ("red_farm_2024-8-1", "ndvi", "2024-08-01"),
        ("01.08.2024_reflectance_red edge", "red_edge", "2024-08-01"),
        ("NDRE_2024_1_30m", "ndre", ""),
        ("ndvi_nir_red", "ndvi", ""),
        ("village_green", "ndvi", ""),
        ("FieldNDRE", "ndre", ""),
    ],
)
def test_a_name_tells_the_band_and_the_date(outlines, name, band, date):
    row = sequoia_proc.plots(write_foreign(f"{name}.tif", FLAT), outlines).rows[0]
    assert (row["band"], row["date"], row["mean"]) == (band, date, 0.5)


def test_files_of_single_bands_are_not_taken_for_ndvi(card):
    files = sequoia_proc.reflectance(card, per_band=True, calibration="sun").output.rglob("*.tif")
    assert {open_raster(path).bands[0] for path in files} == {"green", "red", "red_edge", "nir"}


def test_a_map_that_is_cut_off_is_left_out_whole(outlines, run):
    write_foreign("maps/whole.tif", FLAT)
    tifffile.imwrite("maps/cut.tif", random_ndvi((100, 100)), rowsperstrip=10)
    Path("maps/cut.tif").write_bytes(Path("maps/cut.tif").read_bytes()[:25_000])
    place_beside(Path("maps/cut.tif"))
    assert "cut.tif is damaged" in run("plots", "maps", outlines, status=3)
    assert [row["map"] for row in table("plots.csv")] == ["whole"] * 2


def place_beside(path):
    path.with_suffix(".tfw").write_text("0.1\n0\n0\n-0.1\n400000.05\n4289999.95\n")
    path.with_suffix(".prj").write_text(CRS.from_epsg(32654).to_wkt(version="WKT1_ESRI"))


def test_world_and_projection_files_place_a_map(outlines):
    tifffile.imwrite("map.tif", np.tile(FLAT, (7, 7)))
    assert sequoia_proc.tile("map.tif").kept == 108  # a frame's crop
    place_beside(Path("map.tif"))
    assert sequoia_proc.tile("map.tif").kept == 196
    assert [row["pixels"] for row in sequoia_proc.plots("map.tif", outlines).rows] == [400, 400]


def test_folders_paths_and_pins_from_google_earth():
    ring = "<coordinates>0,0 1,0 1,1 0,0</coordinates>"
    outside = f"<outerBoundaryIs><LinearRing>{ring}</LinearRing></outerBoundaryIs>"
    shapes = {
        "A": f"<Polygon>{outside}</Polygon>",
        "B": f"<LineString>{ring}</LineString>",
        "C": "<Point><coordinates>0,0</coordinates></Point>",
    }
    folders = "".join(
        f"<Folder><name>{name}</name><Placemark><name>1</name>{shape}</Placemark></Folder>"
        for name, shape in shapes.items()
    )
    Path("p.kml").write_text(f"<kml><Document>{folders}</Document></kml>")
    found = read_boundaries(Path("p.kml"))
    assert found.table("plot", []) == {f"{name} 1": {"layer": name, "Name": "1"} for name in "AB"}
    assert "1 feature(s)" in found.notes[1]


def test_a_photo_of_16_bits_is_a_photo():
    Path("photos").mkdir()
    tifffile.imwrite("photos/a.tif", np.full((60, 80, 3), 0x8080, "u2"), photometric="rgb")
    assert (load(Path("photos")).pixels(np.arange(1)) == 128).all()


def test_a_scale_for_fractions_is_applied(outlines):
    rows = sequoia_proc.plots(write_foreign("a.tif", FLAT), outlines, scale=2, offset=-1).rows
    assert rows[0]["mean"] == 0
