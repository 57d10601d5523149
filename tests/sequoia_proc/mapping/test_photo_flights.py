"""RGB flights, from photos to a colour map and on to stages."""

import shutil
from pathlib import Path

import numpy as np
import pytest
import rasterio
from hillside import Trial, Visit, displacements
from PIL import Image
from rio_cogeo import cog_validate

import classify
import sequoia_proc
from sequoia_proc import InputError
from sequoia_proc.sources.photos import open_photo


def test_photos_with_an_unknown_lens_give_a_true_colour_map(run):
    trial = Trial(1, texel_m=0.08)
    folder = Visit(trial, 60, 4, 6, barrel=0.06).write_photos("photos")
    for number, change in (
        (7, lambda i: i.rotate(90, expand=True)),
        (9, lambda i: i.resize((480, 360))),
    ):
        with Image.open(path := folder / f"60_{number:04d}.jpg") as image:
            change(image).save(path, exif=image.getexif(), quality=90)
    assert "24 photos of Any Camera" in run("inspect", folder)
    (made,) = sequoia_proc.mosaic(folder).maps
    assert (made.summary["matched"], cog_validate(made.path, quiet=True)[0]) == (24, True)
    with rasterio.open(made.path) as file:
        assert [c.name for c in file.colorinterp] == ["red", "green", "blue", "alpha"]
        assert file.dtypes[0] == "uint8"
    true, seen = displacements(trial, trial.colours(60), made.path, within_m=18)
    left = np.polyval(np.polyfit(true, seen, 1), true) - seen
    assert abs(left).max() < 3 * made.summary["resolution_m"]
    assert sequoia_proc.tile(made.path).kept > 100
    assert sequoia_proc.simulate_altitude(made.path, to=90).written == {90: 1}
    (path,) = sequoia_proc.index("gcc", "maps").rasters
    rows = sequoia_proc.plots(path, trial.write_outlines("p.json")).rows
    assert {row["limits"] for row in rows} == {"colour"}


def test_a_photo_model_gives_each_plots_stage_on_a_colour_map(weights):
    for day, stage in ((5, "bare"), (65, "green"), (125, "ripe")):
        trial = Trial(9, texel_m=0.1)
        colours = trial.colours(day)
        Path("photos", stage).mkdir(parents=True)
        for number, ring in enumerate(trial.outlines()[::10]):
            patch = trial.sample(
                colours, *np.meshgrid(*np.linspace(-0.6, 0.6, 12) + ring.mean(0)[:, None])
            )
            Image.fromarray((255 * patch).astype("u1")).save(f"photos/{stage}/{number}.png")
    classify.train("photos", weights=weights, stages="bare,green,ripe", split="random", epochs=5)
    trial = Trial(2, columns=4, rows=1, turn_deg=0, failed=(2,), texel_m=0.1)
    trial.write_map("maps/20250605.tif", 65, pixel_m=0.05, side_m=9, colour=True)
    with pytest.raises(InputError, match="--window"):
        classify.predict("maps")
    found = classify.predict("maps", window=1.2, zones=trial.write_outlines("p.json"))
    guesses = found.predictions.groupby("zone")["best_guess"].agg(lambda names: names.mode()[0])
    assert guesses[[*"1234"]].tolist() == ["green", "green", "bare", "green"]
    rows = sequoia_proc.plots("predictions", "p.json").rows
    assert {row["band"] for row in rows} == {"stage"}
    assert min(row["pixels"] for row in rows) >= 9


def test_a_phones_heic_photo_is_read_upright(run):
    shutil.copyfile(Path(__file__).parents[2] / "helpers/stored/phone.heic", "IMG_1.HEIC")
    photo = open_photo(Path("IMG_1.HEIC")).load()  # stored 64 wide, red to the left, to be turned
    assert photo.pixels.shape == (3, 64, 48)
    assert photo.pixels[0, :20].mean() > 0.9 > 0.1 > photo.pixels[0, -20:].mean()
    assert photo.provenance.date == "2024-07-09"
    run("simulate-altitude", "IMG_1.HEIC", "--from", 4, "--to", 8, "-o", "high")
    assert open_photo(Path("high/IMG_1.jpg")).shape == (32, 24)
