"""Mosaics, plots and zones."""

import json
import re
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyogrio
import pytest
import rasterstats
import shapely
from hypothesis import given
from hypothesis import strategies as st
from map_truth import map_errors, plot_errors, rough_flight
from PIL import ExifTags, Image
from rio_cogeo import cog_validate
from support import (
    COARSE_SCENE,
    DATA,
    SMALL_PANEL,
    needs_real_data,
    random_ndvi,
    shift_from_truth,
    table,
    write_foreign,
    write_outlines,
    write_photos,
)

import classify
import sequoia_proc
from sequoia_proc import InputError, OutputError, read_raster, write_raster
from sequoia_proc.cameras.tiff_writer import gps_tags
from sequoia_proc.io.crs import WGS84, reprojected, utm_zone
from sequoia_proc.io.outlines import read_boundaries
from sequoia_proc.mapping.cameras import Pinhole, PosedCamera
from sequoia_proc.synthetic.camera import SyntheticCamera
from sequoia_proc.synthetic.flight import to_degrees, write_plots

BOXES = [(1, -9, 8.03, -1), (10.02, -25, 29, -3.04), (25, -5, 35, -1), (90, 90, 95, 95)]


@pytest.fixture(scope="module")
def rough(tmp_path_factory):
    root = tmp_path_factory.mktemp("rough")
    flight = rough_flight(4, 7, scene=COARSE_SCENE, camera=SyntheticCamera(half_size=True))
    frames = sequoia_proc.ndvi(flight.write(root / "card"), root / "ndvi", **SMALL_PANEL)
    return flight, frames.flights[0].folder


def edited(folder, change):
    """A copy of a flight's frames, each passed through `change` with its number."""
    for number, path in enumerate(sorted(folder.glob("*.tif"))):
        write_raster(Path("ndvi", path.name), change(number, read_raster(path)))


def retagged(raster, **tags):
    return replace(raster, provenance=replace(raster.provenance, **tags))


def test_a_rough_flight_gives_a_true_map(rough, run, tmp_path):
    assert "28 frames matched" in run("mosaic", rough[1])
    path = Path("maps/2024-07-09.tif")
    internal, position = map_errors(COARSE_SCENE, path, count=60)
    assert internal.max() < 2
    assert np.median(position) < 1
    assert (
        np.abs(plot_errors(COARSE_SCENE, path, tmp_path)).max() < 0.015
    )  # 6 cm pixels mix rows and soil
    assert cog_validate(path, strict=True, quiet=True)[0]
    summary = json.loads(Path("maps/run.json").read_bytes())["maps"]["2024-07-09"]
    assert (summary["crs"], summary["overlap_difference"]["ndvi"] < 0.01) == ("EPSG:32654", True)
    assert summary["compass_error_deg"] == pytest.approx(20, abs=3)
    assert len(read_boundaries(path.with_suffix(".geojson")).shapes) == 28


def test_wrong_tags_water_and_glints(rough, run):
    def spoil(number, raster):
        if number == 9:
            raster.pixels[:] = -0.3
        if number == 17:
            raster.pixels[:, 150:300, 200:400] = np.nan
        raster = retagged(raster, yaw_deg=raster.provenance.yaw_deg + 150, height_m=60.0)
        faults = {3: {"latitude": None}, 5: {"latitude": 12.0}}
        return retagged(raster, **faults.get(number, {}))

    edited(rough[1], spoil)
    output = run("mosaic", "--resolution", 0.12)
    assert "27 frames matched, 1 placed from GPS, 0 left out" in output
    assert re.search(r"placed by their neighbours: \S+_0004, \S+_0006\.", output)
    assert "No sound GPS fix" in Path("maps/2024-07-09.html").read_text(encoding="utf-8")
    pixels = read_raster("maps/2024-07-09.tif").pixels[0]
    assert np.isfinite(pixels[150:-150, 150:-150]).all()
    assert np.nanmin(pixels[150:-150, 150:-150]) > 0
    assert np.median(map_errors(COARSE_SCENE, "maps/2024-07-09.tif", 64, count=40)[0]) < 1


