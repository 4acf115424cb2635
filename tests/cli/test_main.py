"""What all the commands share."""

import re
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
from lab_files import run

from songbox.cli import app, train
from songbox.song import Arrangement


def test_the_version_is_the_projects(capsys):
    project = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())["project"]
    assert run(capsys, "--version") == (0, f"songbox {project['version']}\n", "")


def test_help_lists_every_command_in_a_group(capsys):
    _, _, groups = run(capsys, "--help")[1].partition("\nTry it:\n")
    listed = re.findall(r"^  (\w+)  ", groups, re.MULTILINE)
    assert sorted(listed) == sorted(command.callback.__name__ for command in app.registered_commands)
    assert "\nRun a rig:\n  run " in groups


@pytest.mark.slow
def test_help_loads_no_slow_library():
    command = [sys.executable, "-X", "importtime", "-m", "songbox", "--help"]
    loaded = set(subprocess.run(command, capture_output=True, text=True, check=True).stderr.split())
    assert "typer" in loaded
    assert not {"numpy", "rich", "numba", "scipy", "onnxruntime", "zmq", "importlib.metadata"} & loaded


def test_train_offers_every_arrangement():
    assert train.Arrangement == Arrangement
