"""How `version_1.tar.xz` was made: run with release 0.2.0, in an empty folder.

Most of each frame is burnt out, so that the rasters pack small.
"""

import tarfile
from pathlib import Path

import numpy as np
import tifffile

import classify
import sequoia_proc
from sequoia_proc.synthetic.camera import SyntheticCamera
from sequoia_proc.synthetic.flight import SyntheticFlight, write_plots
from sequoia_proc.synthetic.route import Pose
from sequoia_proc.synthetic.scene import Scene

FOLDERS = ("ndvi", "ndvi-90m", "maps", "patches", "model")


def write_card():
    poses = [Pose(60 + n, 0, 4 * n, 30) for n in range(2)]
    flight = SyntheticFlight(poses, Scene(size=1024, texel_m=0.06), SyntheticCamera(half_size=True))
    for path in flight.write(Path("card")).iterdir():
        pixels = tifffile.memmap(path)
        pixels[:190] = pixels[290:] = pixels[:, :250] = pixels[:, 390:] = 255
        pixels.flush()
    write_plots(Path("p.geojson"), {"A": np.array([(-1, -1), (1, -1), (1, 1), (-1, 1)])})
    names = [flight.capture_name(n) for n in range(2)]
    Path("labels.csv").write_text(f"path,stage\n{names[0]},early\n{names[1]},late\n")


def run_everything(**training):
    sequoia_proc.ndvi("card", keep_all=True, height=30)
    sequoia_proc.simulate_altitude(to=90)
    sequoia_proc.mosaic(resolution=0.2)
    sequoia_proc.tile(size=16, crop="full")
    sequoia_proc.plots("maps", "p.geojson")
    options = {"network": "mean", "recipe": "paper", "split": "random", "epochs": 2}
    classify.train("patches", labels="labels.csv", **options, **training)


if __name__ == "__main__":
    write_card()
    run_everything()
    with tarfile.open("version_1.tar.xz", "w:xz") as archive:
        for name in (*FOLDERS, "plots.csv", "plots.html", ".plots.json"):
            archive.add(
                name,
                filter=lambda entry: entry.replace(uid=0, gid=0, uname="", gname="", deep=False),
            )