def test_frames_that_match_nothing_are_placed_from_their_tags(rough):
    edited(rough[1], lambda n, raster: replace(raster, pixels=np.full_like(raster.pixels, n)))
    result = sequoia_proc.mosaic(resolution=0.1)
    assert result.maps[0].summary["from_gps"] == 28
    assert "several metres off" in result.notes[0]
    values = read_raster(result.maps[0].path).pixels
    assert (np.abs(values - values.round()) < 1e-4).sum() > 0.7 * np.isfinite(values).sum()


def test_stacks_and_other_flights_get_maps_of_their_own(cloudy_stacks, cloudy_ndvi, tmp_path):
    first, second = (
        sequoia_proc.mosaic(s, resolution=0.1).maps[0] for s in (cloudy_ndvi, cloudy_stacks)
    )
    assert [path.name for path in (first.path, second.path)] == [
        "2024-07-09.tif",
        "2024-07-09-stack.tif",
    ]
    write_plots(Path("p.geojson"), {"B2": COARSE_SCENE.plot_corners()["B2"]})
    rows = sequoia_proc.plots("maps", "p.geojson").rows
    assert {row["band"] for row in rows} == {"green", "red", "red_edge", "nir", "ndvi"}
    assert (
        np.ptp([row["mean"] for row in rows if row["band"] == "ndvi"]) < 0.025
    )  # a pixel mixes rows and soil
    index, stack = read_raster(first.path), read_raster(second.path)
    assert index.place == stack.place
    again = sequoia_proc.compute_index("ndvi", {b: stack.band(b) for b in ("red", "nir")})
    assert (
        np.hypot(*shift_from_truth(again[100:300, 100:300], index.pixels[0, 100:300, 100:300]))
        < 0.2
    )


@needs_real_data
@pytest.mark.parametrize(
    ("name", "travelled"), [("sequoia-fields", True), ("rededge-panel", False)]
)
def test_real_flights(name, travelled):
    result = sequoia_proc.mosaic(sequoia_proc.ndvi(DATA / name).output)
    summary = result.maps[0].summary
    assert (summary["from_gps"], summary["heading_from_gps"]) == (0, travelled)
    assert summary["tie_error_px"] <= 2
    assert any("rests on the compass" in note for note in result.notes) != travelled


@given(st.floats(-180, 180), st.floats(-79, 83))
def test_every_place_lies_within_its_zone(longitude, latitude):
    ((east, north),) = reprojected(
        np.array([[longitude, latitude]]), WGS84, utm_zone(longitude, latitude)
    )
    assert 160_000 < east < 840_000
    assert 0 <= north <= 10_000_000


@given(st.floats(-3, 3), st.floats(0, 0.5))
def test_a_camera_that_pitches_looks_ahead(yaw, pitch):
    camera = PosedCamera(
        Pinhole(500, (0, 0), (9, 9)), np.array([5, 7, 30, yaw, pitch, 0]), np.zeros(6)
    )
    ahead = 30 * np.tan(pitch) * np.array([np.sin(yaw), np.cos(yaw)])
    np.testing.assert_allclose(camera.pixels(np.append(np.add(ahead, (5, 7)), 0)), 0, atol=1e-6)


@pytest.mark.parametrize(
    ("suffix", "crs"),
    [(".geojson", WGS84), (".gpkg", "EPSG:3857"), (".shp", "EPSG:32653"), (".kml", WGS84)],
)
def test_plots_agree_with_another_library(suffix, crs):
    pixels = random_ndvi((300, 300))
    pixels[20:60, 20:60] = -9999
    source = write_foreign("odm_20240801.tif", pixels, nodata=-9999)
    drawn = read_boundaries(write_outlines("drawn.json", BOXES, Name=["a", "b", "c", "d"]))
    columns = {"Name": np.array(list("abcd"), object), "mean": np.array([1.5, 2, 3, 4])}
    shapes = shapely.to_wkb(drawn.in_crs(crs))
    pyogrio.raw.write(
        f"p{suffix}",
        shapes,
        [*columns.values()],
        [*columns],
        crs=crs,
        geometry_type="Polygon",
        driver="LIBKML" if suffix == ".kml" else None,
    )
    result = sequoia_proc.plots(source, f"p{suffix}")
    names = ["mean", "median", "std", "count"]
    expected = rasterstats.zonal_stats(list(drawn.in_crs("EPSG:32654")[:3]), source, stats=names)
    for row, other in zip(result.rows, expected, strict=False):
        found = [row[name] for name in (*names[:3], "pixels")]
        assert found == pytest.approx([other[name] for name in names], abs=2e-6)
    rows = table("plots.csv")
    assert [float(row["valid_share"]) for row in rows] == pytest.approx(
        [5 / 7, 1, 0.5, 0], abs=0.01
    )
    assert (rows[1]["plot"], rows[1]["date"], float(rows[1]["plot_mean"])) == ("b", "2024-08-01", 2)
    assert float(rows[1]["cover"]) == pytest.approx(0.5 / 1.1, abs=0.01)
    assert "such as d" in result.notes[0]


