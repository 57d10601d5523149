"""One calibrated flight through the batch, into its folder."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import closing

from sequoia_proc.errors import FrameError, ProtectedError
from sequoia_proc.pipeline.plan import Outcome, Plan, Task, recalled
from sequoia_proc.runs.batch import run_batch
from sequoia_proc.runs.output import Output


class ProductRun:
    """One product of a flight. `outcomes` starts with those of the tasks that were done earlier."""

    def __init__(self, product: str, output: Output, plan: Plan, tasks: Sequence[Task]) -> None:
        self.output, self._plan = output, plan
        self.keys = dict(zip(tasks, plan.keys(product, tasks), strict=True))
        self.outcomes = {
            task: recalled(task, step.result, [output.path_of(step, name) for name in step.files])
            for task, key in self.keys.items()
            if (step := output.finished(key))
        }
        self.missing = [task for task in tasks if task not in self.outcomes]

    def add(self, task: Task, outcome: Outcome | FrameError) -> None:
        """A task that fails is not noted as a step, so that it gets another try.

        Raises `ProtectedError` if its failure would cost the raster of an earlier run.
        """
        files, earlier = self._plan.files(task), (self.output.earlier or {}).get("files", ())
        if isinstance(outcome, Outcome):
            is_kept = outcome.row["status"] == "ok"
            self.output.add(self.keys[task], files if is_kept else [], outcome.row)
            self.outcomes[task] = outcome
        elif self._plan.settings.force or {*earlier}.isdisjoint(files):
            self.outcomes[task] = Outcome({"status": "failed", "reason": str(outcome)})
        else:
            raise ProtectedError(
                f"{outcome} Until then {self.output.folder} is kept as it is, since it holds this "
                "capture's raster. --force goes on without it."
            )


def process_captures(runs: Mapping[str, ProductRun], plan: Plan, label: str) -> None:
    """Read each capture once, for all the products that lack it."""
    wanted = defaultdict(list)
    for product, run in runs.items():
        for task in run.missing:
            wanted[task].append(product)
    jobs, pool = [*wanted.items()], (plan.settings.workers, plan.settings.scheduler)
    with closing(run_batch(lambda job: plan.run(*job), jobs, label, *pool)) as done:
        for (task, products), made in zip(jobs, done, strict=True):
            for product in products:
                runs[product].add(task, made if isinstance(made, FrameError) else made[product])
