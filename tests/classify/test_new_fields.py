"""Confidence, `unknown`, seasons and adapting."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from helpers.support import LEVELS, ndvi_like
from hypothesis import given
from hypothesis import strategies as st
from support import table, write_foreign, write_photos

import classify
from classify.cli import main
from classify.data.samples import InputSpec, Samples
from classify.data.stages import Stages
from classify.evaluation.cross_validation import cross_validated_sequences, sequence_temperature
from classify.evaluation.held_out import HeldOut
from classify.evaluation.metrics import calibration_error
from classify.model.card import read_model_card
from classify.model.confidence import (
    Answers,
    Familiarity,
    cross_calibrated,
    fit_temperature,
    softmax,
)
from classify.season.sequence import best_sequence, typical_durations
from classify.season.series import sequence_logits, stage_entries
from classify.training.pytorch.augment import augmented
from classify.training.pytorch.ordinal import add_order
from classify.training.recipes import RECIPES, recipe_for
from sequoia_proc import InputError
from sequoia_proc.io.raster import Provenance, Raster
from sequoia_proc.io.writing import write_raster

QUICK = {"network": "mean", "epochs": 4}


@pytest.fixture(scope="module")
def model(fields, tmp_path_factory):
    folder = tmp_path_factory.mktemp("robust") / "model"
    with pytest.MonkeyPatch.context() as patch:
        plain = replace(RECIPES["robust", "mean"], augmentations=("shift_level",))
        patch.setitem(RECIPES, ("robust", "mean"), plain)
        classify.train(fields, folder, **QUICK)
    return folder


def test_temperature_mends_overconfidence():
    rng = np.random.default_rng(0)
    honest = rng.normal(0, 1.5, (4000, 4))
    targets = (honest + rng.gumbel(size=honest.shape)).argmax(1)
    assert fit_temperature(4 * honest, targets) == pytest.approx(4, rel=0.15)
    right = honest.argmax(1) == targets
    mended = cross_calibrated(4 * honest, targets, np.arange(4000) % 3)
    assert calibration_error(pd.Series(softmax(4 * honest).max(1)), right) > 0.2
    assert calibration_error(pd.Series(mended.max(1)), right) < 0.03


def test_a_new_group_is_familiar_and_a_stranger_is_not():
    rng = np.random.default_rng(1)
    signatures = rng.normal(size=(40, 60, 12)) + rng.normal(0, 0.5, (40, 1, 12))
    known = Familiarity.fit(signatures[:20].reshape(-1, 12), np.repeat(np.arange(20), 60))
    assert known.knows(signatures[20:].reshape(-1, 12)).mean() > 0.9
    assert known.knows(signatures[20] + 4).mean() < 0.05


@given(st.integers(1, 12), st.integers(2, 6), st.integers(0, 999))
def test_a_course_never_goes_back(visits, stages, seed):
    rng = np.random.default_rng(seed)
    evidence, days = (
        rng.dirichlet(np.full(stages, 0.4), visits),
        rng.integers(1, 99, visits).cumsum(),
    )
    lasting = [(rng.uniform(1, 4), 0.3) if rng.random() < 0.5 else None for _ in range(stages)]
    assert (np.diff(best_sequence(evidence, days, lasting).argmax(1)) >= 0).all()


def test_how_long_stages_last_decides_what_the_images_leave_open():
    days = pd.date_range("2024-06-01", periods=30).strftime("%F")
    labels = pd.DataFrame(
        {
            "date": [*days] * 2,
            "stage": [*"a" * 5, *"b" * 10, *"c" * 15, *"a" * 12, *"b" * 10, *"c" * 8],
        }
    )
    durations = typical_durations(labels, np.repeat(["p", "q"], 30), "abc")
    assert (list(durations), np.exp(durations["b"][0])) == (["b"], pytest.approx(11))
    evidence = np.repeat([[0.98, 0.01, 0.01], [0, 0.51, 0.49]], [8, 22], 0)
    for lasting, expected in ((durations["b"], 10), (None, 22)):
        course = best_sequence(evidence, np.arange(30), [None, lasting, None]).argmax(1)
        assert (course == 1).sum() == expected


def test_the_order_of_the_stages_can_be_added_to_a_head():
    targets = np.arange(300) % 3
    features = np.random.default_rng(0).normal(5 + targets[:, None], 0.2, (300, 4)).astype("f4")
    head = torch.nn.Sequential(torch.nn.Identity(), torch.nn.Linear(4, 3))
    for start in head.parameters():
        torch.nn.init.zeros_(start)
    add_order(head, features, targets)
    assert (head(torch.from_numpy(features)).argmax(1).numpy() == targets).all()


def test_one_misleading_day_is_outvoted_and_a_new_year_starts_afresh():
    stages, seen = Stages(("a", "b", "c"), "given"), [0, 2, 0, 1, 1, 2, 0]
    days = [f"2024-07-{day}" for day in range(11, 17)] + ["2025-06-01"]
    samples = pd.DataFrame({"plot": "p", "date": days, "path": ""}, range(10, 17))
    course = sequence_logits(0.1 + 0.7 * np.eye(3)[seen], samples, "plot", stages, {}).argmax(1)
    assert course.tolist() == [0, 0, 0, 1, 1, 2, 0]
    names = np.take(stages.names, course)
    entries = stage_entries(samples.assign(best_guess=names, stage=names), samples["plot"])
    assert entries.iloc[1].tolist() == ["p", "b", "2024-07-14", "2024-07-13", 0]
    with pytest.raises(InputError, match="--stages"):
        sequence_logits(np.eye(3)[seen], samples, "plot", Stages(stages.names, None), {})


def test_the_default_recipe_is_scored_on_every_field_and_refitted_on_all(model):
    assert {row["group"] for row in table(f"{model}-evaluation/predictions.csv")} == {"a", "b", "c"}
    assert {row["set"] for row in table(f"{model}-evaluation/split.csv")} == {"train"}
    assert read_model_card(model).recipe == "robust"


def test_strange_ground_is_unknown_and_the_summary_says_why(model):
    write_foreign(
        "map.tif",
        np.hstack([ndvi_like("closed", (50, 50), 0), ndvi_like("bare", (50, 150), 0) / 4 - 0.9]),
    )
    result = classify.predict("map.tif", model=model)
    assert result.predictions["stage"].tolist() == ["closed"] + ["unknown"] * 3
    assert set(result.predictions["best_guess"]) <= set(LEVELS)
    assert result.summary[["stage", "unknown_share"]].iloc[-1].tolist() == ["unknown", 0.75]
    assert "--from-model" in result.notes[0]


def test_uncalibrated_frames_are_unknown_however_they_look(model):
    for kind in ("sun", "none"):
        raster = Raster(
            ndvi_like("closed", (1, 50, 50), 0), ("ndvi",), Provenance(calibration=kind)
        )
        write_raster(f"frames/{kind}.tif", raster)
    summary = classify.predict("frames", model=model).summary
    assert summary["stage"][:2].tolist() == ["unknown", "closed"]
    assert summary["unknown_because"][0] == "another kind of calibration"


def test_a_season_gives_dates_of_entry(model, fields):
    classify.predict(fields, model=model, series="field", pictures=False)
    entries = [(r["series"], r["stage"], r["entered_by"]) for r in table("predictions/season.csv")]
    assert entries[:2] == [("a", "bare", "2024-06-01"), ("a", "closed", "2024-07-01")]
    assert "2024-07-03" in Path("predictions/season.html").read_text(encoding="utf-8")


def test_adapting_learns_a_new_stage_and_keeps_the_old_ones(weights, monkeypatch):
    photos = write_photos("all", {"green": 3, "yellow": 3, "brown": 3})
    Path("old.csv").write_text("path,stage\ngreen,green\nyellow,yellow")
    Path("new.csv").write_text("path,stage\nyellow,Yellow\nbrown,brown")
    with monkeypatch.context() as patch:  # as release 0.1.0 saved it
        patch.setitem(
            RECIPES, ("robust", "resnet18"), replace(RECIPES["robust", "resnet18"], depth=3)
        )
        classify.train(photos, "old", labels="old.csv", weights=weights)
    card = json.loads(Path("old/model.json").read_bytes())
    del card["about"]["settings"]["depth"], card["about"]["durations"]
    Path("old/model.json").write_text(json.dumps(card))
    classify.train(photos, "new", labels="new.csv", from_model="old", stages="green,yellow,brown")
    found = classify.predict(photos, model="new").predictions
    assert found["best_guess"].tolist() == [Path(path).parent.name for path in found["path"]]


@given(st.integers(0, 999))
def test_water_and_noise_vary_and_the_canopy_keeps_its_level(seed):
    patch = np.repeat(np.array([-0.4, 0.7], "f4"), 25)[None, None] * np.ones((50, 1), "f4")
    changed = augmented(patch.copy(), ("other_water", "grain"), np.random.default_rng(seed))
    assert -0.63 < changed[..., :25].mean() < 0.03
    assert changed[..., 25:].mean() == pytest.approx(0.7, abs=0.02)
    assert 0 < changed[..., 25:].std() < 0.14


def test_only_ndvi_is_taken_to_hold_water():
    for bands in (("ndvi",), ("cire",), ("red", "nir")):
        changes = recipe_for("robust", "cnn", InputSpec(bands, 50)).augmentations
        assert ("other_water" in changes, "turn" in changes) == (bands == ("ndvi",), True)


def test_the_confidence_of_courses_is_calibrated_on_other_plots():
    rng, stages = np.random.default_rng(0), Stages(("a", "b", "c"), "given")
    plots, days = np.repeat(np.arange(20), 30), np.tile(np.arange(30), 20)
    truth = (days[:, None] > rng.normal((10, 20), 3, (20, 2))[plots]).sum(1)
    errors = np.repeat(rng.normal(0, 0.6, (200, 3)), 3, 0)  # each lasts three days
    seen = softmax(2 * (np.eye(3)[truth] + errors))
    dates = (np.datetime64("2024-06-01") + days.astype("timedelta64[D]")).astype(str)
    labels = pd.DataFrame({"plot": plots, "date": dates, "stage": np.take(stages.names, truth)})
    samples = Samples(labels, InputSpec(("ndvi",), 50), [])
    held = HeldOut(samples, Answers(seen, np.ones(600, bool)), plots, "a", plots % 4)
    calibrated, _ = cross_validated_sequences(held, "plot", stages)
    raw = softmax(sequence_logits(seen, labels, "plot", stages, {}))
    after, before = (
        calibration_error(pd.Series(p.max(1)), p.argmax(1) == truth) for p in (calibrated, raw)
    )
    assert after < 0.06 < 0.15 < before
    assert sequence_temperature(held, "plot", stages) < 0.6
    assert sequence_temperature(held, "date", stages) == 1


def test_predict_takes_dates_from_the_labels(model, fields):
    summary = classify.predict(fields, model=model, by="date", pictures=False).summary
    assert "2024-07-02" in summary["name"].tolist()
    with pytest.raises(InputError, match=r"absent\.csv"):
        classify.predict(fields, model=model, labels="absent.csv")


def test_adapting_to_images_of_one_stage(model, fields, run):
    options = "--from-model", model, "--where", "stage=bare", "--epochs", 1
    assert "bare 3, closed 0" in run("train", fields, *options, program=main)
