"""The `classify` command. Options and messages only; heavy packages load on first use."""

from pathlib import Path
from typing import Any, get_args

import click

import classify
from classify.constants import Network, RecipeName, SplitKind
from classify.options import Settings
from sequoia_proc.cli.shell import (
    PATH,
    Program,
    bands_option,
    combined,
    counted,
    finish,
    force_option,
    output_option,
)
from sequoia_proc.io.files import quoted
from sequoia_proc.version import __version__

_MOST_FLIGHTS_SHOWN = 30

data_arguments = click.argument("data", nargs=-1, required=True, type=PATH)
model_option = click.option("--model", type=PATH, default="model", help="The model's folder.")
labels_option = click.option(
    "--labels", type=PATH, show_default="labels.csv in DATA", help="A table of stages and groups."
)
series_option = click.option(
    "--series", metavar="COLUMN", help="Follow each value, such as a plot, through its dates."
)
training_options = combined(
    labels_option,
    click.option(
        "--group", metavar="COLUMN", show_default="the coarsest", help="What is held out whole."
    ),
    click.option("--where", metavar="COLUMN=VALUE", multiple=True, help="Use only these images."),
    click.option("--stages", metavar="A,B,C", help="The order of growth."),
    click.option(
        "--network",
        type=click.Choice(get_args(Network)),
        show_default="cnn for patches, resnet18 for photos",
    ),
    click.option("--recipe", type=click.Choice(get_args(RecipeName)), default=Settings.recipe),
    click.option(
        "--split",
        type=click.Choice(get_args(SplitKind)),
        default=Settings.split,
        help="random is the rice study's, and optimistic.",
    ),
    click.option("--epochs", type=click.IntRange(min=1), help="For each phase, for a quick trial."),
    click.option(
        "--weights",
        default=Settings.weights,
        help="ResNet18's ImageNet weights: a name on the Hugging Face hub, or a safetensors file.",
    ),
    click.option("--seed", type=click.IntRange(0, 2**31), default=Settings.seed),
    bands_option,
    force_option,
)


@click.group(cls=Program)
@click.version_option(__version__)
def main() -> None:
    """Tell the growth stage of a crop from NDVI patches or RGB photos.

    \b
    Example:
      classify train patches/ --labels stages.csv
      classify predict patches/
    """


@main.command()
@data_arguments
@output_option("model")
@training_options
@click.option("--from-model", type=PATH, help="Adapt this model, with its network and recipe.")
@click.option("--overwrite", is_flag=True, help="Replace a model that is already there.")
def train(data: tuple[Path, ...], output: Path, **options: Any) -> None:
    """Train a model on labelled patches or photos.

    \b
    Example:
      classify train patches/ --labels stages.csv --group field
    """
    result = classify.train(data, output, **options)
    click.echo(f"Read {counted(result.samples, 'labelled sample')}; trained on {result.device}")
    for folder, metrics in result.models.items():
        _describe(metrics)
        click.echo(f"Wrote the model to {folder}, and its scores to {folder / 'report.html'}")
    click.echo(f"Each sample's scores are in {result.evaluation}, which is not for sharing")
    notes = [note for metrics in result.models.values() for note in metrics["notes"]]
    model = quoted(next(iter(result.models)))
    finish(f"classify predict NEW_DATA --model {model}", notes, result.left_out)


@main.command()
@click.argument("data", type=PATH)
@output_option("predictions")
@model_option
@click.option("--by", metavar="COLUMN", default="flight", help="Also folder, or a table's column.")
@series_option
@click.option("--zones", type=PATH, help="Outlines; gives the stage of each zone on each date.")
@labels_option
@click.option(
    "--window",
    metavar="METRES",
    type=click.FloatRange(0, 1000, min_open=True),
    show_default="as in its photos",
    help="The ground that a photo model takes in at a time, on a colour map.",
)
@click.option("--pictures/--no-pictures", default=True, help="Draw the stages over each raster.")
@bands_option
@force_option
def predict(data: Path, output: Path, **options: Any) -> None:
    """Tell the stage of patches, rasters or photos.

    \b
    Example:
      classify predict patches/
    """
    result = classify.predict(data, output, **options)
    click.echo(f"Read {counted(len(result.predictions), 'sample')} from {data}")
    groups = result.summary[result.summary["level"] != "image"]
    for row in groups[:_MOST_FLIGHTS_SHOWN].to_dict("records"):
        share = row[f"share_{row['best_guess']}"]
        unknown = f"{row['unknown_share']:.0%} unknown"
        answer = (
            row["stage"]
            if row["stage"] == row["best_guess"]
            else f"unknown, perhaps {row['best_guess']}"
        )
        click.echo(f"  {row['name']}: {answer} ({share:.0%} of {row['count']:,}; {unknown})")
    click.echo(f"Wrote {result.output}")
    finish(f"open {quoted(result.output / 'report.html')}", result.notes, result.left_out)


