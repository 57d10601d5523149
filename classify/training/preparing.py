"""From DATA arguments and options to labelled samples, their stages and a trainer."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from classify.data.labels import labelled, require_column, selected, with_one_spelling
from classify.data.loading import load
from classify.data.samples import Samples, joined, named_apart
from classify.data.splits import Split, make_split
from classify.data.stages import Stages
from classify.evaluation.held_out import mixture_notes
from classify.model.card import Start
from classify.options import Settings
from classify.season.sequence import days_of_stages
from classify.training.recipes import default_network, recipe_for
from sequoia_proc.constants import Paths
from sequoia_proc.io.files import as_paths

if TYPE_CHECKING:
    from classify.training.pytorch.trainer import Trainer

_ADAPTING_RATE = 0.3
WORK_FOLDER = ".unfinished"


def load_labelled(data: Paths, settings: Settings, side: int | None = None) -> Samples:
    table = Path(settings.labels) if settings.labels else None
    paths = as_paths(data)
    parts = [load(path, side, bands=settings.bands) for path in paths]
    if table:  # one table for all, so a name in it must mean one flight among them all
        parts = named_apart(parts)
    parts = [labelled(part, path, table) for part, path in zip(parts, paths, strict=True)]
    return selected(united(parts), settings.where)


def united(parts: list[Samples]) -> Samples:
    """Several sets as one, with one spelling for each stage and group."""
    return with_one_spelling(joined(named_apart(parts)))


def stages_of(samples: Samples, settings: Settings) -> Stages:
    return Stages.of(samples.table["stage"], settings.stages, days_of_stages(samples.table))


def notes_on(samples: Samples, stages: Stages, one_height: bool = True) -> list[str]:
    notes = [*samples.notes, *mixture_notes(samples.table, one_height)]
    if stages.order_from is None:
        notes.append("The order of the stages is not known. Give it with --stages a,b,c.")
    if gaps := stages.gaps():
        notes.append(
            f"No class covers BBCH {', '.join(gaps)}; such crops get a neighbouring class."
        )
    return notes


def trainer_for(
    samples: Samples, stages: Stages, settings: Settings, output: Path, start: Start | None = None
) -> Trainer:
    from classify.training.pytorch.trainer import Trainer

    card = start.card if start else None
    network = card.network if card else settings.network or default_network(samples.input_spec)
    recipe = recipe_for(card.recipe if card else settings.recipe, network, samples.input_spec)
    if card:  # models that do not state their depth have three stages
        saved = card.about["settings"]
        recipe = replace(recipe, depth=saved.get("depth", 3), coarse=saved.get("coarse", 0))
    if stages.order_from is None:
        recipe = replace(recipe, neighbour_share=0.0, ordinal=False)
    gentle = _ADAPTING_RATE if start and not recipe.frozen_views else 1
    phases = [
        replace(p, epochs=settings.epochs or p.epochs, rate=p.rate * gentle) for p in recipe.phases
    ]
    recipe = replace(recipe, phases=tuple(phases))
    return Trainer(network, recipe, stages, str(settings.weights), output / WORK_FOLDER, start)


def split_of(
    samples: Samples, settings: Settings, folds: int, *, cover: bool, seed: int | None = None
) -> Split:
    group = settings.group and require_column(samples, settings.group, "--group")
    seed = settings.seed if seed is None else seed
    return make_split(samples.table, settings.split, group, folds, seed, cover=cover)
