"""The examples, and the commands that the docs show."""

import re
import runpy
import shlex
import shutil
import sys
from dataclasses import replace
from pathlib import Path

import pytest
from support import table, write_photos

import classify.cli
import sequoia_proc.cli
from classify.training.recipes import RECIPES, Phase

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
PROGRAMS = {"sequoia-proc": sequoia_proc.cli.main, "classify": classify.cli.main}


@pytest.fixture
def brief_training(monkeypatch):
    """The real recipes, on one batch."""
    for key, recipe in RECIPES.items():
        if key[1] != "resnet18":
            brief = replace(recipe, phases=(Phase(1, recipe.phases[0].rate),), draws=32)
            monkeypatch.setitem(RECIPES, key, brief)


@pytest.fixture
def example(monkeypatch, capsys):
    def run(name, *arguments):
        monkeypatch.setattr(sys, "argv", [name, *map(str, arguments)])
        runpy.run_path(str(ROOT / "examples" / name), run_name="__main__")
        return capsys.readouterr().out

    return run


def blocks(language):
    texts = [page.read_text(encoding="utf-8") for page in PAGES]
    return [block for text in texts for block in re.findall(f"```{language}\n(.*?)```", text, re.S)]


def test_the_commands_in_the_docs_run(demo, run, brief_training):
    for name in ("0001", "0003"):  # two dates of the five
        shutil.copytree(demo / "flight_dir/DCIM" / name, Path("flight_dir", name))
    Path("patches").mkdir()
    for name in ("flight_dir/panel.toml", "plots.geojson", "field_book.csv", "patches/labels.csv"):
        shutil.copyfile(demo / name, name)
    commands = [
        shlex.split(line, True) for line in "".join(blocks("sh")).replace("\\\n", "").splitlines()
    ]
    ours = [words for words in commands if words[0] in PROGRAMS]
    assert len(commands) - len(ours) == 2  # the README's two, which install
    for program, *arguments in ours:
        run(*arguments, program=PROGRAMS[program])
    names = {}  # a block goes on from those before it
    for block in blocks("python"):
        exec(block, names)
    assert {row["stage"] for row in table("plot-stages.csv")} == {"tillering", "booting"}


def test_links_in_the_docs_lead_somewhere():
    for page in PAGES:
        for target in re.findall(r"\]\(([^)#]+)", page.read_text(encoding="utf-8")):
            assert (page.parent / target).exists(), (page, target)


@pytest.mark.parametrize("name", list(classify.cli.main.commands))
def test_every_help_has_an_example(name, run):
    assert f"  classify {name}" in run(name, "--help", program=classify.cli.main)


def test_a_card_to_plots(demo, example):
    shutil.copytree(demo / "flight_dir/DCIM/0001", "card")
    shutil.copy(demo / "flight_dir/panel.toml", "card")
    printed = example("card_to_plots.py", "card", demo / "plots.geojson")
    assert re.search(r"2024-06-18 8: NDVI 0\.4\d, cover [45]\d%", printed)


def test_the_stages_one_by_one_and_swapped(demo, example):
    shutil.copytree(demo / "flight_dir/DCIM/0001", "card")
    shutil.copy(demo / "flight_dir/panel.toml", "card")
    assert "'register', 'index=ndvi')" in example("one_capture.py", "card")
    shown = {path.name for path in (ROOT / "docs/pictures").glob("stage-*")}
    assert {path.name for path in Path("pictures").glob("*.jpg")} == shown
    printed = example("swap_a_stage.py", "card")
    whole, canopy = map(float, re.findall(r"0\.\d\d", printed))
    assert (whole < 0.4 < canopy, "mask_soil" in printed) == (True, True)


def test_the_rice_study(example, brief_training):
    assert "cnn: " in example("rice_study.py")
    counts = [
        len(table(f"{name}/patches.csv")) for name in ("real-30m", "real-60m", "simulated-60m")
    ]
    assert counts[0] == counts[2] == counts[1] * 7 / 2
    cells = [(row["trained_on"], row["tested_on"]) for row in table("study-100m/study.csv")]
    assert cells == [(a, b) for a in ("simulated", "mixed") for b in ("simulated", "mixed", "real")]


def test_photos_to_stages(example, weights):
    for survey in "ab":
        write_photos("labelled", {f"BBCH 16–19/{survey}": 2, f"51-59/{survey}": 2})
    write_photos("new", {"young": 1, "old": 1})
    printed = example("photos_to_stages.py", "labelled", "new", weights)
    assert "held-out surveys: 1.00" in printed
    assert re.search(r"young +16-19", printed)
    assert re.search(r"old +51-59", printed)
