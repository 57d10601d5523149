"""Input that is damaged or hostile is refused quickly, and users' text stays text."""

import base64
import pickle
import random
import re
import shutil
import struct
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
import tifffile
from documented_cameras import write_dji
from hardship import mutated
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from PIL.ExifTags import Base
from support import edit_tags, random_ndvi, small_flight, write_foreign, write_photos

import classify
import sequoia_proc
from classify.model.card import DEMO_MODEL
from sequoia_proc import FrameError, InputError, read_frame, read_raster
from sequoia_proc.cameras import sequoia
from sequoia_proc.cameras.tags import Tags, read_tags
from sequoia_proc.cameras.tiff_writer import write_camera_tiff
from sequoia_proc.io import tables
from sequoia_proc.io.outlines import read_boundaries
from sequoia_proc.io.raster import Raster
from sequoia_proc.io.writing import write_raster
from sequoia_proc.sources.photos import open_photo
from sequoia_proc.synthetic.route import Pose

ENTITIES = "".join(f'<!ENTITY e{n} "{f"&e{n - 1};" * 10}">' for n in range(1, 10))
BOMB = f'<!DOCTYPE x [<!ENTITY e0 "ha">{ENTITIES}]><x>&e9;</x>'


def refused_cheaply(action, cause):
    tracemalloc.start()
    try:
        with pytest.raises(InputError, match=cause):
            action()
        assert tracemalloc.get_traced_memory()[1] < 30e6
    finally:
        tracemalloc.stop()


def claim_size(path, side):
    with tifffile.TiffFile(path, mode="r+") as tiff:
        for name in ("ImageWidth", "ImageLength"):
            tiff.pages.first.tags[name].overwrite(side, dtype=4)
    return path


@pytest.mark.parametrize("side", [60_000, 2_000_000_000])
def test_a_header_that_claims_a_huge_image(card, side):
    refused_cheaply(lambda: read_frame(claim_size(next(card.iterdir()), side)), "limit|damaged")
    write_raster("own.tif", Raster(random_ndvi((1, 9, 9)), ("ndvi",)))
    for path in (Path("own.tif"), write_foreign("map.tif", random_ndvi((9, 9)))):
        claim_size(path, side)
        refused_cheaply(lambda path=path: read_raster(path), "limit|claims|damaged")


def test_a_photo_that_claims_to_be_huge():
    Image.new("RGB", (8, 8)).save("a.jpg")
    size = struct.pack(">HH", 60_000, 60_000)
    Path("a.jpg").write_bytes(Path("a.jpg").read_bytes().replace(b"\0\x08\0\x08", size))
    refused_cheaply(lambda: open_photo(Path("a.jpg")), "limit")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_an_xml_bomb(encoding):
    tags = {Base.Make: "Parrot", Base.XMLPacket: BOMB.encode(encoding)}
    write_camera_tiff(Path("a.tif"), np.zeros((4, 4), "u2"), tags, {}, {})
    refused_cheaply(lambda: read_frame("a.tif"), "damaged")
    Path("a.kml").write_text(BOMB.replace("x>", "kml>"), encoding=encoding)
    with pytest.raises(InputError, match=r"a\.kml"):
        read_boundaries(Path("a.kml"))


def test_outlines_that_point_to_other_files_are_not_followed():
    Path("a.geojson").write_text("<OGRVRTDataSource><OGRVRTLayer name='a'/></OGRVRTDataSource>")
    with pytest.raises(InputError, match="points to other data"):
        read_boundaries(Path("a.geojson"))


def test_too_many_rows_and_stages(monkeypatch):
    monkeypatch.setattr(tables, "MAX_ROWS", 101)
    write_photos("data", {"a": 101}, size=(8, 8))
    lines = ["path,stage", *(f"a/{n}.jpg,s{n}" for n in range(102))]
    for count, cause in ((102, "2 to 100"), (103, "over 101 rows")):
        Path("data/labels.csv").write_text("\n".join(lines[:count]))
        with pytest.raises(InputError, match=cause):
            classify.train("data")


class Trap:
    def __reduce__(self):
        return Path.touch, (Path("sprung"),)


def test_loading_a_model_runs_no_code(demo):
    model = shutil.copytree(DEMO_MODEL, Path("model"))
    for name in ("model.onnx", "weights.safetensors"):
        (model / name).write_bytes(pickle.dumps(Trap()))
    with pytest.raises(InputError, match="damaged"):
        classify.predict(demo / "patches")
    with pytest.raises(InputError, match="damaged"):
        classify.train(demo / "patches", "adapted", from_model=model)
    assert not Path("sprung").exists()


def test_mutated_headers_give_a_result_or_a_message():
    card, rng = small_flight([Pose(60, 3, 2, 30)]).write(Path("card")), random.Random(0)
    path, outcomes = next(card.glob("*_RED.TIF")), set()
    sound = path.read_bytes()
    for number in range(400):
        path.write_bytes(mutated(sound, rng))
        try:
            outcomes.add(read_frame(path).band)
            if number < 30:
                sequoia_proc.ndvi(card, f"out{number}")
        except InputError as error:
            outcomes.add(type(error))
    assert {"red", FrameError} <= outcomes


@pytest.mark.parametrize(
    ("pattern", "replacement", "cause"),
    [
        (rb'Irradiance="[^"]*"', b'Irradiance="1e-99"', "impossible light"),
        (rb'Irradiance="[^"]*"', b'Irradiance="1e99"', "impossible light"),
        (rb"-0\.12", b"1e99", "lens tags"),
        (rb"\x00\x01\x04\x00\x01\x00{3}\x20\x03", b"\0\1\4\0\1\0\0\0\x40\0", "under 400 px"),
    ],
)
def test_what_fuzzing_found(pattern, replacement, cause):
    write_dji("M3M", "d:BlackLevel", 3200)
    edit_tags(Path("card/DJI_0012.TIF"), pattern, replacement)
    with pytest.raises(InputError, match=cause):
        sequoia_proc.ndvi("card")


@given(records=st.binary(max_size=120).map(lambda b: b[: len(b) // 28 * 28] or b))
def test_any_sunshine_records_are_sound_or_dropped(small_card, records):
    tags = read_tags(next(small_card.iterdir()))
    values = tags.values | {"Camera:IrradianceList": base64.b64encode(records).decode()}
    light = sequoia.read(Tags(tags.path, values)).sunshine
    assert light is None or (np.isfinite(light.irradiance) & (light.irradiance > 0)).all()


def test_the_source_makes_no_assumption_about_the_system():
    root = Path(sequoia_proc.__file__).parents[1]
    banned = (
        r"fcntl|os\.fork|multiprocessing|import (pwd|resource|pickle)\b|SIGKILL|/tmp|read_text\(\)"
    )
    for path in [*root.glob("sequoia_proc/**/*.py"), *root.glob("classify/**/*.py")]:
        assert not re.search(banned, path.read_text(encoding="utf-8")), path
