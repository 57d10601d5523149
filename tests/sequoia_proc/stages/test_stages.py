"""Each stage alone, the chain of them, and the user's own stage over whole flights."""

import pickle
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import tifffile
from helpers.support import small_flight
from support import (
    DATA,
    PANEL,
    SCENE,
    errors_against_truth,
    needs_real_data,
    random_ndvi,
    shift_from_truth,
    write_foreign,
)

import classify
import sequoia_proc
from classify.model.card import DEMO_MODEL
from sequoia_proc import InputError, StageOrderError, read_raster, stages
from sequoia_proc.cameras.frame import PerspectiveLens
from sequoia_proc.geometry.registration import registered
from sequoia_proc.geometry.warp import undistorted


@pytest.fixture(scope="module")
def chain(cloudy):
    """The result of every stage for the cloudy flight's first capture, by name."""
    (flight,) = sequoia_proc.read_flights(cloudy[1], **PANEL)
    made = {
        "flight": flight,
        "calibration": stages.calibrate(flight),
        "rig": stages.fit_rig(flight),
    }
    made["raw"] = stages.read(flight.captures[0], bands=["NIR", "red"])
    made["flat"] = stages.correct_vignetting(made["raw"])
    made["reflectance"] = stages.to_reflectance(made["flat"], made["calibration"])
    made["straight"] = stages.undistort(made["reflectance"])
    made["stack"] = stages.register(made["straight"], made["rig"])
    made["ndvi"] = stages.ndvi(made["stack"])
    return SimpleNamespace(**made)


def test_read_gives_the_stored_counts(chain):
    stored = tifffile.imread(chain.flight.captures[0].frames["red"].path)
    assert (chain.raw.bands, chain.raw.band("red").dtype) == (("red", "nir"), np.float32)
    np.testing.assert_array_equal(chain.raw.band("red"), np.where(stored == 65472, np.nan, stored))
    np.testing.assert_array_equal(
        sequoia_proc.read_pixels(str(chain.raw.capture.frames["red"].path)), stored
    )


def test_vignetting_is_divided_out_after_the_black_level(chain):
    black, counts = chain.raw.black_level("nir"), chain.raw.band("nir")
    # The synthetic lens passes 0.66 of the light in this corner, and 0.988 in the middle.
    assert chain.flat.band("nir")[0, 0] == pytest.approx((counts[0, 0] - black) / 0.66)
    assert chain.flat.band("nir")[480, 640] == pytest.approx((counts[480, 640] - black) / 0.9875)
    in_two_steps = stages.correct_vignetting(stages.subtract_black_level(chain.raw))
    np.testing.assert_array_equal(in_two_steps.pixels, chain.flat.pixels)


def test_the_chain_gives_the_truth_and_the_commands_raster(chain, cloudy, cloudy_ndvi):
    reflectance, ndvi, registration_px = errors_against_truth(cloudy[0], 2, chain.stack)
    assert (reflectance < 0.01, ndvi < 0.01, registration_px < 0.2) == (True, True, True)
    assert chain.stack.residual_px["red"] < 0.3
    sequoia_proc.write_raster("ndvi.tif", chain.ndvi)
    ours, commands = read_raster("ndvi.tif"), read_raster(min(cloudy_ndvi.glob("*.tif")))
    np.testing.assert_allclose(ours.pixels, commands.pixels, atol=1e-5)
    assert ours.provenance == commands.provenance
    assert ours.provenance.steps[-3:] == ("undistort", "register", "index=ndvi")


def test_stages_can_be_left_out(chain, cloudy):
    assert errors_against_truth(cloudy[0], 2, chain.straight)[2] > 3  # the tags alone
    assert errors_against_truth(cloudy[0], 2, stages.register(chain.straight))[2] < 0.3
    vignetted = stages.to_reflectance(chain.raw, chain.calibration)
    ratio = vignetted.band("nir") / chain.reflectance.band("nir")
    assert (ratio[0, 0], ratio[480, 640]) == pytest.approx((0.66, 0.9875))
    assert stages.register(chain.reflectance, chain.rig).residual_px["red"] < 0.6
    assert stages.ndvi(chain.raw).provenance.scale == "uncalibrated"


