"""A flight's rig, fitted once to a few of its captures."""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial

from sequoia_proc.errors import FrameError, InputError
from sequoia_proc.flight.scan import Capture, spread_sample
from sequoia_proc.flight.sorties import Flight
from sequoia_proc.geometry.blocks import Level
from sequoia_proc.geometry.registration import COARSE, FINE, Reference, search
from sequoia_proc.geometry.warp import Grid, View, common_grid
from sequoia_proc.pipeline.capture import Rig, sensor_image
from sequoia_proc.runs.batch import run_all

_COARSE_SAMPLE = 3
_FINE_SAMPLE = 6
_SECOND_SAMPLE = 10
_NEAR_M = 12.0
_MARGIN_PX = 6  # room for each capture's own update


def tagged_rig(flight: Flight) -> Rig:
    """The rig as most tags describe it. The longest wavelength is the reference."""
    optics = {
        band: Counter(
            capture.frames[band].optics for capture in flight.captures if band in capture.frames
        ).most_common(1)[0][0]
        for band in flight.bands
    }
    reference = flight.bands[-1]
    views = {band: View.from_tags(own, optics[reference]) for band, own in optics.items()}
    return Rig(_grid(flight, views, 0), reference, views)


def coarse_rig(flight: Flight, workers: int | None = None) -> Rig:
    """The tags corrected to about a pixel from the images, in every band."""
    return _refined(tagged_rig(flight), flight, flight.bands, COARSE, _COARSE_SAMPLE, workers)


def fit_rig(flight: Flight, bands: Sequence[str], workers: int | None = None) -> Rig:
    """Correct the tags from the images. The grid is the same whichever `bands` are asked for."""
    rig = coarse_rig(flight, workers)
    near = flight.height is None or flight.height.metres < _NEAR_M
    cropped = replace(rig, grid=_grid(flight, dict(rig.views), _MARGIN_PX), near=near)
    return _refined(cropped, flight, bands, FINE, _FINE_SAMPLE, workers)


def _grid(flight: Flight, views: dict[str, View], margin: int) -> Grid:
    try:
        return common_grid(views.values(), margin)
    except FrameError as error:
        raise InputError(f"{flight.captures[0].first.path}: {error}") from error


def _refined(
    rig: Rig,
    flight: Flight,
    bands: Sequence[str],
    levels: Sequence[Level],
    sample_size: int,
    workers: int | None,
) -> Rig:
    views = dict(rig.views)
    pending = [band for band in bands if band != rig.reference]

    def attempt(reference: str, size: int) -> list[str]:
        stand_in = Rig(rig.grid, reference, views)
        sample = spread_sample(flight.captures, size)
        fitted = _fit_bands(stand_in, sample, pending, levels, workers) if pending else {}
        views.update(fitted)
        pending[:] = [band for band in pending if band not in fitted]
        return list(fitted)

    fitted = attempt(rig.reference, sample_size)
    if len(flight.captures) > sample_size:  # the first sample may have been water or bare ground
        fitted += attempt(rig.reference, _SECOND_SAMPLE)
    for neighbour in fitted:  # green can share more texture with red than with near infrared
        attempt(neighbour, sample_size)
    return replace(rig, views=views)


def _fit_bands(
    rig: Rig,
    sample: Sequence[Capture],
    bands: Sequence[str],
    levels: Sequence[Level],
    workers: int | None,
) -> dict[str, View]:
    def load(capture: Capture) -> tuple[Capture, Reference]:
        return capture, rig.reference_of(sensor_image(capture, rig.reference))

    references = run_all(load, sample, workers=workers)

    fitted = {}
    for band in bands:
        pairs = []
        for capture, reference in references:
            with suppress(FrameError):
                pairs.append((reference, sensor_image(capture, band)))
        if pairs and (
            view := search(pairs, rig.views[band], levels, partial(run_all, workers=workers))
        ):
            fitted[band] = view
    return fitted
