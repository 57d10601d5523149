"""Raw frames to index rasters or band stacks: `ndvi`, `index` and `reflectance`."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Unpack

from sequoia_proc.batch import run_batch
from sequoia_proc.choices import PathLike, Paths
from sequoia_proc.errors import CalibrationError, FrameError, InputError, OutputError
from sequoia_proc.files import as_paths, write_csv
from sequoia_proc.flight.outings import Flight
from sequoia_proc.indices import INDICES, find_index
from sequoia_proc.jobs import flight_records
from sequoia_proc.jobs.flight_records import CAPTURE_COLUMNS, CAPTURES_TABLE, FlightResult
from sequoia_proc.jobs.options import FlightOptions, Settings
from sequoia_proc.jobs.plan import STACK, Plan, Row, Task
from sequoia_proc.jobs.rig import fit_rig
from sequoia_proc.jobs.survey import Survey, survey
from sequoia_proc.radiometry.calibration import Calibration, CalibrationRequest, calibrate
from sequoia_proc.radiometry.panel_settings import PanelSettings
from sequoia_proc.records import recorded


@dataclass(frozen=True)
class RunResult:
    """`left_out` says why whole flights or stray files were not processed."""

    product: str
    output: Path
    flights: Sequence[FlightResult]
    left_out: Sequence[str]
    notes: Sequence[str]


def ndvi(flights: Paths, output: PathLike = "ndvi", **options: Unpack[FlightOptions]) -> RunResult:
    """Turn the raw frames in one or more folders into `output/<flight>/<capture>.tif`."""
    return index("ndvi", flights, output, **options)


def index(
    name: str, flights: Paths, output: PathLike | None = None, **options: Unpack[FlightOptions]
) -> RunResult:
    """Like `ndvi`, for any index of `INDICES`. `output` defaults to the index's name."""
    product = find_index(name).name
    return _run(product, flights, Path(output or product), Settings(**options))


def reflectance(
    flights: Paths, output: PathLike = STACK, **options: Unpack[FlightOptions]
) -> RunResult:
    """Like `ndvi`, but write every band of each capture as one registered stack."""
    return _run(STACK, flights, Path(output), Settings(**options))


def calibrate_for(
    product: str, flight: Flight, panel: PanelSettings, settings: Settings
) -> Calibration:
    """A flight's calibration in the bands that a product needs."""
    bands = INDICES[product].bands if product in INDICES else flight.bands
    if absent := [band for band in bands if band not in flight.bands]:
        cause = next((fault for capture in flight.captures for fault in capture.faults), None)
        remedy = "Add those files, or choose an index of the bands that it has."
        raise InputError(f"it has no {absent[0]} band, which {product} needs. {cause or remedy}")
    ratios_only = product in INDICES and INDICES[product].ratio
    request = CalibrationRequest(
        settings.calibration, panel, ratios_only, settings.black_level, settings.sunshine_smoothing
    )
    return calibrate(flight, bands, request)


def _run(product: str, sources: Paths, output: Path, settings: Settings) -> RunResult:
    found = survey(sources, settings.panel_settings(), settings.height)
    _require_wanted_panel(found, settings)
    results: list[FlightResult] = []
    stopped = []
    for flight, panel in found.flights:
        try:
            calibration = calibrate_for(product, flight, panel, settings)
            folder = flight_records.flight_folder(output, flight, {r.folder for r in results})
            results.append(_process(product, flight, calibration, folder, sources, settings))
        except OutputError:
            raise
        except InputError as error:
            where = flight.captures[0].first.path.parent
            stopped.append(type(error)(f"Flight {next(flight.names())} in {where}: {error}"))
    if not results:
        raise type(stopped[0])("\n".join(map(str, stopped)))
    if not any(result.counts.get("ok") for result in results):
        first = next((why for result in results for why in result.failures), "")
        raise InputError(f"No capture could be used; see {CAPTURES_TABLE} in {output}. {first}")
    left_out = [*map(str, stopped), *found.unreadable.values()]
    return RunResult(product, output, results, left_out, found.notes)


def _require_wanted_panel(found: Survey, settings: Settings) -> None:
    """Whoever describes a panel expects it to be used, not a quiet fall back to the sensor."""
    wanted = settings.panel or settings.panel_reflectance or settings.panel_region
    if wanted and settings.calibration == "auto" and not any(f.panels for f, _ in found.flights):
        where = found.flights[0][0].captures[0].first.path.parent
        raise CalibrationError(
            f"{where}: panel options were given, but no panel capture of this camera lies within "
            "30 minutes of the flight. Name one with --panel, or leave the panel options out."
        )


def _process(
    product: str,
    flight: Flight,
    calibration: Calibration,
    folder: Path,
    sources: Paths,
    settings: Settings,
) -> FlightResult:
    rig = fit_rig(flight, calibration.bands, settings.workers)
    plan = Plan(
        product,
        folder,
        rig,
        calibration.mode,
        calibration.scale,
        settings.black_level,
        settings.compress,
        flight.height,
    )
    tasks = [
        Task(capture, dict(zip(calibration.bands, factors, strict=True)))
        for capture, factors in zip(flight.captures, calibration.factors.tolist(), strict=True)
    ]
    details = {
        "inputs": [path.resolve() for path in as_paths(sources)],
        "settings": settings.affecting_results(),
        "camera": {"name": flight.camera.name, "serial": flight.camera.serial},
        "calibration": flight_records.calibration_record(calibration),
        "height_m": flight.height.metres if flight.height else None,
        "height_source": flight.height.source if flight.height else None,
        **flight_records.recipe_record(plan, tasks),
        "capture_ids": [capture.id for capture in flight.captures],
    }
    files = [CAPTURES_TABLE, *(f"{capture.name}.tif" for capture in flight.captures)]
    with recorded(folder, product, files, details) as record:
        outcomes = run_batch(plan.write, tasks, folder.name, settings.workers)
        rows = [
            flight_records.capture_row(capture) | _outcome_row(outcome)
            for capture, outcome in zip(flight.captures, outcomes, strict=True)
        ]
        rows += [flight_records.capture_row(c) | {"status": "panel"} for c in flight.panels]
        write_csv(folder / CAPTURES_TABLE, CAPTURE_COLUMNS, rows)
        record["summary"] = flight_records.summary(rows, calibration.notes)
    return FlightResult.from_record(folder, record)


def _outcome_row(outcome: Row | FrameError) -> Row:
    return (
        {"status": "failed", "reason": str(outcome)} if isinstance(outcome, FrameError) else outcome
    )