def test_changed_pixels_go_on_through_the_stages(chain):
    for before in (chain.reflectance, chain.straight):
        halved = before.with_band("red", before.band("red") / 2)
        stack = stages.register(halved if halved.warp else stages.undistort(halved), chain.rig)
        part = np.s_[300:600, 300:600]
        assert np.mean(stack.band("red")[part] / chain.stack.band("red")[part]) == pytest.approx(
            0.5, abs=0.01
        )
        assert (
            np.hypot(*shift_from_truth(stack.band("red")[part], chain.stack.band("red")[part]))
            < 0.1
        )
    with pytest.raises(InputError, match="shape"):
        chain.ndvi.with_band("ndvi", np.zeros((3, 3)))
    with pytest.raises(InputError, match="Choose from red, nir"):
        chain.raw.band("green")


def test_a_stage_twice_or_out_of_order_says_so(chain):
    high = stages.simulate_altitude(chain.ndvi, to=60)
    for wrong, message in (
        (lambda: stages.correct_vignetting(chain.flat), "applied already"),
        (
            lambda: stages.correct_vignetting(stages.to_reflectance(chain.raw, chain.calibration)),
            "must come before to_reflectance",
        ),
        (
            lambda: stages.to_reflectance(stages.undistort(chain.flat), chain.calibration),
            "before undistort",
        ),
        (lambda: stages.register(chain.stack), "applied already"),
        (lambda: stages.undistort(chain.ndvi), "applied already"),
        (lambda: stages.ndvi(chain.ndvi), "applied already"),
        (lambda: stages.simulate_altitude(high, to=90), "applied already"),
        (lambda: stages.undistort(np.zeros((9, 9))), "not a ndarray"),
    ):
        with pytest.raises(StageOrderError, match=message):
            wrong()


def test_patches_in_memory_get_the_answers_of_stored_ones(chain):
    high = stages.simulate_altitude(chain.ndvi, to=100, from_height=30)
    patches = stages.tile(chain.ndvi)
    assert (len(stages.tile(high)), len(patches)) == (6, 108)
    sequoia_proc.write_raster("ndvi/a.tif", chain.ndvi)
    sequoia_proc.tile()
    store, model = sequoia_proc.read_patches(), classify.load_model(DEMO_MODEL)
    assert len(pickle.dumps(store)) < 1000
    np.testing.assert_array_equal(list(store), list(patches))
    expected = classify.predict("patches", pictures=False).predictions["confidence"]
    for given in (patches, store, patches.pixels, patches.band("ndvi")):
        assert model.predict(given)["confidence"].tolist() == pytest.approx(
            expected.tolist(), abs=1e-4
        )
    assert model.predict(patches[0]).loc[0, "best_guess"] == SCENE.stage
    with pytest.raises(InputError, match="50 px patches of ndvi"):
        model.predict(np.zeros((2, 40, 40)))


def test_a_store_is_a_dataset(cloudy_ndvi):
    from torch.utils.data import DataLoader

    sequoia_proc.tile(cloudy_ndvi)
    assert next(iter(DataLoader(sequoia_proc.read_patches(), 8))).shape == (8, 1, 50, 50)


def test_a_map_keeps_its_place_and_plain_numbers_make_an_index():
    original = read_raster(
        str(write_foreign("a.tif", random_ndvi((2, 30, 40)) ** 2, ["red", "nir"]))
    )
    sequoia_proc.write_raster("b.tif", stages.ndvi(original))
    assert read_raster("b.tif").place == original.place is not None
    assert sequoia_proc.compute_index("ndvi", {"red": 0.1, "nir": 0.5}) == pytest.approx(2 / 3)