def test_plots_keep_text_as_text_and_never_replace_the_users_table(run):
    write_foreign("map.tif", random_ndvi((300, 300)))
    write_outlines("p.geojson", BOXES[:2], plot=["=1+1", "<script>x</script>"])
    Path("plots.csv").write_text("mine")
    with pytest.raises(OutputError, match="not written by this program"):
        sequoia_proc.plots("map.tif", "p.geojson")
    for _ in range(2):
        run("plots", "map.tif", "p.geojson", "-o", "out.csv")
    assert table("out.csv")[0]["plot"] == "'=1+1"
    assert "<script>x" not in Path("out.html").read_text(encoding="utf-8")
    write_outlines("p.geojson", BOXES[3:])
    assert "No plot" in run("plots", "map.tif", "p.geojson", "-o", "out.csv", status=1)
    assert len(table("out.csv")) == 2


def test_the_demo_ends_with_maps_plots_and_stages(demo):
    rows = [row for row in table(demo / "plots.csv") if row["plot"] == "8"]
    stages = [row["stage"] for row in table(demo / "patches/labels.csv")]
    assert [row["stage"] for row in rows if row["band"] == "stage"] == stages
    assert np.argmax([float(row["mean"]) for row in rows if row["band"] == "ndvi"]) == 2
    assert (demo / "plots.html").read_text(encoding="utf-8").count("series lines") == 25
    assert (len(table(demo / "season.csv")), rows[0]["block"]) == (24, "2")


def test_a_boundary_keeps_the_patches_of_frames_inside_it(rough):
    flight, folder = rough
    write_plots(Path("field.geojson"), {"field": np.array([(-9, -9), (9, -9), (9, 9), (-9, 9)])})
    sequoia_proc.tile(folder, boundary="field.geojson", size=20, crop="full", sample=6)
    reach = []
    for name, rows in corners_by_capture().items():
        ground = np.abs(flight.ground_under(int(name[-4:]), read_raster(folder / f"{name}.tif")))
        reach += [ground[:, top : top + 20, left : left + 20].max() for top, left in rows]
    assert 8 < max(reach) < 10


def corners_by_capture():
    found = {}
    for row in table("patches/patches.csv"):
        found.setdefault(row["capture"], []).append((int(row["top"]), int(row["left"])))
    return found


def test_zones_follow_photos_through_the_season(weights):
    photos = write_photos("all", {"green": 3, "yellow": 3})
    classify.train(photos, weights=weights, stages="green,yellow", epochs=3)
    Path("survey").mkdir()
    visits = [
        (-5, 1, "green"),
        (-5, 9, "green"),
        (5, 1, "green"),
        (5, 9, "yellow"),
        (90, 1, "green"),
    ]
    for number, (east, day, stage) in enumerate(visits):
        exif = Image.Exif()
        exif[ExifTags.IFD.GPSInfo] = gps_tags(*to_degrees(np.array([east, 0]))[::-1], None)
        exif[ExifTags.IFD.Exif] = {ExifTags.Base.DateTimeOriginal: f"2024:07:0{day} 10:00:00"}
        Image.open(photos / stage / "0.jpg").save(f"survey/{number}.jpg", exif=exif, quality="keep")
    square = np.array([(-4, -4), (4, -4), (4, 4), (-4, 4)])
    places = {"west": (-5, 0), "east": (5, 0), "far": (0, 50)}
    write_plots(Path("z.geojson"), {name: square + at for name, at in places.items()})
    result = classify.predict("survey", zones="z.geojson", series="zone")
    found = [
        (r["zone"], r["date"][-1:], r["best_guess"], r["count"])
        for r in table("predictions/zones.csv")
    ]
    assert found == [
        ("west", "1", "green", "1"),
        ("west", "9", "green", "1"),
        ("east", "1", "green", "1"),
        ("east", "9", "yellow", "1"),
        ("far", "", "", "0"),
    ]
    assert table("predictions/season.csv")[1]["entered_by"] == "2024-07-09"
    assert "1 sample(s) are in no zone" in result.notes[0]
    with pytest.raises(InputError, match="no GPS"):
        classify.predict(photos, zones="z.geojson")


