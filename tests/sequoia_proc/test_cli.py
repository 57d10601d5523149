import inspect
import json
import os
import subprocess
import sys

import pytest

import sequoia_proc
from sequoia_proc.cli import main
from sequoia_proc.pipeline.options import FlightOptions, Settings


def test_help_loads_nothing_heavy():
    code = "import sys, sequoia_proc.cli, classify.cli; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"numpy", "cv2", "rasterio", "torch", "pandas"} & set(loaded)


@pytest.mark.parametrize("name", list(main.commands))
def test_commands_have_an_example_and_the_defaults_of_their_function(name, run):
    assert f"  sequoia-proc {name}" in run(name, "--help")
    parameters = inspect.signature(getattr(sequoia_proc, name.replace("-", "_"))).parameters
    defaults = vars(Settings()) | {key: value.default for key, value in parameters.items()}
    for option in main.commands[name].params:
        if isinstance(option.default, str | int | float) and option.name != "as_json":
            assert option.default == defaults[option.name], option.name


def test_keyword_options_are_the_settings():
    assert FlightOptions.__annotations__ == Settings.__annotations__


def test_wrong_usage_and_missing_input(run):
    run("ndvi", status=2)
    assert "nowhere does not exist" in run("ndvi", "nowhere", status=1)
    assert "no raw multispectral frames" in run("ndvi", ".", status=1)


def test_inspect(card, run):
    assert "3 captures" in run("inspect", card)
    (flight,) = json.loads(run("inspect", card, "--json"))["flights"]
    assert (flight["calibration"], flight["possible_calibrations"]) == ("sun", ["sun", "none"])


def test_the_demo_can_be_run_again_as_advertised(demo, run, monkeypatch):
    monkeypatch.chdir(demo)
    output = run("ndvi", "flight_dir/")
    assert output.count("Calibration: panel+sun") == len(list((demo / "ndvi").iterdir())) == 5


def test_a_console_that_cannot_show_a_name_does_not_crash(card):
    command = [sys.executable, "-c", "from sequoia_proc.cli import main; main()", "inspect"]
    environment = os.environ | {"PYTHONIOENCODING": "cp1252"}
    printed = subprocess.check_output([*command, card.rename("水田")], env=environment)
    assert b"\\u6c34" in printed
