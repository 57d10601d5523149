"""Raw frames to index rasters or band stacks: `ndvi`, `index` and `reflectance`."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Unpack

from sequoia_proc import stages
from sequoia_proc.constants import PathLike, Paths
from sequoia_proc.errors import CalibrationError, InputError, OutputError
from sequoia_proc.flight.sorties import Flight
from sequoia_proc.indices import find_index
from sequoia_proc.io.files import as_paths
from sequoia_proc.pipeline import flight_records as records
from sequoia_proc.pipeline.flight_folders import FlightFolders, flight_records
from sequoia_proc.pipeline.flight_records import CAPTURES_TABLE, PAGE_NAME, FlightResult
from sequoia_proc.pipeline.flight_run import finished_captures, process_captures
from sequoia_proc.pipeline.options import FlightOptions, Settings
from sequoia_proc.pipeline.plan import PER_BAND, STACK
from sequoia_proc.pipeline.planning import plan_flight
from sequoia_proc.pipeline.survey import Survey, find_inputs, survey
from sequoia_proc.radiometry.calibration import Calibration
from sequoia_proc.report.flight import write_report
from sequoia_proc.runs.fingerprints import digest_of, stamps, stamps_under, step_key
from sequoia_proc.runs.output import Output, open_output
from sequoia_proc.runs.records import Record, command_line

_COMMANDS = {"ndvi": ["ndvi"], STACK: [STACK], PER_BAND: [STACK, "--per-band"]}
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
    """Turn raw frames into NDVI = (nir − red) / (nir + red), a raster for each capture.

    Args:
        flights: A folder of raw frames, searched in depth, or several.
        output: The folder that gets `<flight>/<capture>.tif`, and a report for each flight.
        **options: See `FlightOptions`.

    Returns:
        What was written for each flight, and what was left out.

    Raises:
        CalibrationError: If no flight can be calibrated as asked.
        InputError: If there is no usable capture, or an option cannot be used.
        OutputError: If the output cannot be written, or a result that is protected is in the way.
    """
    return index("ndvi", flights, output, **options)


def index(
    name: str, flights: Paths, output: PathLike | None = None, **options: Unpack[FlightOptions]
) -> RunResult:
    """Like `ndvi`, for any vegetation index.

    Args:
        name: One of `INDICES`.
        flights: A folder of raw frames, searched in depth, or several.
        output: By default, a folder called after the index.
        **options: See `FlightOptions`.

    Returns:
        What was written for each flight, and what was left out.

    Raises:
        CalibrationError: If no flight can be calibrated as asked.
        InputError: If there is no usable capture, or an option cannot be used.
        OutputError: If the output cannot be written, or a result that is protected is in the way.
    """
    product = find_index(name).name
    return _run(product, flights, Path(output or product), Settings(**options))


def reflectance(
    flights: Paths,
    output: PathLike = STACK,
    *,
    per_band: bool = False,
    **options: Unpack[FlightOptions],
) -> RunResult:
    """Like `ndvi`, but write every band's reflectance, from 0 to 1.

    Args:
        flights: A folder of raw frames, searched in depth, or several.
        output: The folder that gets a registered stack for each capture.
        per_band: Write unwarped single-band files instead, for photogrammetry programs.
        **options: See `FlightOptions`.

    Returns:
        What was written for each flight, and what was left out.

    Raises:
        CalibrationError: If no flight can be calibrated as asked.
        InputError: If there is no usable capture, or an option cannot be used.
        OutputError: If the output cannot be written, or a result that is protected is in the way.
    """
    return _run(PER_BAND if per_band else STACK, flights, Path(output), Settings(**options))


def _run(product: str, sources: Paths, output: Path, settings: Settings) -> RunResult:
    sources, earlier = as_paths(sources), flight_records(output)
    inputs = find_inputs(sources, settings.panel_settings(), {f.resolve() for f in earlier})
    beside_panels = sorted({path.parent for path in inputs.panels})
    key = step_key(  # all that decides a run, and can be known without reading a frame
        (product, settings.affecting_results(), [*inputs.settings.items()], inputs.other_images),
        (
            settings.token,
            stamps(inputs.frames),
            stamps_under(settings.calibration_from, *beside_panels),
        ),
    )
    if not settings.force and (standing := _standing(earlier, key)):
        results = [FlightResult.from_record(*entry) for entry in standing.items()]
        notes = next(iter(standing.values()))["run"]["notes"]
        return RunResult(product, output, results, [], [*notes, _NOTHING_TO_DO])
    found = survey(inputs, settings)
    _require_wanted_panel(found, settings)
    details = {
        "inputs": [path.resolve() for path in sources],
        "run": _run_entry(key, found, settings),
    }
    words = ["sequoia-proc", *_COMMANDS.get(product, ["index", product]), *sources, "-o", output]
    command = command_line(words, settings.affecting_results(), vars(Settings()))
    command += " # and your own functions, from Python" * settings.has_functions
    folders = FlightFolders(output, product, found.flights, found.capture_ids, settings.force)
    results, stopped, notes = [], list[InputError](), list(found.notes)
    for flight in found.flights:
        try:
            calibration = stages.calibrate(flight, product)
            folder = folders.folder_for(flight)
            about = details | records.identity(flight) | {"folder": folder.resolve()}
            with open_output(folder, product, about, command=command, force=settings.force) as out:
                results.append(_process(product, flight, calibration, out, settings))
            folders.finished(flight)
            notes += out.notes
        except InputError as error:
            if type(error) is OutputError:  # the next flight would fare no better
                raise
            where = flight.captures[0].first.path.parent
            stopped.append(type(error)(f"Flight {flight.name} in {where}: {error}"))
    folders.withdraw_superseded()
    _require_some_result(results, stopped, found)
    left_out = [*map(str, stopped), *found.unreadable.values()]
    return RunResult(product, output, results, left_out, [*notes, *folders.notes])


def _run_entry(key: str, found: Survey, settings: Settings) -> Record:
    """What each flight's record says of the whole run, so that half of one can be told."""
    options = {**settings.affecting_results(), "compress": None, "token": settings.token}
    return {
        "key": None if found.unreadable else key,  # those get another try: card readers do falter
        "started_ns": time.time_ns(),
        "flights": {
            f.captures[0].id: digest_of(options, f.request.panel.values) for f in found.flights
        },
        "notes": found.notes,
    }