def test_the_functions_of_arrays_need_no_camera():
    ground = SCENE.bands
    moved, residual_px = registered(
        ground["red"][7:607, 3:803].copy(), ground["nir"][:600, :800].copy()
    )
    assert np.hypot(*shift_from_truth(moved[50:-50, 50:-50], ground["red"][50:550, 50:750])) < 0.1
    assert residual_px < 0.3
    # With k1 = -0.1, a ray 0.5 off the axis lands at 0.5 (1 - 0.1 * 0.25) = 0.4875.
    ramp = np.tile(np.arange(801, dtype="f4"), (601, 1))
    straight = undistorted(ramp, PerspectiveLens((600, 600), (400, 300), (-0.1, 0, 0, 0, 0)))
    row = straight[len(straight) // 2]
    assert row[np.abs(row - 400).argmin() + 300] == pytest.approx(400 + 600 * 0.4875, abs=0.05)


def test_your_own_stages_run_over_a_flight_and_are_never_taken_for_ours(card):
    def first_raster(**options):
        return read_raster(min(sequoia_proc.ndvi(card, **options).output.glob("*/*.tif")))

    def doubled_red(raw):
        flat = stages.correct_vignetting(raw)
        return flat.with_band("red", 2 * flat.band("red"))

    standard = first_raster()
    ratio = (1 + standard.pixels) / (1 - standard.pixels) / 2
    for sign in (1, -1):  # two functions of one name and one source
        theirs = first_raster(
            replace={"correct_vignetting": doubled_red},
            then=[lambda ndvi, sign=sign: ndvi.with_band("ndvi", sign * ndvi.band("ndvi"))],
        )
        assert np.nanmedian(np.abs(theirs.pixels - sign * (ratio - 1) / (ratio + 1))) < 1e-3
    assert theirs.provenance.steps[1] == "correct_vignetting=doubled_red"
    assert theirs.provenance.limits("ndvi") == ["altered"]
    np.testing.assert_array_equal(first_raster().pixels, standard.pixels)
    with pytest.raises(InputError, match="returned a ndarray"):
        first_raster(then=[lambda ndvi: ndvi.pixels])


@pytest.mark.parametrize("stage", ["vignetting", "undistortion", "registration"])
def test_skip_shows_what_a_stage_is_worth(card, run, stage):
    run("reflectance", card, "--calibration", "sun", "--skip", stage)
    stack, flight = read_raster(min(Path("reflectance").glob("*/*.tif"))), small_flight()
    assert (stack.provenance.altered, len(stack.provenance.steps)) == (f"no {stage}", 4)
    found, truth = stack.band("nir"), flight.truth(0, "nir", stack)
    corner, centre = np.s_[:100, :100], np.s_[150:300, 250:400]
    harm = {
        "vignetting": found[corner].mean() / truth[corner].mean()
        < 0.9 * found[centre].mean() / truth[centre].mean(),
        "undistortion": np.corrcoef(found[corner].ravel(), truth[corner].ravel())[0, 1] < 0.8,
        "registration": stack.provenance.registration_px is None,
    }
    assert [name for name, is_seen in harm.items() if is_seen] == [stage]


@needs_real_data
@pytest.mark.parametrize("name", ["sequoia-fields", "rededge-panel"])
def test_the_chain_on_real_flights(name):
    (flight,) = sequoia_proc.read_flights(DATA / name)
    flat = stages.correct_vignetting(stages.read(flight.captures[0], ["red", "nir"]))
    straight = stages.undistort(stages.to_reflectance(flat, stages.calibrate(flight)))
    ndvi = stages.ndvi(stages.register(straight, stages.fit_rig(flight)))
    commands = read_raster(min(sequoia_proc.ndvi(DATA / name).output.glob("*/*.tif")))
    assert np.nanmedian(np.abs(ndvi.pixels - commands.pixels)) < 1e-4