@main.command()
@data_arguments
@output_option("evaluation")
@model_option
@click.option("--folds", type=click.IntRange(min=2), help="Cross-validate the recipe instead.")
@series_option
@training_options
def evaluate(data: tuple[Path, ...], output: Path, **options: Any) -> None:
    """Score a model, or cross-validate a recipe.

    \b
    Example:
      classify evaluate photos/ --folds 5 --group plot
    """
    result = classify.evaluate(data, output, **options)
    _describe(result.metrics)
    click.echo(f"Wrote {result.output}")
    page = quoted(result.output / "report.html")
    finish(f"open {page}", result.metrics["notes"], result.left_out)


@main.command("altitude-study")
@click.argument("sets", metavar="NAME=DATA[+DATA]...", nargs=-1, required=True)
@output_option("study")
@click.option("--test-only", metavar="NAME", multiple=True, help="A set not to train on.")
@click.option("--seeds", type=click.IntRange(min=1), default=3, help="How often to repeat.")
@click.option("--folds", type=click.IntRange(min=2), help="Cross-validate for each seed.")
@training_options
def altitude_study(sets: tuple[str, ...], output: Path, **options: Any) -> None:
    """Train on each set and test on each.

    In A+B, B stands in on the dates that A lacks.

    \b
    Example:
      classify altitude-study 30m=patches 100m=real-100m+patches-100m
    """
    named = {name: paths for name, _, paths in (text.partition("=") for text in sets)}
    if len(named) < len(sets) or not all([*named, *named.values()]):
        raise click.UsageError("Give each set as NAME=DATA, with a name of its own.")
    paths = {
        name: [text] if Path(text).exists() else text.split("+") for name, text in named.items()
    }
    result = classify.altitude_study(paths, output, **options)
    click.echo(result.table.to_string(index=False, float_format="{:.3f}".format, na_rep="-"))
    click.echo(f"Wrote {result.output}")
    finish(f"open {quoted(result.output / 'report.html')}", result.notes, result.left_out)


def _describe(metrics: dict[str, Any]) -> None:
    split, interval = metrics["split"], metrics["accuracy_interval"]
    spread = " ({:.3f} to {:.3f})".format(*interval) if interval else ""
    held = "" if split["kind"] == "model" else f", held out by {split['group']}"
    click.echo(
        f"{metrics['network']}, recipe {metrics['recipe']}: accuracy {metrics['accuracy']:.3f}"
        f"{spread} on {counted(metrics['samples'], 'sample')}{held}"
    )
    click.echo(
        f"  Balanced: {metrics['balanced_accuracy']:.3f}. "
        f"Always the commonest stage: {metrics['baseline']['accuracy']:.3f}."
    )
    if alone := metrics.get("without_series"):
        click.echo(f"  From single images: {alone['accuracy']:.3f}.")
    if dated := metrics["baseline"].get("date_alone"):
        click.echo(f"  From the date alone: {dated:.3f}.")
    click.echo(f"  Answered unknown: {metrics['unknown_share']:.3f}.")
    if metrics["calibration_error"] is not None:
        click.echo(f"  Calibration error: {metrics['calibration_error']:.3f}.")
    if "range_holds" in metrics:
        click.echo("  Ranges of {range_width:.1f} stages hold {range_holds:.3f}.".format(**metrics))
    if dates := metrics.get("dates"):
        beside = f"; the others' mean by {days:.1f}" if (days := dates.get("baseline_days")) else ""
        click.echo(f"  Dates of entry miss by {dates['error_days']:.1f} days{beside}.")
    if counts := split.get("groups_per_class"):
        click.echo(f"  Groups: {', '.join(f'{n} {counts.get(n, 0)}' for n in metrics['stages'])}")
    if split["optimistic"]:
        click.echo(f"  Optimistic: {split['optimistic']}.")
