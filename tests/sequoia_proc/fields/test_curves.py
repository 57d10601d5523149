"""Curves through a season, against courses of another shape."""

import numpy as np
from trials import courses, curve_scores

from sequoia_proc.fields.curves import season_traits


def test_dates_are_near_the_truth_and_intervals_hold_it():
    for name, (given, miss, held) in curve_scores(range(100, 130), plots=20).items():
        assert given > 0.9, name
        assert miss < 3, name
        assert 0.8 < held < (0.97 if name in ("green_up", "senescence") else 1), name


def test_what_the_flights_do_not_bracket_stays_empty():
    days, seen, _ = courses(1)
    for is_ndvi in (True, False):
        early, late = (
            season_traits(days[part], seen[:, part], is_ndvi).values for part in np.s_[:8, 6:]
        )
        assert np.isnan([early["senescence"], early["green_days"], late["green_up"]]).all()
        assert np.isfinite([early["green_up"], late["senescence"]]).mean() > 0.8
    seen[0] = 0.16
    assert np.isnan(season_traits(days, seen, True).values["green_up"][0])


def test_one_bad_flight_does_not_bend_the_curves():
    days, seen, _ = courses(2)
    sound = season_traits(days, seen, True)
    assert sound.set_aside is None
    for number in (2, 6, 9):
        spoilt = season_traits(days, seen - 0.25 * (days == days[number]), True)
        for name in ("green_up", "senescence"):
            assert np.median(abs(spoilt.values[name] - sound.values[name])) < 1.5
