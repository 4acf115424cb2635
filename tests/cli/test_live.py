"""Which daemon `songbox listen` chooses when it is given none."""

import json
import subprocess
import sys

import pytest
from lab_files import run
from rig import Rig, box, song_file

from songbox.demo.launch import write_config
from songbox.events import DEFAULT_ENDPOINT


@pytest.fixture
def endpoints(monkeypatch, tmp_path):
    """Collects what `listen` subscribes to, and connects to nothing."""
    given = []
    monkeypatch.setattr("songbox.client.subscribe", lambda *endpoints, **_: given.extend(endpoints) or [])
    monkeypatch.chdir(tmp_path)
    return given


def test_the_default_address_is_used_without_a_config(capsys, endpoints):
    assert run(capsys, "listen") == (0, "", f"Waiting for events from {DEFAULT_ENDPOINT}; Ctrl-C stops.\n")
    assert endpoints == [DEFAULT_ENDPOINT]


@pytest.mark.parametrize("host", ["*", "0.0.0.0", "lo"])
def test_a_daemon_with_keys_is_reached_on_loopback_with_keys(capsys, endpoints, tmp_path, host):
    keys = {"secret_key": "rig.key_secret", "allowed_keys": ["anna.key"]}
    boxes = [box("box1", file=song_file(tmp_path / "a.wav", 1))]
    write_config(tmp_path, boxes, publish=f"tcp://{host}:6001", **keys)
    status, _, error = run(capsys, "listen")
    assert status and "give --secret-key and --server-key" in error
    run(capsys, "listen", "--secret-key", "anna.key_secret", "--server-key", "rig.key")
    run(capsys, "listen", "ipc://given")
    assert endpoints == ["tcp://127.0.0.1:6001", "ipc://given"]


@pytest.mark.slow
def test_the_daemon_of_this_folders_config_is_heard(tmp_path):
    with Rig(tmp_path, [box("box1", file=song_file(tmp_path / "a.wav", 2), loop=True)]) as rig:
        [status, *_] = rig.expect("status", state="listening")
        command, pipe = [sys.executable, "-m", "songbox", "listen", "--json"], subprocess.PIPE
        with subprocess.Popen(command, cwd=tmp_path, stdout=pipe, stderr=pipe, text=True) as listener:
            try:
                assert rig.config.publish in listener.stderr.readline()
                assert json.loads(listener.stdout.readline())["run"] == status["run"]
            finally:
                listener.terminate()
