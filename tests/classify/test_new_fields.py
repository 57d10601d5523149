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
from support import table, write_foreign, write_outlines, write_photos

import classify
import sequoia_proc
from classify.cli import main
from classify.data.in_memory import samples_of
from classify.data.samples import InputSpec, Samples
from classify.data.stages import Stages
from classify.evaluation.cross_validation import cross_validated_sequences, sequence_settings
from classify.evaluation.held_out import HeldOut
from classify.evaluation.metrics import calibration_error
from classify.model.card import read_model_card
from classify.model.confidence import (
    Answers,
    cross_calibrated,
    fit_temperature,
    softmax,
)
from classify.model.familiarity import Ellipsoid, Familiarity, Prototypes
from classify.model.predictions import prediction_table, summarised
from classify.options import Settings
from classify.season.entries import entry_table
from classify.season.sequence import best_sequence, typical_durations
from classify.season.series import follow
from classify.training.preparing import load_labelled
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
    mended, reach = cross_calibrated(4 * honest, np.ones(4000), targets, np.arange(4000) % 3)
    assert calibration_error(pd.Series(softmax(4 * honest).max(1)), right) > 0.2
    assert calibration_error(pd.Series(mended.max(1)), right) < 0.03
    usual, strange = (Answers(mended, right, np.full(4000, n), reach).ranges() for n in (1, 2))
    assert 0.9 <= ((usual[0] <= targets) & (targets <= usual[1])).mean() < 0.96
    assert np.diff(strange, axis=0).mean() > np.diff(usual, axis=0).mean() + 0.3


@pytest.mark.parametrize("shape", [Ellipsoid, Prototypes])
def test_a_new_group_is_familiar_and_a_stranger_is_not(shape):
    rng = np.random.default_rng(1)
    signatures = (
        rng.uniform(0, 9, 128) + rng.normal(size=(40, 60, 128)) + rng.normal(0, 0.2, (40, 1, 128))
    )
    known = Familiarity.fit(
        shape.around, signatures[:20].reshape(-1, 1, 128), np.repeat(np.arange(20), 60)
    )
    known = Familiarity.from_json(json.loads(json.dumps(known.to_json())))
    familiar, novelty = known.judge(signatures[20:].reshape(-1, 128))
    assert (familiar.mean() > 0.9, np.median(novelty)) == (True, pytest.approx(1, abs=0.1))
    assert known.judge(signatures[20, :, ::-1])[0].mean() < 0.05


def test_no_prototype_is_one_image():
    views = np.random.default_rng(0).normal(5, 1, (60, 4, 128))
    views[0] *= np.arange(128) % 2  # far from all others, so that it is a cluster of its own
    assert Prototypes.around(views).distance(views[0]).min() > 0.1


def test_unknown_samples_have_no_vote_and_no_confidence():
    stages = Stages(("a", "b", "c"), "given")
    seen = 0.01 + 0.97 * np.eye(3)[[2] * 4 + [0] * 3 + [1] * 2]
    samples = samples_of(np.zeros((9, 8, 8)), InputSpec(("ndvi",), 8))
    found = prediction_table(samples, Answers.of(seen, np.arange(9) > 3, np.ones(9), 1), stages)
    assert (
        found["confidence"].isna().tolist()
        == (found["earliest"] == "").tolist()
        == [True] * 4 + [False] * 5
    )
    (row,) = summarised(found, stages, "", [found["path"]], found["path"]).to_dict("records")
    assert (row["stage"], row["share_a"], row["share_c"]) == ("a", 0.6, 0)


