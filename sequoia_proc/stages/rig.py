"""A flight's rig, fitted once to a few of its captures."""

from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import lru_cache, partial

from sequoia_proc.arrays import Array
from sequoia_proc.cameras.frame import Optics
from sequoia_proc.constants import BANDS
from sequoia_proc.errors import FrameError
from sequoia_proc.flight.scan import Capture, spread_sample
from sequoia_proc.flight.sorties import Flight
from sequoia_proc.geometry.blocks import Level
from sequoia_proc.geometry.lens import without_distortion
from sequoia_proc.geometry.registration import COARSE, FINE, Reference, search
from sequoia_proc.geometry.warp import Grid, View, common_grid
from sequoia_proc.quality import Measures, measures_from_tags, objection, typical_of_flight
from sequoia_proc.runs.batch import run_all
from sequoia_proc.stages.radiometry import flat_counts

_COARSE_SAMPLE = 3
_FINE_SAMPLE = 6
_SECOND_SAMPLE = 10
_NEAR_M = 12.0
_MARGIN_PX = 6  # room for each capture's own update


@dataclass(frozen=True, eq=False)
class Rig:
    """How a camera's lenses sit, as one flight shows it.

    Attributes:
        grid: The output pixels, which are the same for every capture.
        reference: The band that the others are laid onto: the longest wavelength.
        views: How each band sees the grid, by its tags and a correction fitted to the images.
        near: Whether the flight may be low enough for parallax to vary with depth.
        undistorts: Whether the views hold the lenses' distortion.
    """

    grid: Grid
    reference: str
    views: Mapping[str, View]
    near: bool = False
    undistorts: bool = True

    def reference_of(self, image: Array) -> Reference:
        return Reference(image, self.views[self.reference], self.grid)


def fit_rig(flight: Flight, bands: Sequence[str] | None = None) -> Rig:
    """Find how the lenses really sit, from a few captures. Their tags are up to 22 px off.

    Args:
        flight: One of those that `sequoia_proc.read_flights` returned.
        bands: The bands to fit finely. By default, all. The grid is the same for any.

    Returns:
        The rig, for `register`.

    Raises:
        FrameError: If the lens tags give bands that share no view.
    """
    height_m = flight.height.metres if flight.height else None
    return fit_rig_to(steady_captures(flight), bands or flight.bands, height_m)


def steady_captures(flight: Flight, known: Sequence[Measures] = ()) -> list[Capture]:
    """What is fitted once for a flight must not come from its take-off or its turns.

    `known` is what is known of each capture's quality, if that is more than its tags say.
    """
    known = known or [measures_from_tags(capture) for capture in flight.captures]
    usual = typical_of_flight(known, flight.height.metres if flight.height else None)
    pairs = zip(flight.captures, known, strict=True)
    steady = [capture for capture, measures in pairs if not objection(measures, usual)]
    return steady or [*flight.captures]


def fit_rig_to(
    captures: Sequence[Capture],
    bands: Sequence[str],
    height_m: float | None,
    undistorts: bool = True,
    workers: int | None = None,
) -> Rig:
    """`fit_rig` for these captures, taken from about this height."""
    rig = coarse_rig(captures, undistorts, workers)
    grid = common_grid(rig.views.values(), _MARGIN_PX)
    cropped = replace(rig, grid=grid, near=height_m is None or height_m < _NEAR_M)
    return _refined(cropped, captures, bands, FINE, _FINE_SAMPLE, workers)


def coarse_rig(
    captures: Sequence[Capture], undistorts: bool = True, workers: int | None = None
) -> Rig:
    """The tags corrected to about a pixel from the images, in every band."""
    rig = tagged_rig(captures, undistorts)
    return _refined(rig, captures, [*rig.views], COARSE, _COARSE_SAMPLE, workers)


def tagged_rig(captures: Sequence[Capture], undistorts: bool = True) -> Rig:
    """The rig as most tags describe it."""
    tagged = {b: Counter(c.frames[b].optics for c in captures if b in c.frames) for b in BANDS}
    optics = tuple((band, counts.most_common(1)[0][0]) for band, counts in tagged.items() if counts)
    try:
        return _rig_of(optics, undistorts)
    except FrameError as error:
        raise FrameError(f"{captures[0].first.path}: {error}") from error


@lru_cache(maxsize=8)  # every capture of a flight asks for it
def _rig_of(tagged: tuple[tuple[str, Optics], ...], undistorts: bool) -> Rig:
    optics = {
        band: each if undistorts else replace(each, lens=without_distortion(each.lens))
        for band, each in tagged
    }
    reference = tagged[-1][0]
    views = {band: View.from_tags(each, optics[reference]) for band, each in optics.items()}
    return Rig(common_grid(views.values()), reference, views, undistorts=undistorts)


def _refined(
    rig: Rig,
    captures: Sequence[Capture],
    bands: Sequence[str],
    levels: Sequence[Level],
    sample_size: int,
    workers: int | None,
) -> Rig:
    views = dict(rig.views)
    pending = [band for band in bands if band != rig.reference]

    def attempt(reference: str, size: int) -> list[str]:
        stand_in = Rig(rig.grid, reference, views)
        sample = spread_sample(captures, size)
        fitted = _fit_bands(stand_in, sample, pending, levels, workers) if pending else {}
        views.update(fitted)
        pending[:] = [band for band in pending if band not in fitted]
        return list(fitted)

    fitted = attempt(rig.reference, sample_size)
    if len(captures) > sample_size:  # the first sample may have been water or bare ground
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
        return capture, rig.reference_of(flat_counts(capture, rig.reference))

    references = run_all(load, sample, workers=workers)

    fitted = {}
    for band in bands:
        pairs = []
        for capture, reference in references:
            with suppress(FrameError):
                pairs.append((reference, flat_counts(capture, band)))
        if pairs and (
            view := search(pairs, rig.views[band], levels, partial(run_all, workers=workers))
        ):
            fitted[band] = view
    return fitted
