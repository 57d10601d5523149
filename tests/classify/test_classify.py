import json
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from helpers.support import LEVELS, ndvi_like, write_fields
from safetensors.torch import load_file
from support import table, write_foreign, write_photos

import classify
import sequoia_proc
from classify.cli import main
from classify.data.loading import load
from classify.data.samples import InputSpec
from classify.model.card import DEMO_MODEL, read_model_card
from classify.model.graphs import Graphs, score
from classify.training.pytorch import checkpoint, export, networks
from classify.training.pytorch.loop import torch_scorer
from classify.training.recipes import RECIPES
from sequoia_proc.io.reading import open_raster

PAPER = {"recipe": "paper"}
WITHOUT_TORCH = "import sys; sys.modules['torch'] = None; from classify.cli import main; main()"


@pytest.fixture(scope="module")
def model(fields, tmp_path_factory):
    folder = tmp_path_factory.mktemp("trained") / "model"
    classify.train(fields, folder, epochs=4, **PAPER)
    return folder


@pytest.fixture
def cli(run):
    return lambda *arguments, status=0: run(*arguments, status=status, program=main)


def test_the_networks_are_those_of_the_studies():
    def count(module):
        return sum(parameter.numel() for parameter in module.parameters())

    patches = InputSpec(("ndvi",), 50)
    assert count(networks.build("cnn", patches, 5)) == 320 + 9248 + 18496 + 36928 + 1327360 + 1285
    assert count(networks.build("flat", patches, 5)) == 2501 * 256 + 1285
    assert count(networks.build("mean", patches, 5)) == 512 + 1285
    assert count(networks.build("resnet18", patches, 5).head) == 513 * 256 + 1285


def test_a_model_is_scored_on_an_unseen_field(model):
    metrics = json.loads((model / "metrics.json").read_text())
    assert (metrics["accuracy"], metrics["baseline"]["accuracy"]) == (1, 0.5)
    assert (metrics["split"]["group"], metrics["split"]["optimistic"]) == ("field", None)
    assert metrics["split"]["groups_per_class"] == {"bare": 3, "closed": 3}
    roles = {(row["group"], row["set"]) for row in table(f"{model}-evaluation/split.csv")}
    assert sorted(role for _, role in roles) == ["test", "train", "train"]


def test_onnx_agrees_with_the_saved_weights(model, fields):
    samples, card = load(fields), read_model_card(model)
    network = networks.build(card.network, card.input_spec, 2)
    network.load_state_dict(load_file(model / "weights.safetensors"))
    expected = score(samples, torch_scorer(network), 1).logits
    np.testing.assert_allclose(
        score(samples, Graphs((model / "model.onnx").read_bytes()).scorer()).logits,
        expected,
        atol=1e-4,
    )


@pytest.mark.parametrize(("recipe", "network"), RECIPES)
def test_an_interrupted_run_resumes_to_the_same_weights(recipe, network, monkeypatch, weights):
    """Stopped after the first epoch of the last phase, when the optimiser's moments matter."""
    phases = tuple(replace(phase, epochs=2) for phase in RECIPES[recipe, network].phases)
    brief = replace(RECIPES[recipe, network], phases=phases, refits=False, batch=8)
    monkeypatch.setitem(RECIPES, (recipe, network), replace(brief, draws=brief.draws and 32))
    graphs, to_onnx = [], export._onnx_graph  # slow, and no part of what is compared

    def exported_once(*arguments):
        graphs[:] = graphs or [to_onnx(*arguments)]
        return graphs[0]

    monkeypatch.setattr(export, "_onnx_graph", exported_once)
    options = {"recipe": recipe, "network": network}
    if network == "resnet18":
        write_photos(
            "data", {f"{stage}/{field}": 1 for stage in ("early", "late") for field in "abc"}
        )
        options["weights"] = weights
    else:
        write_fields(Path("data"), (100, 100))
    classify.train("data", "undisturbed", **options)
    save, epochs = checkpoint.save, []

    def save_then_stop(*arguments):
        save(*arguments)
        epochs.append(len(arguments[-1]))
        if epochs[-1] == 2 * len(phases) - 1:
            raise KeyboardInterrupt

    monkeypatch.setattr(checkpoint, "save", save_then_stop)
    with pytest.raises(KeyboardInterrupt):
        classify.train("data", **options)
    classify.train("data", **options)
    assert epochs == list(range(1, 2 * len(phases) + 1))
    resumed, undisturbed = (Path(name, "weights.safetensors") for name in ("model", "undisturbed"))
    assert resumed.read_bytes() == undisturbed.read_bytes()


