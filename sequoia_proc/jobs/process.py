"""Raw frames to index rasters or band stacks: `ndvi`, `index` and `reflectance`."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Unpack

from sequoia_proc.batch import run_batch
from sequoia_proc.choices import PathLike, Paths
from sequoia_proc.errors import CalibrationError, FrameError, InputError, OutputError
from sequoia_proc.files import as_paths
from sequoia_proc.flight.outings import Flight
from sequoia_proc.indices import find_index
from sequoia_proc.jobs import flight_records
from sequoia_proc.jobs.flight_records import CAPTURES_TABLE, FlightResult
from sequoia_proc.jobs.options import FlightOptions, Settings
from sequoia_proc.jobs.plan import PER_BAND, STACK, Outcome
from sequoia_proc.jobs.planning import calibrate_for, plan_flight
from sequoia_proc.jobs.survey import Survey, survey
from sequoia_proc.radiometry.calibration import Calibration
from sequoia_proc.records import recorded
from sequoia_proc.report.flight import PAGE_NAME, write_report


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
    flights: Paths,
    output: PathLike = STACK,
    *,
    per_band: bool = False,
    **options: Unpack[FlightOptions],
) -> RunResult:
    """Like `ndvi`, but write every band: as one registered stack for each capture or, with
    `per_band`, as unwarped single-band files for photogrammetry programs."""
    return _run(PER_BAND if per_band else STACK, flights, Path(output), Settings(**options))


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
        first = next(
            (why for result in results for why in result.failures), "--keep-all keeps them."
        )
        raise InputError(f"No capture could be used; see {CAPTURES_TABLE} in {output}. {first}")
    left_out = [*map(str, stopped), *found.unreadable.values()]
    return RunResult(product, output, results, left_out, found.notes)


def _require_wanted_panel(found: Survey, settings: Settings) -> None:
    """Whoever describes a panel expects it to be used, not a quiet fall back to the sensor."""
    wanted = not settings.calibration_from and (
        settings.panel or settings.panel_reflectance or settings.panel_region
    )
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
    plan, tasks = plan_flight(product, flight, calibration, folder, settings)
    details = {
        "inputs": [path.resolve() for path in as_paths(sources)],
        **flight_records.flight_record(flight, calibration, plan, tasks),
    }
    files = [*flight_records.FILES, *(name for task in tasks for name in plan.files(task))]
    with recorded(folder, product, files, details) as record:
        rows, thumbnails = [], {}
        outcomes = run_batch(plan.run, tasks, folder.name, settings.workers)
        for capture, outcome in zip(flight.captures, outcomes, strict=True):
            if isinstance(outcome, FrameError):
                outcome = Outcome({"status": "failed", "reason": str(outcome)})
            rows.append(flight_records.capture_row(capture) | outcome.row)
            if outcome.thumbnail is not None:
                thumbnails[capture.name] = outcome.thumbnail
        rows += [flight_records.capture_row(c) | {"status": "panel"} for c in flight.panels]
        record["summary"] = flight_records.summary(rows, calibration.notes)
        flight_records.write_tables(folder, rows, calibration)
        write_report(
            folder / PAGE_NAME, product, flight, calibration, rows, thumbnails, record["summary"]
        )
    return FlightResult.from_record(folder, record)
