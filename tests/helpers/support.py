"""What tests and benchmarks share: data, and measures of error against known truth."""

import csv
import importlib.util
import json
import re
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import pytest
import shapely
import tifffile
from PIL import Image
from rasterio import Affine
from rasterio.warp import transform_geom

import sequoia_proc
from sequoia_proc.io.gdal import open_dataset
from sequoia_proc.io.raster import windows
from sequoia_proc.io.reading import read_raster
from sequoia_proc.synthetic.camera import SyntheticCamera
from sequoia_proc.synthetic.flight import (
    PANEL_REFLECTANCE,
    PANEL_REGION,
    SyntheticFlight,
    passing_cloud,
)
from sequoia_proc.synthetic.route import Pose, panel_shot, survey_lines
from sequoia_proc.synthetic.scene import Scene

SHARED = Path(__file__).resolve().parents[3] / "shared"
DATA = SHARED / "data"
needs_real_data = pytest.mark.skipif(not DATA.is_dir(), reason="the real captures are not here")

SCENE = Scene()
COARSE_SCENE = Scene(size=1024, texel_m=0.06)
PANEL = {"panel_reflectance": PANEL_REFLECTANCE, "panel_region": PANEL_REGION}
SMALL_PANEL = PANEL | {"panel_region": tuple(value // 2 for value in PANEL_REGION)}


def small_flight(poses=None, camera=None, **settings):
    """A quick flight of 8-bit 640 x 480 frames."""
    camera = SyntheticCamera(half_size=True, **camera or {})
    return SyntheticFlight(
        poses or survey_lines(60), **{"scene": COARSE_SCENE} | settings, camera=camera
    )


def outside_tool(name):
    spec = importlib.util.spec_from_file_location(name, SHARED / "tools" / f"{name}.py")
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def table(path):
    with Path(path).open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def edit_tags(path, pattern, replacement):
    """Rewrite part of a file in place, padded with spaces so that no offset moves."""
    content = path.read_bytes()
    found = list(re.finditer(pattern, content))[-1]
    assert len(replacement) <= len(found[0])
    padded = replacement.ljust(len(found[0]))
    path.write_bytes(content[: found.start()] + padded + content[found.end() :])


def falsify_rig(folder, degrees):
    """Turn each band's tagged angles another way, about all three axes."""
    for suffix, signs in {"RED": (1, -1, 1), "REG": (-1, 1, 1), "NIR": (0, 0, 0)}.items():
        for path in folder.rglob(f"*_{suffix}.TIF"):
            tagged = re.search(rb'RigRelatives="([^"]*)"', path.read_bytes())
            angles = np.array(tagged[1].split(b","), float) + degrees * np.array(signs)
            text = ",".join(f"{angle:.2f}" for angle in angles)
            edit_tags(path, rb'RigRelatives="[^"]*"', f'RigRelatives="{text}"'.encode())


def centre_and_corners(shape, side=160):
    rows, columns = shape
    tops, lefts = (0, rows - side), (0, columns - side)
    places = [((rows - side) // 2, (columns - side) // 2), *((t, x) for t in tops for x in lefts)]
    return [np.s_[top : top + side, left : left + side] for top, left in places]


def shift_from_truth(band, truth):
    """The (x, y) shift in px, by regressing the image on the truth and its derivatives."""
    band, truth = (cv2.GaussianBlur(np.nan_to_num(image), (0, 0), 1.2) for image in (band, truth))
    down, across = np.gradient(truth)
    parts = [truth, across, down, np.gradient(across, axis=1), np.gradient(down, axis=0)]
    design = np.stack([part[6:-6, 6:-6].ravel() for part in parts], -1)
    gain, x, y, *_ = np.linalg.lstsq(design, band[6:-6, 6:-6].ravel())[0]
    return np.array([x, y]) / gain


def errors_against_truth(flight, index, stack, bands=None):
    """The worst error of reflectance (relative), NDVI and registration (px) over five windows."""
    truth = {band: flight.truth(index, band, stack) for band in bands or stack.bands}
    found = {band: stack.band(band) for band in truth}

    def mean_ndvi(bands, window):
        red, nir = bands["red"][window], bands["nir"][window]
        return np.nanmean((nir - red) / (nir + red))

    reflectance, ndvi, registration = [], [], []
    for window in centre_and_corners(stack.pixels.shape[1:]):
        shifts = {b: shift_from_truth(found[b][window], truth[b][window]) for b in found}
        reflectance += [np.nanmean(found[b][window]) / truth[b][window].mean() - 1 for b in found]
        ndvi.append(mean_ndvi(found, window) - mean_ndvi(truth, window))
        registration += [np.hypot(*shift - shifts["nir"]) for shift in shifts.values()]
    return tuple(float(np.abs(errors).max()) for errors in (reflectance, ndvi, registration))


def write_foreign(path, pixels, descriptions=None, scales=None, placed=True, **profile):
    """A TIFF as another program would write it, in UTM with 10 cm pixels. One band is NDVI."""
    pixels = pixels.reshape(-1, *pixels.shape[-2:])
    count, height, width = pixels.shape
    if placed:
        profile |= {"crs": "EPSG:32654", "transform": Affine(0.1, 0, 400_000, 0, -0.1, 4_290_000)}
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    layout = {"count": count, "height": height, "width": width, "dtype": pixels.dtype}
    with open_dataset(Path(path), "w", **layout, **profile) as dataset:
        dataset.write(pixels)
        dataset.descriptions = descriptions or (["ndvi"] if count == 1 else dataset.descriptions)
        dataset.scales = scales or dataset.scales
    return Path(path)


def random_ndvi(shape, seed=0):
    return np.random.default_rng(seed).uniform(-0.2, 0.9, shape).astype(np.float32)


def write_outlines(path, boxes, **columns):
    """GeoJSON of boxes (west, south, east, north) in metres from the corner of `write_foreign`."""
    features = [
        {
            "type": "Feature",
            "properties": {name: values[number] for name, values in columns.items()},
            "geometry": transform_geom(
                "EPSG:32654",
                "EPSG:4326",
                shapely.box(*np.add(box, (400_000, 4_290_000) * 2)).__geo_interface__,
            ),
        }
        for number, box in enumerate(boxes)
    ]
    Path(path).write_text(json.dumps({"type": "FeatureCollection", "features": features}))
    return Path(path)


def write_photos(folder, counts, size=(64, 48)):
    """Noisy photos in subfolders, each subfolder in a colour of its own."""
    colours = [(40, 150, 50), (190, 170, 60), (120, 80, 40)]
    for number, (name, count) in enumerate(counts.items()):
        Path(folder, name).mkdir(parents=True, exist_ok=True)
        for index in range(count):
            noise = np.random.default_rng([number, index]).normal(0, 20, (*size[::-1], 3))
            pixels = np.clip(noise + colours[number % 3], 0, 255).astype(np.uint8)
            Image.fromarray(pixels).save(Path(folder, name, f"{index}.jpg"))
    return Path(folder)


def edit_pixels(path, change):
    """Change a raw frame's counts in place; `change` gets the array to write to."""
    pixels = tifffile.memmap(path)
    change(pixels)
    pixels.flush()


def tilted_flight(direct_share, tilt_deg, seed=0):
    """Four lines north and south under passing cloud, with the sensor mounted askew."""
    wobble = tilt_deg * 0.5
    poses = [
        replace(pose, pitch_deg=pose.pitch_deg - (tilt_deg - wobble))  # leaning into the flight
        for pose in survey_lines(20, 4, 6, tilt_deg=wobble, seed=seed)
    ]
    return small_flight(
        [*panel_shot(0), *poses],
        light=passing_cloud(33 + 7 * seed, 0.4, 5),
        direct_share=direct_share,
        mounting_deg=(4, -3),
        seed=seed,
    )


def levels(flight, folder):
    """Each capture's mean NIR over its truth."""
    paths = {
        index: folder / f"{flight.capture_name(index)}.tif" for index in range(len(flight.poses))
    }
    stacks = {index: read_raster(path) for index, path in paths.items() if path.exists()}
    return np.array(
        [np.nanmean(s.band("nir")) / flight.truth(i, "nir", s).mean() for i, s in stacks.items()]
    )


def close_flight(stage="panicle-forming"):
    """One capture from 1.2 m over mounds of 0.4 m."""
    scene = Scene(stage)
    small = Scene(size=2048, texel_m=0.0012)
    vars(small)["bands"] = scene.bands
    return SyntheticFlight([Pose(0, 0.1, 0.1, 1.2)], small, relief_m=0.4)


def local_shifts(flight, stack, band="red", side=48):
    """The true misregistration in px of every small block, against near infrared."""
    ground = flight.ground_under(0, stack)
    truth = {name: flight.scene.reflectance(name, *ground) for name in (band, "nir")}
    return np.array(
        [
            np.hypot(
                *np.subtract(*(shift_from_truth(stack.band(b)[at], truth[b][at]) for b in truth))
            )
            for at in windows(truth["nir"].shape, (side, side))
            if truth["nir"][at].shape == (side, side) and np.isfinite(stack.pixels[:, *at]).all()
        ]
    )


ALOFT = Pose(60, 3, 2, 30)


def level(flight, index, result):
    """The mean NIR of a capture over its truth."""
    stack = read_raster(result.folder / f"{flight.capture_name(index)}.tif")
    return np.nanmean(stack.band("nir")) / flight.truth(index, "nir", stack).mean()


def calibrated_stacks(flight, **options):
    return sequoia_proc.reflectance(flight.write(Path("card")), **SMALL_PANEL | options).flights[0]


LEVELS = {"bare": 0.15, "closed": 0.8}


def ndvi_like(stage, shape, seed):
    return np.random.default_rng(seed).normal(LEVELS[stage], 0.08, shape).astype(np.float32)


def write_fields(root, shape):
    """Three fields at two stages, as rasters of another program."""
    lines = ["flight,stage,field,date"]
    for field, (month, stage) in ((f, s) for f in "abc" for s in enumerate(LEVELS, 6)):
        pixels = ndvi_like(stage, shape, [ord(field), month])
        pixels[:3, :3] = np.nan
        write_foreign(root / f"{field}{month}" / "frame.tif", pixels, placed=False)
        lines.append(f"{field}{month},{stage},{field},2024-0{month}-0{'abc'.index(field) + 1}")
    (root / "labels.csv").write_text("\n".join(lines))
    return root
