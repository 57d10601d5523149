"""Raw frames to index rasters or band stacks: `ndvi`, `index` and `reflectance`."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Unpack

from sequoia_proc.constants import PathLike, Paths
from sequoia_proc.errors import CalibrationError, InputError, OutputError
from sequoia_proc.indices import find_index
from sequoia_proc.io.files import as_paths
from sequoia_proc.jobs.flight_run import process_flight
from sequoia_proc.pipeline.flight_folders import FlightFolders
from sequoia_proc.pipeline.flight_records import CAPTURES_TABLE, FlightResult
from sequoia_proc.pipeline.options import FlightOptions, Settings
from sequoia_proc.pipeline.plan import PER_BAND, STACK
from sequoia_proc.pipeline.planning import calibrate_for
from sequoia_proc.pipeline.survey import Inputs, Survey, find_inputs, survey
from sequoia_proc.runs.records import RECORD_NAME, read_record
from sequoia_proc.runs.resume import Journal, stamps, stamps_under, step_key

_NOTHING_TO_DO = "Nothing has changed since the last run, so its results stand."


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
    sources = as_paths(sources)
    inputs = find_inputs(sources, settings.panel_settings())
    key = _run_key(product, inputs, output, settings)
    journals = (Journal(path.parent, key) for path in output.glob(f"*/{RECORD_NAME}"))
    if done := next((own.results[key] for own in journals if own.results), None):
        records = {output / name: read_record(output / name) or {} for name in done["flights"]}
        earlier = [FlightResult.from_record(*own) for own in records.items()]
        return RunResult(product, output, earlier, [], [*done["notes"], _NOTHING_TO_DO])
    found = survey(inputs, settings.height)
    _require_wanted_panel(found, settings)
    ids = {capture.id for flight, _ in found.flights for capture in flight.outing}
    folders = FlightFolders(output, product, [path.resolve() for path in sources], ids)
    results, stopped = _process_all(found, folders, settings)
    if not results:
        raise type(stopped[0])(
            "\n".join([*map(str, stopped), *islice(found.unreadable.values(), 3)])
        )
    failures = [why for result in results for why in result.failures]
    if not any(result.counts.get("ok") for result in results):
        first = failures[0] if failures else _why_rejected(results[0])
        raise InputError(f"No capture could be used; see {CAPTURES_TABLE} in {output}. {first}")
    left_out = [*map(str, stopped), *found.unreadable.values()]
    if not (left_out or failures):  # what failed gets another try, since card readers do falter
        _note_finished(key, results, found.notes)
    return RunResult(product, output, results, left_out, [*found.notes, *folders.notes])


def _why_rejected(flight: FlightResult) -> str:
    from sequoia_proc.io.tables import read_table  # late, since few runs need its libraries

    first = read_table(flight.folder / CAPTURES_TABLE, "reason").rows[0]
    return f"{first['capture']} was rejected: {first['reason']}. --keep-all keeps such captures."


def _run_key(product: str, inputs: Inputs, output: Path, settings: Settings) -> str:
    """All that decides a run, and can be known without reading a frame."""
    within = output.resolve()
    own = {f for f in inputs.settings if f.parent == within and read_record(f)}
    frames = [path for path in inputs.frames if path.parent not in own] if own else inputs.frames
    panels = {folder: given for folder, given in inputs.settings.items() if folder not in own}
    beside = {path.parent for path in inputs.panels}
    return step_key(
        product,
        settings.affecting_results(),
        [*panels.items()],
        stamps(frames),
        stamps_under(settings.calibration_from, *sorted(beside)),
    )


def _note_finished(key: str, results: Sequence[FlightResult], notes: Sequence[str]) -> None:
    """In the first flight's journal, so that the output folder holds nothing but flights."""
    files = [
        f"../{result.name}/{name}"
        for result in results
        for name in (RECORD_NAME, *(read_record(result.folder) or {})["files"])
    ]
    journal = Journal(results[0].folder, key)
    journal.add(key, files, {"flights": [result.name for result in results], "notes": notes})


def _process_all(
    found: Survey, folders: FlightFolders, settings: Settings
) -> tuple[list[FlightResult], list[InputError]]:
    results: list[FlightResult] = []
    stopped, product, sources = [], folders.product, folders.inputs
    for flight, panel in found.flights:
        try:
            calibration = calibrate_for(product, flight, panel, settings)
            with folders.claimed(flight) as folder:
                results.append(
                    process_flight(product, flight, calibration, folder, sources, settings)
                )
        except OutputError:
            raise
        except InputError as error:
            where = flight.captures[0].first.path.parent
            stopped.append(type(error)(f"Flight {next(flight.names())} in {where}: {error}"))
    folders.withdraw_superseded()
    return results, stopped


def _require_wanted_panel(found: Survey, settings: Settings) -> None:
    """Whoever describes a panel expects it to be used, not a quiet fall back to the sensor."""
    wanted = not settings.calibration_from and (
        settings.panel or settings.panel_reflectance or settings.panel_region
    )
    if wanted and settings.calibration == "auto" and not any(f.panels for f, _ in found.flights):
        where = found.flights[0][0].captures[0].first.path.parent
        raise CalibrationError(
            f"{where}: panel options were given, but no panel capture of this camera was found. "
            "Name one with --panel, or leave the panel options out."
        )