def test_zones_place_each_patch_of_a_frame(demo):
    found = classify.predict(demo / "patches", zones=demo / "plots.geojson", pictures=False)
    zones = found.predictions.groupby("path")["zone"].nunique()
    assert zones.min() >= 3
    assert {
        row["stage"] for row in table("predictions/zones.csv") if row["date"] == "2024-07-24"
    } == {"booting"}


def test_a_changed_flight_replaces_its_map_and_a_users_own_map_counts(cloudy_ndvi):
    edited(cloudy_ndvi, lambda _, raster: raster)
    sequoia_proc.mosaic(resolution=0.2)
    for path in sorted(Path("ndvi").glob("*.tif"))[:3]:
        path.unlink()
    with pytest.raises(OutputError, match="could not be made again"):
        sequoia_proc.mosaic(resolution=0.2)
    sequoia_proc.mosaic(resolution=0.2, force=True)
    assert [path.name for path in Path("maps").glob("*.tif")] == ["2024-07-09.tif"]
    write_foreign("maps/mine.tif", random_ndvi((9, 9)))
    write_plots(Path("p.geojson"), COARSE_SCENE.plot_corners())
    assert sequoia_proc.plots("maps", "p.geojson").maps == 2
    shutil.copy("maps/2024-07-09.tif", "maps/copy.tif")
    with pytest.raises(InputError, match="counted twice"):
        sequoia_proc.plots("maps", "p.geojson")


def test_untidy_outlines_and_a_scale_for_one_map_of_two():
    pixels = np.full((100, 100), 0.1, "f4")
    pixels[10:30, 10:30] = 0.8
    maps = [
        write_foreign("a.tif", pixels),
        write_foreign("b.tif", (pixels * 250).round().astype("u1")),
    ]
    spiked = [(1, -1), (3, -1), (9, -1), (3, -1), (3, -3), (1, -3)]
    shapes = [shapely.Polygon(np.add(spiked, (400_000, 4_290_000)))] * 2
    features = [
        {"type": "Feature", "properties": own, "geometry": shape.__geo_interface__}
        for own, shape in zip(({"plot": "1.0", "tags": ["x", "y"]}, {}), shapes, strict=True)
    ]
    crs = {"type": "name", "properties": {"name": "EPSG:32654"}}
    Path("p.json").write_text(
        json.dumps({"type": "FeatureCollection", "crs": crs, "features": features})
    )
    rows = sequoia_proc.plots(maps, "p.json", scale=0.004).rows
    assert [(row["plot"], row["pixels"], row["mean"]) for row in rows] == [
        ("1.0", 400, 0.8),
        ("no. 2", 400, 0.8),
    ] * 2
    assert rows[0]["tags"] == "x, y"


def test_a_zipped_folder_with_a_shapefile():
    Path("field").mkdir()
    shapes = shapely.to_wkb([shapely.box(0, 0, 1, 1)])
    pyogrio.raw.write("field/p.shp", shapes, [], [], crs=WGS84, geometry_type="Polygon")
    assert read_boundaries(Path(shutil.make_archive("p", "zip", ".", "field"))).names() == ["1"]


def test_two_fields_of_one_outing_get_a_map_each(cloudy_ndvi):
    for number, path in enumerate(sorted(cloudy_ndvi.glob("*.tif"))):
        raster = read_raster(path)
        known = raster.provenance
        later = {"latitude": known.latitude + 0.008, "time": known.time.replace("T01", "T02")}
        write_raster(f"ndvi/a{number}.tif", raster)
        write_raster(f"ndvi/b{number}.tif", retagged(raster, **later))
    maps = sequoia_proc.mosaic(resolution=0.2).maps
    assert [(own.path.stem, own.summary["matched"]) for own in maps] == [
        ("2024-07-09", 4),
        ("2024-07-09-field2", 4),
    ]
