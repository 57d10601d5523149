from pathlib import Path

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import random_ndvi, write_foreign, write_outlines

import sequoia_proc
from sequoia_proc import InputError, Raster, read_patches, read_raster
from sequoia_proc.io.raster import Layer
from sequoia_proc.io.reading import open_raster
from sequoia_proc.patches.tiling import Tiling, cut


def put_together(store, shape):
    canvas = np.full(shape, np.nan, np.float32)
    for row in store.rows():
        top, left = int(row["top"]), int(row["left"])
        canvas[top : top + 50, left : left + 50] = store.pixels[int(row["index"]), 0]
    return canvas


def test_a_frame_gives_the_studys_108_traceable_patches(cloudy_ndvi):
    frame = next(cloudy_ndvi.glob("*.tif"))
    assert sequoia_proc.tile(frame).kept == 108
    source = read_raster(frame).pixels[0]
    top, left = (source.shape[0] - 450) // 2, (source.shape[1] - 600) // 2
    centre = np.s_[top : top + 450, left : left + 600]
    np.testing.assert_array_equal(
        put_together(read_patches(), source.shape)[centre], source[centre]
    )
    last = list(read_patches().rows())[-1]
    assert [last[key] for key in ("flight", "capture", "row", "col", "date")] == [
        *("2024-07-09", frame.stem, "8", "11", "2024-07-09")
    ]
    assert (last["calibration"], last["simulated"]) == ("panel+sun", "")
    assert float(last["size_m"]) == pytest.approx(50 * 30 / 1063, rel=0.05)


@given(st.integers(1, 90), st.integers(1, 90), st.integers(1, 20), st.integers(1, 25))
def test_every_patch_is_its_place_in_the_source(rows, columns, size, stride):
    pixels = random_ndvi((2, rows, columns))
    layer, tiling = Layer.of(Raster(pixels, ("a", "b"))), Tiling(size, stride, "full")
    parts = [cut(layer, tiling, part) for part in tiling.parts(layer)]
    fitting = [max(0, (side - size) // stride + 1) for side in (rows, columns)]
    assert sum(len(part.places) for part in parts) == np.prod(fitting)
    for part in parts:
        for patch, (_, _, top, left) in zip(part.pixels, part.places, strict=True):
            assert np.array_equal(patch, pixels[:, top : top + size, left : left + size])


@pytest.mark.parametrize("layout", [{}, {"tiled": True, "compress": "lzw"}], ids=str)
def test_a_map_is_tiled_whole(layout):
    ndvi = random_ndvi((2100, 2150))
    assert sequoia_proc.tile(write_foreign("map.tif", ndvi, **layout)).kept == 42 * 43
    np.testing.assert_array_equal(put_together(read_patches(), ndvi.shape), ndvi)
    assert next(read_patches().rows())["size_m"] == "5.0"


@pytest.mark.parametrize(
    ("dtype", "factor", "fill", "tags", "options"),
    [
        ("float32", 1, -10000, {"nodata": -10000}, {}),
        ("float32", 1, -9999, {}, {}),
        ("float64", 1, -1.7e308, {"nodata": -1.7e308}, {}),
        ("int16", 10000, -32768, {"nodata": -32768}, {"scale": 1e-4}),
        ("int16", 1000, 32767, {"nodata": 32767, "scales": [0.001]}, {}),
        ("int16", 1000, 5555, {}, {"scale": 0.001, "nodata": 5555}),
    ],
)
def test_scaled_integers_and_any_no_data(dtype, factor, fill, tags, options):
    ndvi = random_ndvi((50, 150)).round(3)
    stored = (ndvi.astype(float) * factor).round(3 if factor == 1 else 0).astype(dtype)
    stored[:5, :50] = stored[:6, 50:100] = fill  # 10 % and 12 % of a patch
    result = sequoia_proc.tile(write_foreign("map.tif", stored, **tags), **options)
    assert (result.kept, result.with_gaps) == (2, 1)
    ndvi[:5, :50] = ndvi[:, 50:100] = np.nan
    np.testing.assert_allclose(put_together(read_patches(), ndvi.shape), ndvi, atol=1e-6)


def test_bytes_of_unknown_meaning_raw_frames_and_mixed_kinds_are_refused(small_card):
    with pytest.raises(InputError, match="--scale"):
        sequoia_proc.tile(write_foreign("bytes.tif", np.full((50, 50), 200, np.uint8)))
    with pytest.raises(InputError, match="raw frame"):
        sequoia_proc.tile(small_card)
    write_foreign("mixed/a.tif", random_ndvi((50, 50)))
    write_foreign("mixed/b.tif", random_ndvi((2, 50, 50)), ["Red", "NIR"])
    with pytest.raises(InputError, match="holds red, nir"):
        sequoia_proc.tile("mixed")


def test_masks_polygons_and_boundaries():
    source = write_foreign("map.tif", random_ndvi((100, 200)))
    mask = np.full((50, 100), 255, np.uint8)
    mask[:, 30:32] = 0
    cv2.imwrite("mask.png", mask)
    write_foreign("mask.tif", cv2.resize(mask, (200, 100), interpolation=cv2.INTER_NEAREST), [""])
    write_outlines("field.geojson", [(9, -11, 21, 1)])
    for option, columns in (
        ({"mask": "mask.png"}, {"0", "2", "3"}),
        ({"mask": "mask.tif"}, {"0", "2", "3"}),
        ({"polygon": "0,0 120,0 120,100 0,100"}, {"0", "1"}),
        ({"boundary": "field.geojson"}, {"2", "3"}),
    ):
        assert sequoia_proc.tile(source, **option).outside == 8 - 2 * len(columns)
        assert {row["col"] for row in read_patches().rows()} == columns


def test_sample_exclude_and_files(run):
    for flight, number in np.ndindex(2, 5):
        write_foreign(f"in/day{flight}/f{number}.tif", random_ndvi((50, 100), number), placed=False)
    Path("in/day0/broken.tif").write_bytes(b"II*\0junk")

    def frames(*options):
        assert "broken.tif" in run("tile", "in", *options, status=3)
        return sorted({(row["flight"], row["capture"]) for row in read_patches().rows()})

    assert len(frames("--exclude", "F1", "--exclude", "day1/f[23]")) == 6
    assert frames("--sample", 2) != frames("--sample", 2, "--seed", 1)
    chosen = frames("--sample", 2)
    assert len(chosen) == 4
    assert frames("--sample", 2, "--files") == chosen
    patch = open_raster(Path("patches", *chosen[0], "r000_c001.tif")).load()
    np.testing.assert_array_equal(patch.pixels, read_patches().pixels[1])
    Path("patches/labels.csv").write_text("mine")
    frames()
    assert not list(Path("patches").rglob("*.tif"))
    assert Path("patches/labels.csv").exists()
