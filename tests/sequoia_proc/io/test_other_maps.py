"""Maps and outlines as other programs save them."""

from pathlib import Path

import numpy as np
import pyogrio
import pytest
import rasterio
import shapely
import tifffile
from rasterio.crs import CRS
from support import random_ndvi, table, write_foreign, write_outlines, write_photos

import sequoia_proc
from classify.data.loading import load
from sequoia_proc.errors import InputError
from sequoia_proc.io.decoding import Decoder
from sequoia_proc.io.outlines import read_boundaries
from sequoia_proc.io.reading import open_raster, read_raster

FLAT = np.full((100, 100), 0.5, "f4")


@pytest.fixture
def outlines():
    return write_outlines("p.geojson", [(1, -3, 3, -1), (1, -9, 3, -7)])


@pytest.mark.parametrize(
    ("name", "band", "date"),
    [
        ("red_farm_2024-8-1", "band1", "2024-08-01"),
        ("x_index_red", "red", ""),
        ("x_transparent_reflectance_lwir", "lwir", ""),
        ("LCI", "lci", ""),
        ("result_RedEdge", "red_edge", ""),
        ("ndvi_trial_index_ndre", "ndre", ""),
        ("ndvi_trial_chm", "band1", ""),
        ("north_ndvi_15Aug2024", "ndvi", "2024-08-15"),
        ("2024-06-01_project/f_15-08-2024", "band1", "2024-08-15"),
        ("2024-06-01_project/f_05-08-2024", "band1", ""),
        ("2024-08-05/f_05-08-2024", "band1", "2024-08-05"),
        ("20240601/f", "band1", "2024-06-01"),
        ("01.08.2024_reflectance_red edge", "red_edge", "2024-08-01"),
        ("NDRE_2024_1_30m", "ndre", ""),
        ("ndvi_nir_red", "band1", ""),
        ("village_green", "band1", ""),
        ("FieldNDRE", "ndre", ""),
    ],
)
def test_a_name_tells_the_band_and_the_date(outlines, name, band, date):
    row = sequoia_proc.plots(write_foreign(f"{name}.tif", FLAT, [""]), outlines).rows[0]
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


def bands_of(pixels, descriptions, **profile):
    return read_raster(write_foreign("x.tif", pixels, descriptions, **profile)).bands


def test_what_a_file_states_wins_and_the_rest_is_numbered(outlines):
    stack, rng = np.tile(FLAT, (5, 1, 1)), np.random.default_rng(0)
    assert bands_of(stack, ["Reflectance"] * 5) == tuple(f"band{n}" for n in range(1, 6))
    bytes_ = rng.integers(1, 250, (4, 100, 100), np.uint8)
    assert bands_of(bytes_[:3], ["NIR", "Red", "Green"]) == ("nir", "red", "green")
    assert bands_of(bytes_, ["Red", "Green", "Blue", "NIR (840 nm)"])[3] == "nir"
    bytes_[3] = np.where(np.arange(100) < 20, 0, 255)
    for profile in ({}, {"photometric": "rgb", "alpha": "unspecified"}):
        assert bands_of(bytes_, [""] * 4, **profile) == ("r", "g", "b")
        assert sequoia_proc.plots("x.tif", outlines).rows[0]["valid_share"] == pytest.approx(0.5)


def test_bands_names_what_does_not_say(outlines, run):
    write_foreign("a.tif", np.array([FLAT / 5, FLAT]))
    assert "--bands" in run("plots", "a.tif", outlines)
    assert "--bands names 1" in run("plots", "a.tif", outlines, "--bands", "ndvi", status=1)
    run("plots", "a.tif", outlines, "--bands", "Red, NIR")
    assert float(table("plots.csv")[2]["mean"]) == pytest.approx(2 / 3)
    with pytest.raises(InputError, match="says that it holds ndvi, not ndre"):
        read_raster(write_foreign("b.tif", FLAT), bands="ndre")


@pytest.mark.parametrize("stored", [FLAT * 100, (FLAT * 4000).astype("i2")], ids=["float", "whole"])
def test_an_index_in_another_scale_is_asked_about(stored):
    with pytest.raises(InputError, match="--scale"):
        read_raster(write_foreign("a.tif", stored))
    assert read_raster("a.tif", scale=0.5 / stored.max()).pixels == pytest.approx(0.5)


