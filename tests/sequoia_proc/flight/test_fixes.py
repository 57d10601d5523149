"""GPS fixes that are stray, stale or jump."""

import shutil
import struct
from itertools import combinations
from pathlib import Path

import numpy as np
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from support import DATA, needs_real_data, small_flight

import sequoia_proc
from sequoia_proc import read_raster
from sequoia_proc.flight.fixes import height_from_motion, stray_fixes, unreachable_fixes
from sequoia_proc.synthetic.route import panel_shot, survey_lines


def flown_line(count, seed=0, noise_m=0.5, height_m=100):
    """GPS places 25 m apart, the pairs that overlap, and their true travel in heights."""
    true = np.outer(25.0 * np.arange(count), (0.6, 0.8, 0)) + np.array([0, 0, 300])
    pairs = np.array([pair for pair in combinations(range(count), 2) if pair[1] - pair[0] < 4])
    noise = np.random.default_rng(seed).normal(0, noise_m, true.shape)
    return true + noise, pairs, 25 * np.diff(pairs)[:, 0] / height_m


@given(st.integers(4, 30), st.integers(0, 29), st.floats(30, 3000), st.integers(0, 99))
def test_one_fix_off_along_the_line_is_found_and_moves_no_height(count, index, metres, seed):
    places, pairs, travel = flown_line(count, seed)
    index %= count
    # Past its neighbours, a fix is as far from some of them as it should be.
    places[index] += np.multiply((0.6, 0.8, 0), metres if index else -metres) * (count < 6 or 8)
    stray = stray_fixes(places, pairs, travel)
    assert np.flatnonzero(stray).tolist() == [index]
    places[stray] = np.nan
    assert height_from_motion(places, pairs, travel)[0] == pytest.approx(100, rel=0.05)


@given(st.integers(4, 60), st.integers(0, 999), st.floats(0.1, 2))
def test_sound_fixes_over_rising_ground_are_all_believed(count, seed, noise_m):
    places, pairs, travel = flown_line(count, seed, noise_m)
    travel /= 1 - 0.008 * pairs[:, 0]
    assert not stray_fixes(places, pairs, travel).any()
    assert not unreachable_fixes(2.0 * np.arange(count), places).any()


def test_stale_fixes_and_the_short_side_of_a_jump():
    places, pairs, travel = flown_line(20)
    stale, jumped = places.copy(), places.copy()
    stale[6:9] = stale[5]
    assert np.flatnonzero(stray_fixes(stale, pairs, travel)).tolist() == [6, 7, 8]
    jumped[:5, 1] -= 60
    assert np.flatnonzero(stray_fixes(jumped, pairs, travel)).tolist() == [0, 1, 2, 3, 4]


def test_fixes_from_the_last_field_need_no_images_to_be_told():
    places = flown_line(9)[0]
    places[[0, 1, 2, 6], 0] += 5000
    assert np.flatnonzero(unreachable_fixes(2.0 * np.arange(9), places)).tolist() == [0, 1, 2, 6]


def shift_fix(paths, tag, change):
    for path in paths:
        with tifffile.TiffFile(path) as tiff:
            directory = tiff.pages.first.tags["GPSTag"].valueoffset
        content = bytearray(path.read_bytes())
        (count,) = struct.unpack_from("<H", content, directory)
        entries = struct.iter_unpack("<HHII", content[directory + 2 : directory + 2 + 12 * count])
        at = next(offset for code, _, _, offset in entries if code == tag)
        numerator, denominator = struct.unpack_from("<2I", content, at)
        struct.pack_into("<2I", content, at, round((numerator / denominator + change) * 1e7), 10**7)
        path.write_bytes(content)


LATITUDE, ALTITUDE = 2, 6


def test_an_unsettled_altitude_at_the_panel_does_not_set_the_height():
    card = small_flight([*panel_shot(0), *survey_lines(60, 1, 4)]).write(Path("card"))
    shift_fix(card.glob("*_0000_*"), ALTITUDE, 15)
    (flight,) = sequoia_proc.inspect(card).flights
    assert (flight.height_source, flight.height_m) == ("motion", pytest.approx(30, rel=0.05))


def test_a_stray_fix_in_a_longer_flight_is_named():
    card = small_flight(survey_lines(60, 2, 5)).write(Path("card"))
    shift_fix(card.glob("*_0007_*"), LATITUDE, 40 / 111_000)
    found = sequoia_proc.inspect(card)
    assert found.flights[0].height_m == pytest.approx(30, rel=0.05)
    assert "_0007 fits neither" in found.notes[0]


@needs_real_data
@pytest.mark.parametrize(("index", "metres"), [(0, 30), (1, -30), (2, 167), (3, 22_260)])
def test_one_bad_fix_on_a_real_line_of_four(index, metres):
    card = shutil.copytree(DATA / "sequoia-fields", Path("card"), copy_function=shutil.copyfile)
    shift_fix(card.glob(f"IMG_0{index}_*.TIF"), LATITUDE, metres / 111_300)
    (flight,) = sequoia_proc.ndvi(card).flights
    assert flight.height_m == pytest.approx(115, abs=4)
    assert f"GPS fix of IMG_0{index} fits" in flight.notes[0]
    (made,) = sequoia_proc.mosaic(resolution=0.5).maps
    area_m2 = np.isfinite(read_raster(made.path).pixels).sum() * 0.5**2
    assert area_m2 == pytest.approx(35_450, rel=0.06)
