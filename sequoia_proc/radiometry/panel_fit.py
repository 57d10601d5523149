"""From a flight's panel shots to the coefficients of its camera, if the evidence bears them out."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress

import numpy as np

from sequoia_proc.cameras import read_pixels
from sequoia_proc.constants import CalibrationMode
from sequoia_proc.errors import CalibrationError
from sequoia_proc.flight import clock
from sequoia_proc.flight.scan import Capture, spread_sample
from sequoia_proc.flight.sorties import Flight
from sequoia_proc.radiometry.agreement import PanelEvidence, sensor_doubts, trusted_readings
from sequoia_proc.radiometry.coefficients import Coefficients
from sequoia_proc.radiometry.light import Light
from sequoia_proc.radiometry.panel import (
    PanelAttempt,
    PanelReading,
    group_panel_captures,
    read_panel,
)
from sequoia_proc.radiometry.request import CalibrationRequest
from sequoia_proc.radiometry.sensor import radiance
from sequoia_proc.radiometry.sunshine import seconds
from sequoia_proc.radiometry.witnesses import Witnesses
from sequoia_proc.runs.batch import run_all

_GROUND_SAMPLE = 3
_MOST_CLIPPED = 0.25
_SAME_LIGHT_S = 3 * 3600


@dataclass(frozen=True, eq=False)
class PanelFit:
    """`reason` says why the light sensor is used or not."""

    coefficients: Coefficients
    readings: Sequence[PanelReading]
    reason: str
    notes: Sequence[str]


def fit_panel(
    flight: Flight, needed: Sequence[str], request: CalibrationRequest, light: Light
) -> PanelFit:
    """The coefficients in every band in which the panel is sound and known.

    Raises `CalibrationError` if a `needed` band is not among them, or if the light sensor or the
    ground contradicts the panel. A mode that the user names overrules doubts about the level.
    """
    readings, notes = _sound_readings(flight, needed, request, light)
    bands, mode = tuple(readings[0]), request.mode
    slopes, offsets = np.array([[reading[b].line() for reading in readings] for b in bands]).T
    captures = [reading[bands[-1]].capture for reading in readings]
    evidence = PanelEvidence(
        names=[capture.name for capture in captures],
        implied=np.pi / slopes,
        sensed=np.array([[light.at([s[b].capture], b)[0] for b in bands] for s in readings]),
    )
    witnesses = Witnesses(bands, evidence, light.in_flight(bands), flight.camera.sensor_range)
    shaded = witnesses.panel_shaded & ~witnesses.panel_shaded.all()
    notes += [
        f"The panel shot {capture.name} was left out: the panel was shaded; the sensor was not."
        for capture in compress(captures, shaded)
    ]
    lit = np.flatnonzero(~shaded)
    with_sun, reason = _use_sun(mode, light, witnesses.of_readings(lit))
    trusted, verdicts = trusted_readings(evidence.only(lit), with_sun, flight.camera.absolute)
    kept = lit[trusted]
    if with_sun and not flight.camera.absolute:
        verdicts += sensor_doubts(evidence.sensed[kept], witnesses.in_flight)
    coefficients = Coefficients(
        mode="panel+sun" if with_sun else "panel",
        serial=flight.camera.serial,
        black_level=request.black_level,
        bands=bands,
        seconds=seconds(captures)[kept],
        k=slopes[kept] * (evidence.sensed[kept] if with_sun else 1),
        offsets=offsets[kept],
    )
    fit = PanelFit(coefficients, [readings[i] for i in kept.tolist()], reason, notes + verdicts)
    _require_support(flight, fit, witnesses.of_readings(kept), request, light)
    return fit


def _require_support(
    flight: Flight, fit: PanelFit, witnesses: Witnesses, request: CalibrationRequest, light: Light
) -> None:
    known, bands = fit.coefficients, list(fit.readings[0].values())
    where = bands[-1].capture.first.path
    reflectance = np.array([band_reading.reflectances[-1] for band_reading in bands])
    if objection := witnesses.band_objection(reflectance, use_sensor=request.mode != "panel"):
        raise CalibrationError(
            f"{where}: {objection}. Check {request.panel.origin} against the panel's certificate."
        )
    if request.mode == "auto" and (
        objection := witnesses.level_objection(known.mode == "panel+sun")
        or _ground_objection(flight, known, light)
        or _time_objection(flight, fit)
    ):
        raise CalibrationError(
            f"{where}: {objection}. Name a better panel capture with --panel, or do without the "
            f"panel with {_other_way(light)}. If it is right after all, give --calibration "
            f"{known.mode}."
        )


def _ground_objection(flight: Flight, known: Coefficients, light: Light) -> str | None:
    """No field reflects more than all of its light. Crops are brightest in the last band."""
    band = known.bands[-1]

    def clipped_share(capture: Capture) -> float:
        frame, (k, offset) = capture.frame(band), known.at(seconds([capture]), [band])
        factor = k[0] / (light.at([capture], band) if known.mode == "panel+sun" else 1)
        image = radiance(read_pixels(frame), frame.response)
        return float((image[::16, ::16] * factor + offset[0] > 1).mean())

    shares = run_all(clipped_share, spread_sample(flight.captures, _GROUND_SAMPLE))
    if not shares or (share := np.median(shares)) <= _MOST_CLIPPED:
        return None
    return (
        f"by this panel, {share:.0%} of the ground would reflect more than all of its {band} "
        "light, so the panel lay in shadow, or is darker than its given reflectance"
    )


def _time_objection(flight: Flight, fit: PanelFit) -> str | None:
    """A named panel capture may be from any time, but only the light sensor can bridge hours."""
    gap_s = np.abs(seconds(flight.captures)[:, None] - fit.coefficients.seconds).min()
    captures = [
        flight.captures[0],
        *(band_reading.capture for band_reading in fit.readings[0].values()),
    ]
    if (
        fit.coefficients.mode == "panel"
        and gap_s > _SAME_LIGHT_S
        and all(map(clock.is_set, captures))
    ):
        return f"it is {gap_s / 3600:.0f} hours from the flight, and no light sensor ties the two"
    return None


def _other_way(light: Light) -> str:
    return f"--calibration {'sun' if light.covers_flight else 'none'}"


def _sound_readings(
    flight: Flight, needed: Sequence[str], request: CalibrationRequest, light: Light
) -> tuple[list[PanelReading], list[str]]:
    """The readings that are sound and known in the most bands, and notes on them and the others."""
    if not flight.panels:
        raise CalibrationError(
            "no panel capture of this camera was found within 30 minutes of the flight. Name "
            f"one with --panel, or use {_other_way(light)}."
        )
    attempts = run_all(
        lambda exposures: read_panel(exposures, flight.bands, request.panel),
        group_panel_captures(flight.sortie),
    )
    known = [{b: r for b, r in reading.bands.items() if r.reflectances} for reading in attempts]
    fullest = max(known, key=lambda reading: (len(reading), "nir" in reading, "red" in reading))
    if lacking := [band for band in needed if band not in fullest]:
        raise CalibrationError(_why_lacking(lacking, attempts, _other_way(light)))
    notes = [note for reading in attempts for note in reading.notes]
    for reading in attempts:
        faults = [fault for band, fault in reading.faults.items() if band in fullest]
        notes += [f"A panel shot was left out. {fault}" for fault in faults[:1]]
    return [reading for reading in known if reading.keys() == fullest.keys()], notes


def _why_lacking(bands: Sequence[str], attempts: Sequence[PanelAttempt], other_way: str) -> str:
    faults = [next((s.faults[b] for b in bands if b in s.faults), None) for s in attempts]
    if all(faults) or any(
        reading.bands[bands[0]].reflectances for reading in attempts if bands[0] in reading.bands
    ):
        return (
            f"no panel capture can be used. {' '.join(filter(None, faults))} Show where the panel "
            f"is with --panel-region x,y,width,height, or use {other_way}."
        )
    sound = attempts[faults.index(None)].bands[bands[0]]
    return (
        f"{sound.capture.first.path} shows a panel whose reflectance is not known. Give the values "
        "printed on it, in the form --panel-reflectance "
        f"{','.join(f'{band}=0.5' for band in bands)}, or do without the panel with {other_way}."
    )


def _use_sun(mode: CalibrationMode, light: Light, witnesses: Witnesses) -> tuple[bool, str]:
    sensed = np.isfinite(witnesses.sensor_share)
    if mode == "panel+sun" and not sensed.any():
        raise CalibrationError(
            f"the panel capture {witnesses.readings.names[0]} has no sunshine records. "
            "Use --calibration panel."
        )
    if mode != "auto":
        return mode == "panel+sun", "as asked"
    if not (light.covers_flight and sensed.any()):
        return False, "a panel, and no sunshine records for both it and the flight"
    if witnesses.sensor_shaded[sensed].all():
        return False, (
            f"at the panel the light sensor read {1 - witnesses.sensor_share[sensed][0]:.0%} less "
            "than the panel implies, and less than in flight, so it was shaded and is left out"
        )
    return True, "a panel and sunshine records"
