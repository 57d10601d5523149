"""Raw frames to index rasters or band stacks: `ndvi` and `reflectance`."""

import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Unpack

from sequoia_proc import stages
from sequoia_proc.constants import PathLike, Paths
from sequoia_proc.errors import CalibrationError, InputError, OutputError
from sequoia_proc.flight.sorties import Flight
from sequoia_proc.io.files import as_paths
from sequoia_proc.pipeline import flight_records as records
from sequoia_proc.pipeline.flight_folders import FlightFolders, flight_records
from sequoia_proc.pipeline.flight_records import CAPTURES_TABLE, PAGE_NAME, FlightResult
from sequoia_proc.pipeline.flight_run import ProductRun, process_captures
from sequoia_proc.pipeline.options import FlightOptions, Settings
from sequoia_proc.pipeline.plan import PER_BAND, STACK, name_of
from sequoia_proc.pipeline.planning import plan_flight
from sequoia_proc.pipeline.survey import Survey, find_inputs, survey
from sequoia_proc.radiometry.calibration import Calibration
from sequoia_proc.report.flight import write_report
from sequoia_proc.runs.fingerprints import digest_of, stamps, stamps_under, step_key
from sequoia_proc.runs.output import Output, open_output
from sequoia_proc.runs.records import Record, command_line

_COMMANDS = {"ndvi": ["ndvi"], STACK: [STACK], PER_BAND: [STACK, "--per-band"]}
NOTHING_TO_DO = "Nothing has changed in the raw frames or the settings, so their rasters stand."


@dataclass(frozen=True)
class RunResult:
    """`left_out` says why whole flights or stray files were not processed.

    From rasters or photos, `index` gives no `flights` but the `rasters` that it wrote.
    """

    product: str
    output: Path
    flights: Sequence[FlightResult]
    left_out: Sequence[str]
    notes: Sequence[str]
    rasters: Sequence[Path] = ()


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
    return process({"ndvi": Path(output)}, flights, Settings(**options))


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
    return process({PER_BAND if per_band else STACK: Path(output)}, flights, Settings(**options))


def process(outputs: Mapping[str, Path], sources: Paths, settings: Settings) -> RunResult:
    """Make each product in its folder of `outputs`, in one pass over the raw frames."""
    sources, products = as_paths(sources), ",".join(outputs)
    output = outputs[products] if products in outputs else next(iter(outputs.values())).parent
    earlier = [flight_records(folder) for folder in outputs.values()]
    known = {folder.resolve() for of_product in earlier for folder in of_product}
    inputs = find_inputs(sources, settings.panel_settings(), known)
    beside_panels = sorted({path.parent for path in inputs.panels})
    key = step_key(  # all that decides a run, and can be known without reading a frame
        (products, settings.affecting_results(), [*inputs.settings.items()], inputs.other_images),
        (
            settings.token,
            stamps(inputs.frames),
            stamps_under(settings.calibration_from, *beside_panels),
        ),
    )
    if not settings.force and all(standing := [_standing(each, key) for each in earlier]):
        results = [FlightResult.from_record(*entry) for each in standing for entry in each.items()]
        notes = next(iter(standing[0].values()))["run"]["notes"]
        return RunResult(products, output, results, [], [*notes, NOTHING_TO_DO])
    found = survey(inputs, settings)
    _require_wanted_panel(found, settings)
    details = {
        "inputs": [path.resolve() for path in sources],
        "run": _run_entry(key, found, settings),
    }
    words = ["sequoia-proc", *_COMMANDS.get(products, ["index", products]), *sources, "-o", output]
    command = command_line(words, settings.affecting_results(), vars(Settings()))
    command += " # and your own functions, from Python" * settings.has_functions
    folders = {
        product: FlightFolders(
            root, name_of(product), found.flights, found.capture_ids, settings.force
        )
        for product, root in outputs.items()
    }

    def opened(product: str, flight: Flight) -> AbstractContextManager[Output]:
        folder = folders[product].folder_for(flight)
        about = details | records.identity(flight) | {"folder": folder.resolve()}
        return open_output(folder, name_of(product), about, command=command, force=settings.force)

    results, stopped, notes = [], list[InputError](), list(found.notes)
    for flight in found.flights:
        try:
            calibration = stages.calibrate(flight, products)
            with ExitStack() as held:
                outs = {product: held.enter_context(opened(product, flight)) for product in outputs}
                results += _process(flight, calibration, outs, settings)
            for product, out in outs.items():
                folders[product].finished(flight)
                notes += out.notes
        except InputError as error:
            if type(error) is OutputError:  # the next flight would fare no better
                raise
            where = flight.captures[0].first.path.parent
            stopped.append(type(error)(f"Flight {flight.name} in {where}: {error}"))
    for of_product in folders.values():
        of_product.withdraw_superseded()
        notes += of_product.notes
    _require_some_result(results, stopped, found)
    left_out = [*map(str, stopped), *found.unreadable.values()]
    return RunResult(products, output, results, left_out, notes)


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
    flight: Flight, calibration: Calibration, outputs: Mapping[str, Output], settings: Settings
) -> Iterator[FlightResult]:
    stagings = {product: output.staging for product, output in outputs.items()}
    plan, tasks = plan_flight(stagings, flight, calibration, settings)
    runs = {product: ProductRun(product, out, plan, tasks) for product, out in outputs.items()}
    due_tables, size = {}, sum(plan.size_of(task) for run in runs.values() for task in run.missing)
    for product, run in runs.items():
        key = step_key([*run.keys.values()], [capture.first.path for capture in flight.panels])
        names = [name for task in run.missing for name in plan.files(task)]
        if run.missing or not run.output.finished(key):
            due_tables[product], names = key, [*names, *records.FILES]
        run.output.prepare(names, size=size)
    process_captures(runs, plan, flight.name)
    altered = [f"These results are altered: {plan.chain.changes}."] * bool(plan.chain.changes)
    about = records.flight_record(flight, calibration, plan, tasks)
    for product, run in runs.items():
        output, outcomes = run.output, run.outcomes
        rows = [records.capture_row(task.capture) | outcomes[task].row for task in tasks]
        rows += [records.capture_row(capture) | {"status": "panel"} for capture in flight.panels]
        summary = records.summary(rows, [*altered, *flight.notes, *calibration.notes])
        if product in due_tables:
            thumbnails = {
                t.capture.name: small for t in tasks if (small := outcomes[t].thumbnail) is not None
            }
            records.write_tables(output.staging, rows, calibration)
            page, name = output.staged(PAGE_NAME), output.folder.name
            write_report(
                page, name, name_of(product), flight, calibration, rows, thumbnails, summary
            )
            output.add(due_tables[product], records.FILES)
        yield FlightResult.from_record(output.folder, output.commit(about | {"summary": summary}))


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
