"""Stages, label tables and splits."""

from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import write_photos

from classify.data.splits import make_split
from classify.data.stages import Stages, bbch, stage_key, tidy
from classify.evaluation.metrics import measure
from classify.options import Settings
from classify.season.sequence import days_of_stages
from classify.training.preparing import load_labelled, stages_of
from sequoia_proc import InputError
from sequoia_proc.io.dates import parse_dates

CLEAN = "path,stage,plot,date\nwest/0.jpg,late,A,2024-08-22\neast/0.jpg,early,B,2024-07-03\n"


def read(text, encoding="utf-8", **options):
    write_photos("data", {"west": 1, "east": 1})
    Path("data/Labels.CSV").write_bytes(text.encode(encoding))
    return load_labelled("data", Settings(**options))


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        (CLEAN, "utf-8-sig"),
        (CLEAN.replace(",", "\t"), "utf-16"),
        (
            "Trial é 2024;;\r\n\r\n" + CLEAN.replace(",", " ; ").replace("\n", "\r\n;;;\r\n"),
            "cp1252",
        ),
        (CLEAN.replace("path,stage", "PATH,Stage").replace(".jpg", ".JPG"), "utf-8"),
        (
            CLEAN.replace("west/", "C:\\Users\\me\\data\\west\\").replace("east/0.jpg", "./east"),
            "ascii",
        ),
        (CLEAN.replace("2024-08-22", "22/08/2024").replace("2024-07-03", "3/7/24"), "utf-8"),
        (CLEAN.replace("2024-08-22", "22 Aug 2024").replace("2024-07-03", "45476"), "utf-8"),
    ],
)
def test_tables_as_people_save_them(text, encoding):
    samples = read(text, encoding)
    assert samples.table[["stage", "plot", "date"]].to_numpy().tolist() == [
        ["early", "B", "2024-07-03"],
        ["late", "A", "2024-08-22"],
    ]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (CLEAN.replace("2024-08-22", "02/08/2024"), "day-first or month-first"),
        (CLEAN.replace("late", "12-Oct"), "BBCH 10-12"),
        (CLEAN + "west/0.jpg,early,A,\n", "lines 2 and 4"),
        (CLEAN + "west/0.jpg,late,C,\n", "differ in plot"),
        *((CLEAN.replace("late", day), "is a date") for day in ("10-dic", "10.12.", "10月12日")),
        (CLEAN.replace("west/", ""), "fits 2 places"),
        (CLEAN.replace("path", "picture").replace("date", "day"), "no column named path"),
        (CLEAN.replace("stage", "class"), "'stage'"),
    ],
)
def test_doubtful_tables_name_the_cause(text, cause):
    with pytest.raises(InputError, match=cause):
        read(text)


def test_stray_labels_and_unlabelled_images_are_reported():
    samples = read(CLEAN.replace("east/0", "north/0"))
    assert len(samples) == 1
    assert "line 3 (north/0.jpg)" in samples.notes[0]
    assert "no label" in samples.notes[1]


def test_folders_are_stages_but_surveys_need_a_table():
    write_photos("loose", {"Heading": 1, "booting": 2})
    assert load_labelled("loose", Settings()).table["stage"].value_counts()["booting"] == 2
    write_photos("surveys", {"2024-07-01": 1, "2024-08-01": 1})
    with pytest.raises(InputError, match="Fill in"):
        load_labelled("surveys", Settings())
    assert "2024-08-01," in Path("labels-to-fill.csv").read_text()


def test_the_order_of_growth_never_comes_from_the_alphabet():
    assert stages_of(read(CLEAN), Settings()) == Stages(("early", "late"), "dates")
    assert stages_of(read(CLEAN), Settings(stages="Late, early")).names == ("late", "early")
    assert Stages.of(["b", "a"], None, {}) == Stages(("b", "a"), None)
    codes = Stages.of(["51", "9", "19-30", "19", "16-19"], None, {})
    assert codes.names == ("9", "16-19", "19", "19-30", "51")
    assert codes.gaps() == ["BBCH 10-15", "31-50"]


