"""The least that a command must do, on every core: read its inputs and write as much output.

floors.py JOB SOURCE OUT [ARGUMENT...]
"""

import json
import os
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import cv2
import numpy as np
import tifffile


def each(work, items):
    cv2.setNumThreads(1)
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        return list(pool.map(work, items))


def inspect(frames, out):
    for path in frames:
        with tifffile.TiffFile(path) as tiff:
            assert [tag.value for tag in tiff.pages.first.tags]


def raw(frames, out, kind, endings):
    """As `ndvi_floor.py`, for any camera: an `index`, a `stack` or unwarped `bands`."""
    first, *_ = endings = endings.split(",")
    rows, columns = tifffile.imread(frames[0]).shape
    gain = np.full((rows, columns), 1e-5, np.float32)
    axes = np.linspace(20, columns - 20, columns), np.linspace(15, rows - 15, rows)
    warp = np.dstack(np.meshgrid(*axes)).astype(np.float32)

    def band(path):
        flat = cv2.multiply(cv2.subtract(tifffile.imread(path), 4000.0, dtype=cv2.CV_32F), gain)
        return flat if kind == "bands" else cv2.remap(flat, warp, None, cv2.INTER_LINEAR)

    def write(path):
        planes = [band(path.with_stem(path.stem.removesuffix(first) + own)) for own in endings]
        if kind == "index":
            planes = [cv2.divide(planes[1] - planes[0], planes[1] + planes[0])]
        for number, plane in enumerate(planes):
            tifffile.imwrite(out / f"{path.stem}{number}.tif", plane)

    each(write, [path for path in frames if path.stem.endswith(first)])


def plots(maps, out, boundaries, source="EPSG:4326", target="EPSG:32654"):
    """Not a floor but a baseline: what users of rasterstats run."""
    import rasterstats
    from rasterio.warp import transform_geom

    features = json.loads(Path(boundaries).read_bytes())["features"]
    shapes = [transform_geom(source, target, own["geometry"]) for own in features]
    for path in maps:
        rasterstats.zonal_stats(shapes, path, stats=["mean", "median", "std", "count"])


def tile(frames, out):
    with ThreadPoolExecutor(2) as pool, (out / "patches.bin").open("wb") as file:
        for crop in pool.map(lambda path: tifffile.imread(path)[:450, :600].copy(), frames):
            file.write(crop.data)


def simulate(frames, out):
    def copy(path):
        frame = tifffile.imread(path)
        rows, columns = np.multiply(frame.shape, 0.3).astype(int)
        tifffile.imwrite(out / path.name, frame[:rows, :columns])

    each(copy, frames)


if __name__ == "__main__":
    job, source, out = sys.argv[1], Path(sys.argv[2]), Path(sys.argv[3])
    out.mkdir()
    globals()[job](sorted(source.rglob("*.[tT][iI][fF]")), out, *sys.argv[4:])
