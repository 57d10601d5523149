import os
import shutil

import pytest
from click.testing import CliRunner
from filelock import FileLock
from helpers.support import write_fields
from hypothesis import settings
from support import PANEL, SCENE, small_flight

import sequoia_proc
from sequoia_proc.cli import main
from sequoia_proc.synthetic.flight import SyntheticFlight, passing_cloud
from sequoia_proc.synthetic.route import panel_shot, survey_lines

os.environ["OMP_NUM_THREADS"] = "1"  # tests run side by side, so PyTorch gets one core

settings.register_profile("quick", max_examples=40, derandomize=True, deadline=None, database=None)
settings.load_profile("quick")


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    yield
    monkeypatch.undo()
    shutil.rmtree(tmp_path, ignore_errors=True)  # a capture takes 10 MB


@pytest.fixture
def run():
    """Run `sequoia-proc` and check its exit status. A traceback fails the test."""

    def invoke(*arguments, status=0, program=main):
        result = CliRunner().invoke(program, list(map(str, arguments)), catch_exceptions=False)
        assert result.exit_code == status, result.output
        return result.output

    return invoke


@pytest.fixture(scope="session")
def cloudy(tmp_path_factory):
    """A flight between two panel shots, in which the light falls by 40 % and the camera drifts."""
    flight = SyntheticFlight(
        [*panel_shot(0, (1.9, 1.0)), *survey_lines(300, 2, 2), *panel_shot(600)],
        SCENE,
        light=passing_cloud(at_s=307.5),
        drift_per_hour=0.5,
    )
    return flight, flight.write(tmp_path_factory.mktemp("cloudy"))


@pytest.fixture(scope="session")
def cloudy_stacks(cloudy, tmp_path_factory):
    output = tmp_path_factory.mktemp("stacks")
    return sequoia_proc.reflectance(cloudy[1], output, **PANEL).flights[0].folder


@pytest.fixture(scope="session")
def cloudy_ndvi(cloudy, tmp_path_factory):
    return sequoia_proc.ndvi(cloudy[1], tmp_path_factory.mktemp("ndvi"), **PANEL).flights[0].folder


@pytest.fixture(scope="session")
def small_card(tmp_path_factory):
    return small_flight().write(tmp_path_factory.mktemp("small"))


@pytest.fixture
def card(small_card, tmp_path):
    """Three half-size captures with sunshine records and no panel, free to be damaged."""
    return shutil.copytree(small_card, tmp_path / "card")


@pytest.fixture(scope="session")
def demo(tmp_path_factory, worker_id):
    """Made once, and copied for each process of tests, since some write into it."""
    home = tmp_path_factory.getbasetemp()
    original = (home if worker_id == "master" else home.parent) / "original-demo"
    with FileLock(f"{original}.lock"):
        if not original.exists():
            sequoia_proc.demo(original)
    return shutil.copytree(original, home / "demo", copy_function=link_raw_frames)


def link_raw_frames(source, target):
    return (os.link if source.endswith(".TIF") else shutil.copy2)(source, target)


@pytest.fixture(scope="session")
def fields(tmp_path_factory):
    return write_fields(tmp_path_factory.mktemp("fields"), (200, 250))


@pytest.fixture(scope="session")
def weights(tmp_path_factory):
    """Stands in for ImageNet's, so that the tests need no network."""
    import torch
    from safetensors.torch import save_file
    from torchvision.models import resnet18

    torch.manual_seed(0)
    path = tmp_path_factory.mktemp("weights") / "resnet18.safetensors"
    save_file(resnet18().state_dict(), path)
    return str(path)