def _standing(earlier: dict[Path, Record], key: str) -> dict[Path, Record]:
    """The flights of an earlier run with this key, if it left nothing to do."""
    same = {
        f: r for f, r in earlier.items() if r.get("run", {}).get("key") == key and r["complete"]
    }
    by_capture = {record["capture_ids"][0]: folder for folder, record in same.items()}
    wanted: Record = next((record["run"]["flights"] for record in same.values()), {})
    is_whole = len(same) == len(by_capture) == len(wanted) and all(
        "ok" in record["summary"]["counts"]
        and not record["summary"]["failures"]
        and all((folder / name).exists() for name in record["files"])
        for folder, record in same.items()
    )
    return {by_capture[first]: same[by_capture[first]] for first in wanted} if is_whole else {}


def _process(
    product: str, flight: Flight, calibration: Calibration, output: Output, settings: Settings
) -> FlightResult:
    plan, tasks = plan_flight(product, flight, calibration, output.staging, settings)
    keys = plan.keys(tasks)
    outcomes = finished_captures(output, tasks, keys)
    missing = {task: key for task, key in zip(tasks, keys, strict=True) if task not in outcomes}
    tables_key = step_key(keys, [capture.first.path for capture in flight.panels])
    has_tables = not missing and output.finished(tables_key)
    names = [name for task in missing for name in plan.files(task)]
    output.prepare(
        [*names, *(() if has_tables else records.FILES)], size=sum(map(plan.size_of, missing))
    )
    outcomes |= process_captures(output, plan, missing)
    rows = [records.capture_row(task.capture) | outcomes[task].row for task in tasks]
    rows += [records.capture_row(capture) | {"status": "panel"} for capture in flight.panels]
    altered = [f"These results are altered: {plan.chain.changes}."] * bool(plan.chain.changes)
    summary = records.summary(rows, [*altered, *flight.notes, *calibration.notes])
    if not has_tables:
        thumbnails = {
            t.capture.name: small for t in tasks if (small := outcomes[t].thumbnail) is not None
        }
        records.write_tables(output.staging, rows, calibration)
        page = output.staged(PAGE_NAME)
        write_report(
            page, output.folder.name, product, flight, calibration, rows, thumbnails, summary
        )
        output.add(tables_key, records.FILES)
    about = records.flight_record(flight, calibration, plan, tasks)
    return FlightResult.from_record(output.folder, output.commit(about | {"summary": summary}))


def _require_some_result(
    results: Sequence[FlightResult], stopped: Sequence[InputError], found: Survey
) -> None:
    if not results:
        raise type(stopped[0])(
            "\n".join([*map(str, stopped), *islice(found.unreadable.values(), 3)])
        )
    if not any(result.counts.get("ok") for result in results):
        from sequoia_proc.io.tables import read_table  # late, since few runs need its libraries

        first = read_table(table := results[0].folder / CAPTURES_TABLE, "reason").rows[0]
        why = first["reason"]
        if first["status"] == "rejected":
            why = f"{first['capture']} was rejected: {why}. --keep-all keeps such captures."
        raise InputError(f"No capture could be used; see {table}. {why}")


def _require_wanted_panel(found: Survey, settings: Settings) -> None:
    """Whoever describes a panel expects it to be used, not a quiet fall back to the sensor."""
    wanted = not settings.calibration_from and (
        settings.panel or settings.panel_reflectance or settings.panel_region
    )
    if wanted and settings.calibration == "auto" and not any(f.panels for f in found.flights):
        where = found.flights[0].captures[0].first.path.parent
        raise CalibrationError(
            f"{where}: panel options were given, but no panel capture of this camera was found. "
            "Name one with --panel, or leave the panel options out."
        )
