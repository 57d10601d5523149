"""One calibrated flight through the batch, into its folder."""

from contextlib import closing
from pathlib import Path

from sequoia_proc.errors import FrameError
from sequoia_proc.flight.sorties import Flight
from sequoia_proc.pipeline import flight_records
from sequoia_proc.pipeline.flight_records import PAGE_NAME, FlightResult
from sequoia_proc.pipeline.options import Settings
from sequoia_proc.pipeline.plan import Outcome, Plan, Task
from sequoia_proc.pipeline.planning import plan_flight
from sequoia_proc.radiometry.calibration import Calibration
from sequoia_proc.report.flight import write_report
from sequoia_proc.runs.batch import run_batch
from sequoia_proc.runs.records import recorded, require_free
from sequoia_proc.runs.resume import Journal


def process_flight(
    product: str,
    flight: Flight,
    calibration: Calibration,
    folder: Path,
    sources: list[Path],
    settings: Settings,
) -> FlightResult:
    plan, tasks = plan_flight(product, flight, calibration, folder.resolve(), settings)
    details = {
        "inputs": sources,
        **flight_records.flight_record(flight, calibration, plan, tasks),
    }
    files = [*flight_records.FILES, *(name for task in tasks for name in plan.files(task))]
    require_free(folder, product, files)
    keys, journal = plan.keys(tasks), Journal(folder)
    with recorded(folder, product, files, details, journal.keep_only(keys)) as record:
        done = dict(zip(flight.captures, _outcomes(plan, tasks, keys, journal), strict=True))
        rows = [flight_records.capture_row(capture) | own.row for capture, own in done.items()]
        thumbnails = {c.name: own.thumbnail for c, own in done.items() if own.thumbnail is not None}
        rows += [flight_records.capture_row(c) | {"status": "panel"} for c in flight.panels]
        record["summary"] = flight_records.summary(rows, [*flight.notes, *calibration.notes])
        flight_records.write_tables(folder, rows, calibration)
        write_report(
            folder / PAGE_NAME, product, flight, calibration, rows, thumbnails, record["summary"]
        )
    return FlightResult.from_record(folder, record)


def _outcomes(plan: Plan, tasks: list[Task], keys: list[str], journal: Journal) -> list[Outcome]:
    """Of every task: from the journal, or else by doing it."""
    steps, settings = dict(zip(keys, tasks, strict=True)), plan.settings
    found = {key: plan.recall(steps[key], row) for key, row in journal.results.items()}
    missing = {key: task for key, task in steps.items() if key not in found}
    fresh = run_batch(
        plan.run, [*missing.values()], plan.folder.name, settings.workers, settings.scheduler
    )
    with closing(fresh):
        for (key, task), outcome in zip(missing.items(), fresh, strict=True):
            if isinstance(outcome, FrameError):
                found[key] = Outcome({"status": "failed", "reason": str(outcome)})
            else:
                found[key] = outcome
                journal.add(
                    key, plan.files(task) if outcome.row["status"] == "ok" else [], outcome.row
                )
    return [found[key] for key in keys]