@given(st.integers(1, 12), st.integers(2, 6), st.integers(0, 999))
def test_a_course_never_goes_back(visits, stages, seed):
    rng = np.random.default_rng(seed)
    evidence, days = (
        rng.dirichlet(np.full(stages, 0.4), visits),
        rng.integers(1, 99, visits).cumsum(),
    )
    lasting = [(rng.uniform(1, 4), 0.3) if rng.random() < 0.5 else None for _ in range(stages)]
    assert (np.diff(best_sequence(evidence, days, lasting)[0].argmax(1)) >= 0).all()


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
        course = best_sequence(evidence, np.arange(30), [None, lasting, None])[0].argmax(1)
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
    course, entries = follow(0.1 + 0.7 * np.eye(3)[seen], samples, "plot", stages, {})
    assert course.argmax(1).tolist() == [0, 0, 0, 1, 1, 2, 0]
    row = entry_table(entries, stages, 1).iloc[1]
    assert row[["stage", "entered_by", "last_seen_before"]].tolist() == [
        "b",
        "2024-07-14",
        "2024-07-13",
    ]
    assert row["entered_earliest"] <= row["entered"] == "2024-07-14" <= row["entered_latest"]
    with pytest.raises(InputError, match="--stages"):
        follow(np.eye(3)[seen], samples, "plot", Stages(stages.names, None), {})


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
    assert "Its pixels are unlike" in Path("predictions/report.html").read_text(encoding="utf-8")
    assert table("predictions/to_score.csv")[0]["stage"] == "closed"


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
    between = table("predictions/season.csv")[1]
    assert "2024-06-01" <= between["entered_earliest"] < between["entered"] < "2024-07-01"
    assert between["entered"] in Path("predictions/season.html").read_text(encoding="utf-8")


def test_labels_by_plot_and_date_reach_the_patches_of_a_map():
    write_foreign("map.tif", ndvi_like("bare", (100, 200), 0))
    outlines = write_outlines("p.json", [(-1, -11, 10.01, 1), (10.02, -11, 21, 1)], plot=["w", "e"])
    sequoia_proc.tile("map.tif", boundary=outlines)
    Path("l.csv").write_text("flight,plot,stage\nmap,W,bare\nmap,e,closed")
    found = load_labelled("patches", Settings(labels="l.csv")).table
    assert {*zip(found["left"] < 100, found["stage"], strict=True)} == {
        (True, "bare"),
        (False, "closed"),
    }


def test_adapting_learns_a_new_stage_and_keeps_the_old_ones(weights, monkeypatch):
    photos = write_photos("all", {"green": 3, "yellow": 3, "brown": 3})
    Path("old.csv").write_text("path,stage\ngreen,green\nyellow,yellow")
    Path("new.csv").write_text("path,stage\nyellow,Yellow\nbrown,brown")
    with monkeypatch.context() as patch:  # as release 0.1.0 saved it
        patch.setitem(
            RECIPES,
            ("robust", "resnet18"),
            replace(RECIPES["robust", "resnet18"], depth=3, coarse=0),
        )
        classify.train(photos, "old", labels="old.csv", weights=weights)
    card = json.loads(Path("old/model.json").read_bytes())
    del (
        card["about"]["settings"]["depth"],
        card["about"]["settings"]["coarse"],
        card["about"]["durations"],
    )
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
    held = HeldOut(
        samples, Answers.of(seen, np.ones(600, bool), np.ones(600), 1), plots, "a", plots % 4
    )
    followed = cross_validated_sequences(held, "plot", stages)
    calibrated = followed.answers.probabilities
    raw = softmax(follow(seen, labels, "plot", stages, {})[0])
    after, before = (
        calibration_error(pd.Series(p.max(1)), p.argmax(1) == truth) for p in (calibrated, raw)
    )
    assert after < 0.06 < 0.15 < before
    assert sequence_settings(held, "plot", stages)["course_temperature"] < 0.6
    assert sequence_settings(held, "date", stages) == {}
    assert followed.dates["error_days"] < 2
    assert followed.dates["interval_holds"] > 0.8


def test_predict_takes_dates_from_the_labels(model, fields):
    summary = classify.predict(fields, model=model, by="date", pictures=False).summary
    assert "2024-07-02" in summary["name"].tolist()
    with pytest.raises(InputError, match=r"absent\.csv"):
        classify.predict(fields, model=model, labels="absent.csv")


def test_adapting_to_images_of_one_stage(model, fields, run):
    options = "--from-model", model, "--where", "stage=bare", "--epochs", 1
    assert "bare 3, closed 0" in run("train", fields, *options, program=main)