@pytest.mark.parametrize("text", ["16–19", "BBCH 16-19", "bbch16 - 19", "16 to 19", "BBCH_16_19"])
def test_bbch_however_typed(text):
    assert (bbch(text), tidy(text, "")) == ((16, 19), "16-19")


@given(st.text("BCH bch0123456789-–./to", max_size=12))
def test_tidying_keeps_a_stage_and_dates_are_sound_or_refused(text):
    with suppress(InputError):
        assert stage_key(tidy(text, "")) == stage_key(text)
    with suppress(InputError):
        assert all(len(day) == 10 for day in parse_dates([text], "").values())


def test_metrics_and_wider_reference_intervals():
    table = pd.DataFrame(
        {
            "label": ["30-39"] * 10 + ["50-59"] * 11,
            "best_guess": ["30"] * 5 + ["38"] * 3 + ["19"] * 2 + ["51"] * 11,
        }
    ).assign(
        group=lambda t: t["label"],
        flight="f",
        baseline="51",
        stage="",
        confidence=1.0,
        earliest="",
        latest="",
    )
    metrics = measure(table, Stages(("19", "30", "38", "51"), "BBCH"))
    # Table 8 of the RGB study
    assert metrics["accuracy"] == pytest.approx(0.9048, abs=1e-4)
    assert metrics["per_class"]["30-39"] == pytest.approx(
        {"precision": 1, "recall": 0.8, "f1": 0.8889, "support": 10, "groups": 1}, abs=1e-4
    )
    assert metrics["balanced_accuracy"] == pytest.approx(0.9)
    assert metrics["bbch_error"] == pytest.approx(2 * 15.5 / 21)
    assert metrics["baseline"]["accuracy"] == pytest.approx(11 / 21)


@given(st.integers(2, 9), st.integers(2, 7), st.integers(0, 99))
def test_splits_keep_groups_whole_and_a_gap_in_lone_surveys(plots, folds, seed):
    rows = [(f"p{plot}", stage, n) for plot in range(plots) for stage in "ab" for n in range(3)]
    rows += [("p0", "lone", n) for n in range(20)]
    table = pd.DataFrame(rows, columns=["plot", "stage", "n"]).assign(time="", top=np.nan, path="")
    table = table.assign(
        flight=table["plot"] + table["stage"], capture="IMG" + table["n"].astype(str)
    )
    split = make_split(table, "group", None, folds, seed, cover=True)
    assert (split.group_by, split.same_survey) == ("plot", ("lone",))
    for fold in range(split.folds):
        trained, held = table.iloc[split.trained_on(fold)], table.iloc[split.held_out(fold)]
        assert set(trained["stage"]) == set(held["stage"]) == {"a", "b", "lone"}
        assert not {*trained.query("stage != 'lone'")["plot"]} & {
            *held.query("stage != 'lone'")["plot"]
        }
        places = [part.query("stage == 'lone'")["n"].to_numpy() for part in (trained, held)]
        assert np.abs(np.subtract.outer(*places)).min() >= 2


@pytest.mark.parametrize("stage", ["10.5.4", "3-leaf", "V6", "2 nodes", "Generatif 1", "maize 3"])
def test_stages_that_only_look_like_dates(stage):
    assert tidy(stage, "") == stage


def test_labels_of_another_card_are_not_taken_for_files_of_the_same_name():
    write_photos("cards", {"north": 1, "south": 1, "north-100m": 1})
    write_photos("elsewhere", {"renamed": 1})
    Path("north.csv").write_text("path,stage\nD:\\cards\\north\\0.jpg,early")
    Path("both.csv").write_text("path,stage\nnorth/0.jpg,early\nsouth/0.jpg,late")

    def stages(data, labels):
        return load_labelled(data, Settings(labels=labels)).table["stage"].tolist()

    assert stages(["cards/north", "cards/south"], "both.csv") == ["early", "late"]
    assert stages(["cards/north-100m", "elsewhere/renamed"], "north.csv") == ["early"] * 2
    with pytest.raises(InputError, match="No path"):
        stages("cards/south", "north.csv")


