"""Print the accuracy figures of docs/figures.md.

python tests/benchmarks/accuracy.py [SECTION...]
"""

import shutil

import numpy as np

from timing import run_sections  # isort: skip
from support import DATA, PANEL, errors_against_truth, falsify_rig, outside_tool

import sequoia_proc
from sequoia_proc import read_raster
from sequoia_proc.flight.card import read_card
from sequoia_proc.synthetic.flight import SyntheticFlight, passing_cloud
from sequoia_proc.synthetic.route import panel_shot, survey_lines
from sequoia_proc.synthetic.scene import STAGES, Scene

AERIAL = [DATA / "sequoia-fields", DATA / "sequoia-forest"]


def print_residuals(label, folder, bands=("red", "green", "red_edge")):
    stacks = [read_raster(path) for path in sorted(folder.rglob("*.tif"))]
    for band in bands:
        found = [
            outside_tool("band_residual").residuals(s.band(band), s.band("nir")) for s in stacks
        ]
        medians, highs = np.array([np.percentile(each, [50, 90]) for each in found]).T
        print(
            f"{label}, {band} to nir: median {np.median(medians):.3f} px, worst {medians.max():.2f}"
            f", worst 90th percentile {highs.max():.2f}, least blocks {min(map(len, found))}"
        )


def registration(work):
    sequoia_proc.reflectance(AERIAL, work / "whole", calibration="none")
    print_residuals("whole flights", work / "whole")
    for number, capture in enumerate(read_card(AERIAL).captures):
        files = [frame.path for frame in capture.frames.values()]
        sequoia_proc.reflectance(files, work / "alone" / str(number), calibration="none")
    print_residuals("each capture alone", work / "alone")
    for source in AERIAL:
        shutil.copytree(source, work / "false" / source.name, copy_function=shutil.copyfile)
    falsify_rig(work / "false", 1.5)
    sequoia_proc.reflectance(work / "false", work / "mended", calibration="none")
    print_residuals("rig tags 1.5° off", work / "mended")


def synthetic(work):
    for seed, stage in enumerate(STAGES, 100):
        poses = [*panel_shot(0), *survey_lines(300, 2, 3, seed=seed), *panel_shot(600)]
        flight = SyntheticFlight(
            poses, Scene(stage, seed), light=passing_cloud(303), drift_per_hour=0.5, seed=seed
        )
        result = sequoia_proc.reflectance(flight.write(work / stage), work / "out", **PANEL)
        stacks = list(map(read_raster, sorted(result.flights[0].folder.glob("*.tif"))))
        for bands in (("red", "nir"), None):
            errors = [errors_against_truth(flight, i, s, bands) for i, s in enumerate(stacks, 1)]
            worst = "reflectance {:.2%}, NDVI {:.4f}, {:.3f} px".format(*np.max(errors, 0))
            print(f"{stage}, {'red and nir' if bands else 'all bands'}: {worst}")


if __name__ == "__main__":
    run_sections([registration, synthetic])
