"""One calibrated flight through the batch, into its folder."""

from collections.abc import Sequence
from contextlib import closing

from sequoia_proc.errors import ProtectedError
from sequoia_proc.pipeline.plan import Outcome, Plan, Task, recalled
from sequoia_proc.runs.batch import run_batch
from sequoia_proc.runs.output import Output


def finished_captures(
    output: Output, tasks: Sequence[Task], keys: Sequence[str]
) -> dict[Task, Outcome]:
    """The outcomes of the tasks that an earlier run has done."""
    return {
        task: recalled(task, step.result, [output.path_of(step, name) for name in step.files])
        for task, key in zip(tasks, keys, strict=True)
        if (step := output.finished(key))
    }


def process_captures(output: Output, plan: Plan, keys: dict[Task, str]) -> dict[Task, Outcome]:
    """Do these tasks. One that fails is not noted as a step, so that it gets another try.

    Raises `ProtectedError` if its failure would cost the raster of an earlier run.
    """
    settings, outcomes = plan.settings, {}
    earlier = {*(output.earlier or {}).get("files", ())}
    done = run_batch(plan.run, [*keys], output.folder.name, settings.workers, settings.scheduler)
    with closing(done):
        for task, outcome in zip(keys, done, strict=True):
            if isinstance(outcome, Outcome):
                is_kept = outcome.row["status"] == "ok"
                output.add(keys[task], plan.files(task) if is_kept else [], outcome.row)
                outcomes[task] = outcome
            elif settings.force or earlier.isdisjoint(plan.files(task)):
                outcomes[task] = Outcome({"status": "failed", "reason": str(outcome)})
            else:
                raise ProtectedError(
                    f"{outcome} Until then {output.folder} is kept as it is, since it holds this "
                    "capture's raster. --force goes on without it."
                )
    return outcomes
