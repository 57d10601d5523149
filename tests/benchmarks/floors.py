"""The least that a command must do, on every core: read its inputs and write as much output."""

import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import tifffile


def tile(frames, out):
    with ThreadPoolExecutor(2) as pool, (out / "patches.bin").open("wb") as file:
        for crop in pool.map(lambda path: tifffile.imread(path)[:450, :600].copy(), frames):
            file.write(crop.data)


def simulate(frames, out):
    def copy(path):
        frame = tifffile.imread(path)
        rows, columns = np.multiply(frame.shape, 0.3).astype(int)
        tifffile.imwrite(out / path.name, frame[:rows, :columns])

    with ThreadPoolExecutor(2) as pool:
        list(pool.map(copy, frames))


if __name__ == "__main__":
    job, source, out = sys.argv[1], Path(sys.argv[2]), Path(sys.argv[3])
    out.mkdir()
    globals()[job](sorted(source.rglob("*.tif")), out)