def test_a_plot_is_one_group_however_two_tables_spell_it():
    for name, text in (("low", CLEAN), ("high", CLEAN.lower())):
        (write_photos(name, {"west": 1, "east": 1}) / "labels.csv").write_text(text)
    assert load_labelled(["low", "high"], Settings()).table["plot"].tolist() == [*"BABA"]


@pytest.mark.parametrize(
    ("visits", "order"),
    [
        ("a 2023-10-25, b 2023-11-20, c 2024-04-10, d 2024-07-10", "abcd"),  # winter wheat
        ("b 2023-07-20, c 2023-08-30, a 2024-06-01, b 2024-07-15", "abc"),  # parts of two summers
        ("a 2022-11-20, b 2023-01-10, a 2023-12-01, c 2024-03-01", "abc"),  # the same, down south
        ("a 2023-10-15, b 2023-11-01, b 2024-04-05, c 2024-05-01, d 2024-07-10", "abcd"),
        ("a 2022-10-20, b 2023-04-05, c 2023-07-10, a 2023-10-20, b 2024-04-05", "abc"),
        ("c 2023-08-20, d 2023-09-10, a 2024-06-01, b 2024-07-01", "abcd"),  # too long for a winter
    ],
)
def test_the_order_from_dates_follows_the_season_not_the_year(visits, order):
    table = pd.DataFrame(map(str.split, visits.split(",")), columns=["stage", "date"])
    stages = Stages.of(table["stage"], None, days_of_stages(table))
    assert stages == Stages((*order,), "dates")


def test_new_stages_find_their_place_only_if_it_is_clear():
    known = Stages(("a", "b", "d"), "given")
    assert known.with_those_of(Stages(("b", "c", "d"), "dates")) == Stages((*"abcd",), "dates")
    assert known.with_those_of(Stages(("a", "c"), "dates")).order_from is None


def test_a_few_photos_of_one_plot_can_be_split():
    table = pd.DataFrame({"stage": [*"aabbccdd"], "day": [*"12345678"], "path": ""})
    split = make_split(table, "group", "day", 7, 0, cover=False)
    assert np.bincount(split.fold).tolist() == [4, 4]


def test_cards_are_told_apart_above_their_dcim():
    write_photos("cards", {"north/DCIM": 1, "south/DCIM": 1})
    Path("l.csv").write_text("path,stage\nnorth/DCIM,early\nsouth/DCIM/0.jpg,late")
    both = load_labelled(["cards/north/DCIM", "cards/south/DCIM"], Settings(labels="l.csv"))
    assert both.table["stage"].tolist() == ["early", "late"]


def test_a_files_own_row_keeps_the_groups_of_its_folder():
    samples = read("path,stage,field\nwest,late,A\nwest/0.jpg,ripe,\neast,early,B")
    assert samples.table[["stage", "field", "survey"]].iloc[1].tolist() == ["ripe", "A", "west"]


def test_a_trials_rows_are_not_those_of_the_patches():
    samples = read(CLEAN.replace("plot", "Row"), where="row=a")
    assert samples.table[["stage", "table_row"]].to_numpy().tolist() == [["late", "A"]]
    with pytest.raises(InputError, match="no image has height_m=30"):
        read(CLEAN, where="height_m=30")


def test_a_blank_field_is_reported_and_not_passed_over():
    table = pd.DataFrame({"field": [*"nns", ""], "flight": [*"1234"], "path": [*"wxyz"]})
    with pytest.raises(InputError, match="z has no field"):
        make_split(table, "group", None, 3, 0, cover=False)