def test_a_model_is_never_replaced_unasked(model, fields, cli):
    shutil.copytree(model, "model")
    assert "--overwrite" in cli("train", fields, status=1)
    cli("train", fields, "--network", "mean", "--recipe", "paper", "--overwrite")
    assert read_model_card(Path("model")).network == "mean"


def test_a_map_gives_a_table_a_picture_and_a_geotiff_without_torch(model):
    halves = np.hstack([ndvi_like(stage, (100, 150), 1) for stage in LEVELS])
    write_foreign("map.tif", halves)
    command = [sys.executable, "-c", WITHOUT_TORCH, "predict", "map.tif", "--model", model]
    subprocess.run(command, check=True)
    rows = table("predictions/predictions.csv")
    assert list(rows[0])[:8] == [
        "path",
        "row",
        "col",
        "stage",
        "best_guess",
        "confidence",
        "p_bare",
        "p_closed",
    ]
    assert [row["best_guess"] for row in rows] == (["bare"] * 3 + ["closed"] * 3) * 2
    stages = open_raster("predictions/pictures/map.tif")
    assert stages.place.transform == pytest.approx((5, 0, 400_000, 0, -5, 4_290_000))
    numbers = [("unknown", "bare", "closed").index(row["stage"]) for row in rows]
    assert stages.load().band("stage").tolist() == [numbers[:6], numbers[6:]]
    assert Path("predictions/pictures/map.jpg").exists()


def test_summaries_by_flight_and_by_a_column_of_the_labels(model, fields):
    summary = classify.predict(fields, model=model).summary.set_index("name")
    assert summary["stage"][["a6", "c7"]].tolist() == ["bare", "closed"]
    summary = classify.predict(fields, model=model, by="Field").summary.query("level == 'field'")
    assert summary["share_bare"].tolist() == pytest.approx([0.5] * 3, abs=0.05)


def test_wrong_data_and_missing_models_are_explained(model, fields, cli):
    photos = write_photos("photos", {"a": 1})
    assert "gives RGB photos" in cli("predict", photos, "--model", model, status=1)
    assert f"classify train {fields} --labels" in cli("predict", fields, status=1)
    assert "only synthetic" in cli("predict", fields, "--model", DEMO_MODEL, status=1)
    sequoia_proc.tile(fields)
    assert "Fill in" in cli("train", "patches", status=1)
    assert len(table("patches/labels.csv")) == 6


def test_evaluate_warns_of_training_data_and_cross_validates(model, fields):
    assert "trained on" in classify.evaluate(fields, model=model).metrics["split"]["optimistic"]
    metrics = classify.evaluate(fields, folds=3, network="mean", epochs=60, **PAPER).metrics
    assert (metrics["samples"], metrics["accuracy"], metrics["within_one_stage"]) == (120, 1, 1)
    assert sorted(metrics["split"]["held_out"]) == [["a"], ["b"], ["c"]]
    random = classify.evaluate(fields, folds=2, network="mean", split="random", **PAPER).metrics
    assert "random" in random["split"]["optimistic"]