@pytest.mark.parametrize(
    ("ground", "fill"),
    [
        (FLAT, 0),
        (FLAT, 9999),
        (random_ndvi((100, 100)), -0.5),
        (np.multiply.outer([1638, 14745], np.ones((100, 100))).astype("u2"), 65535),
    ],
)
def test_an_undeclared_background_is_not_ground(ground, fill, outlines):
    pixels = ground.copy()
    pixels[..., :15] = fill
    names = ["red", "nir"] if ground.ndim == 3 else None
    result = sequoia_proc.plots(write_foreign("a.tif", pixels, names), outlines)
    assert result.rows[0]["valid_share"] == pytest.approx(0.75)
    assert result.rows[0]["mean"] == pytest.approx(
        ground.reshape(-1, 100, 100)[0, 10:30, 15:30].mean()
    )
    assert "--nodata" in result.notes[0]


def test_a_value_like_the_background_stays_where_it_is_ground():
    pixels = random_ndvi((900, 900))
    pixels[:200] = pixels[500:520, 500:520] = 0
    assert np.isnan(read_raster(write_foreign("a.tif", pixels)).pixels).sum() == 200 * 900
    assert np.isfinite(read_raster("a.tif", nodata=np.nan).pixels).all()


def test_noise_below_zero_makes_no_index_and_small_values_keep_their_figures(outlines):
    stack = np.array([FLAT * 2.8e-6, FLAT * 2.52e-5])
    stack[0, 10:12] = -1.25e-5
    rows = sequoia_proc.plots(write_foreign("a.tif", stack, ["red", "nir"]), outlines).rows
    assert (rows[2]["mean"], rows[2]["pixels"]) == (pytest.approx(0.8), 360)
    assert table("plots.csv")[3]["mean"] == "1.4e-06"


def test_a_grid_without_a_datum_is_refused_and_mercator_metres_are_not_ground_metres(outlines):
    grid = "+proj=tmerc +lat_0=49 +lon_0=-2 +k=0.9996012717 +x_0=400000 +ellps=airy"
    with rasterio.open(write_foreign("a.tif", FLAT), "r+") as dataset:
        dataset.crs = grid
    with pytest.raises(InputError, match=r"a\.tif .* no known datum.*EPSG"):
        sequoia_proc.plots("a.tif", outlines)
    with rasterio.open("a.tif", "r+") as dataset:
        dataset.crs, dataset.transform = "EPSG:3857", rasterio.Affine(0.1, 0, 0, 0, -0.1, 7_170_156)
    assert 50 * open_raster("a.tif").pixel_m == pytest.approx(2.94, abs=0.01)


@pytest.mark.parametrize(
    ("typed", "named"),
    [
        ([3, 4, 4, 1], ["3", "4 (1)", "4 (2)", "1"]),
        (["24-01-01", "24-01-02"], None),
        (["01:02", "01:03"], None),
    ],
)
def test_plots_keep_their_names(typed, named):
    Path("wow!").mkdir()
    boxes = [(n, 0, n + 1, 1) for n in range(len(typed))]
    path = write_outlines("wow!/p.geojson", boxes, plot=typed, id=range(len(typed)))
    assert read_boundaries(path).names() == (named or typed)


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_a_shapefile_that_has_lost_its_side_files(encoding):
    shapes, names = shapely.to_wkb([shapely.box(0, 0, 1, 1)]), [np.array(["Süd"], object)]
    options = {"crs": "EPSG:4326", "geometry_type": "Polygon", "encoding": encoding}
    pyogrio.raw.write("p.shp", shapes, names, ["plot"], **options)
    Path("p.cpg").unlink()
    assert read_boundaries(Path("p.shp")).names() == ["Süd"]
    Path("p.dbf").unlink()
    with pytest.raises(InputError, match=r"lacks its \.dbf"):
        read_boundaries(Path("p.shp"))


def test_every_image_that_is_not_used_is_counted(run):
    write_photos("in", {"a": 2})
    Path("in/a/drone.DNG").write_bytes(b"II*\0")
    assert "1 DNG file(s)" in run("simulate-altitude", "in", "--from", 4, "--to", 8, status=3)
    write_foreign("in/wow!/map.tif", FLAT)
    assert "2 JPG file(s)" in run("tile", "in", status=3)


def test_a_striped_map_is_unpacked_once_for_a_row_of_plots(monkeypatch):
    pixels, reads, read = random_ndvi((100, 400)), [], Decoder.__call__
    monkeypatch.setattr(Decoder, "__call__", lambda *given: reads.append(given) or read(*given))
    boxes = [(x, -y - 2, x + 1, -y) for x in range(0, 40, 2) for y in (1, 5)]
    rows = sequoia_proc.plots(
        write_foreign("a.tif", pixels, compress="lzw"), write_outlines("p.json", boxes)
    ).rows
    assert len(reads) == 2 + 1 + 1  # also for the soil's threshold, and for the page
    means = [
        pixels[-10 * north : -10 * south, 10 * x : 10 * x + 10].mean()
        for x, south, _, north in boxes
    ]
    assert [row["mean"] for row in rows] == pytest.approx(means, abs=1e-6)