def test_photos_one_model_per_crop_and_a_corrupt_file(weights, cli):
    names = [f"{crop}/{stage}" for crop in ("oat", "rye") for stage in ("<b>x", "=y")]
    folders = [f"s{number}" for number in range(4)]
    write_photos("photos", dict.fromkeys(folders, 4))
    Path("photos/s0/cut.jpg").write_bytes(Path("photos/s0/0.jpg").read_bytes()[:700])
    lines = [
        f"{folder},{name.replace('/', ',')}" for folder, name in zip(folders, names, strict=True)
    ]
    Path("photos/labels.csv").write_text("\n".join(["path,crop,stage", *lines]))
    quick = ["--recipe", "paper", "--epochs", 1]
    assert "ImageNet" in cli("train", "photos", "--weights", "no such file", *quick, status=1)
    assert "cut.jpg" in cli("train", "photos", "--weights", weights, *quick, status=3)
    assert "<b>x" not in Path("model/oat/report.html").read_text(encoding="utf-8")
    assert "--model model" in cli("predict", "photos", status=1)
    cli("predict", "photos", "--model", "model/rye", "--by", "folder", status=3)
    rows = table("predictions/predictions.csv")
    assert len(rows) == 16
    assert {row["best_guess"] for row in rows} <= {"<b>x", "'=y"}


def test_the_study_fills_in_dates_holds_out_the_same_groups_and_resumes(fields, monkeypatch):
    sequoia_proc.simulate_altitude(fields, "sim", to=60, from_height=30, keep_size=True)
    real = shutil.copytree(fields, "real", ignore=shutil.ignore_patterns("?6"))
    sets = {"low": fields, "high": [real, "sim"], "real": real}
    options = {"test_only": ["real"], "seeds": 2, "network": "mean", "epochs": 60, **PAPER}
    result = classify.altitude_study(sets, **options)
    assert result.table["samples"].tolist() == [80, 80, 40] * 2
    assert (result.table["accuracy"] == 1).all()
    rows = table("study/predictions.csv")
    assert len({(row["seed"], row["group"]) for row in rows}) == 2
    used = {
        (Path(row["path"]).parts[-3], row["label"]) for row in rows if row["tested_on"] == "high"
    }
    assert used == {("sim", "bare"), ("real", "closed")}
    monkeypatch.setattr(networks, "build", None)
    assert classify.altitude_study(sets, **options).table.equals(result.table)


def test_the_demo_is_predicted_without_torch(demo):
    subprocess.run(
        [sys.executable, "-c", WITHOUT_TORCH, "predict", "patches/"], check=True, cwd=demo
    )
    flights = [row for row in table(demo / "predictions/summary.csv") if row["level"] == "flight"]
    truth = {row["flight"]: row["stage"] for row in table(demo / "patches/labels.csv")}
    assert {row["name"]: row["stage"] for row in flights} == truth
    assert sum(path.stat().st_size for path in DEMO_MODEL.iterdir()) < 2e6


@pytest.mark.parametrize("network", ["cnn", "resnet18"])
def test_both_networks_train_on_the_demos_patches(network, demo, weights):
    sequoia_proc.tile(demo / "ndvi", crop="50x50")
    labels = demo / "patches/labels.csv"
    classify.train("patches", labels=labels, network=network, epochs=1, weights=weights, **PAPER)
    assert read_model_card(Path("model")).channels == ["ndvi"] * (3 if network == "resnet18" else 1)
    assert len(classify.predict("patches", pictures=False).predictions) == len(
        table("patches/patches.csv")
    )


def test_band_stacks_are_mapped_to_false_colour():
    stack = InputSpec(("green", "red", "red_edge", "nir"), 50)
    assert networks.channels("resnet18", stack) == ("nir", "red", "green")
    for network in ("cnn", "resnet18"):
        assert networks.build(network, stack, 3)(torch.rand(2, 4, 50, 50))[0].shape == (2, 3)


def test_the_8_bit_graph_gives_the_labels_of_the_exact_one(demo):
    samples, card = load(demo / "patches"), read_model_card(DEMO_MODEL)
    exact, quick = ((DEMO_MODEL / name).read_bytes() for name in ("model.onnx", "model-int8.onnx"))
    first, second = (
        score(samples, g.scorer()).logits
        for g in (Graphs(exact), Graphs(exact, quick, card.close_call))
    )
    assert not np.array_equal(first, second)
    assert (first.argmax(1) == second.argmax(1)).mean() >= 0.995
