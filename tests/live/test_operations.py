"""Reloading, backups, the systemd unit, and what monitoring/ has for Prometheus and Grafana."""

import json
import multiprocessing
import os
import re
import select
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import closing, suppress
from pathlib import Path

import pytest
import zmq
from lab_files import run
from monitoring_servers import prometheus
from records import exported, fill
from reviewing import Client
from rig import PATIENCE_S, ROOT, Rig, as_event, box, require, saved_song, song_file, stored, wait_for
from systems import require_linux

from songbox.config import Config, load_config
from songbox.demo.launch import write_config
from songbox.grammar.counts import Counts
from songbox.grammar.periods import minute_start
from songbox.live.daemon import Daemon, make_plan
from songbox.live.metrics import HELP, make_registry
from songbox.live.outputs import Outputs
from songbox.live.sockets import Sockets
from songbox.store.database.writer import DatabaseWriter

pytestmark = pytest.mark.slow


def succeed(*command):
    require(command[0])
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr


def test_systemd_accepts_the_unit_and_finds_it_hardened(tmp_path):
    unit = tmp_path / "songbox.service"
    unit.write_text((ROOT / "systemd/songbox.service").read_text().replace("/opt/songbox", sys.prefix))
    succeed("systemd-analyze", "verify", "--recursive-errors=no", unit)
    succeed("systemd-analyze", "security", "--offline=true", "--threshold=30", unit)


def test_a_daemon_is_reloaded_and_backed_up_and_another_goes_on_from_the_backup(tmp_path, capsys):
    (restored := tmp_path / "restored").mkdir()
    song, config = song_file(tmp_path / "a.wav", 2), tmp_path / "songbox.toml"
    boxes = [box("box1", file=song, loop=True), box("box2", file=song)]
    with Rig(tmp_path, boxes[:1]) as rig:

        def reload(boxes, **settings):
            addresses = {"publish": rig.config.publish, "http": rig.config.http}
            status, out, error = run(capsys, "reload", write_config(tmp_path, boxes, **addresses | settings))
            return status, out + error

        rig.expect("status")
        for settings, message in [
            ({"lights": "dim"}, "`lights`"),
            ({"state_dir": "other"}, "`state_dir` has changed"),
            ({"http": "127.0.0.1:1"}, "running config stays: .* `http` has changed"),
        ]:
            status, output = reload(boxes, **settings)
            assert status == 1 and re.search(message, output)
        assert rig.metric("songbox_reload_failed") == 1
        copy = shutil.copy(config, tmp_path / "copy.toml")
        assert "reload with that file" in run(capsys, "reload", copy)[2]
        for path in ("/reload", "/stop"):
            assert Client(rig.url).ask(path, json.dumps({"secret": rig.daemon.token}))[0] == 403
        assert os.name != "posix" or not (tmp_path / "state/private/control.json").stat().st_mode & 0o077
        assert reload(boxes) == (0, f"Reloaded {config}; boxes: 2\n")
        assert rig.metric("songbox_reload_failed") == 0 and rig.alerts("box2") is not None

        wait_for(lambda: saved_song(tmp_path) and stored(tmp_path, "bouts"))
        before, saved = stored(tmp_path, "syllables"), saved_song(tmp_path)
        assert run(capsys, "backup", config, restored / "state")[0] == 0
        assert run(capsys, "stop", config) == (0, "The daemon has stopped.\n", "")
        assert [row["state"] for row in stored(tmp_path, "statuses")][-1] == "stopped"
        assert not list(tmp_path.glob("state/run-*")) and rig.wait() == 0
    for command in ("reload", "stop"):
        assert "no daemon is running" in run(capsys, command, config)[2]

    backed_up = stored(restored, "syllables")
    assert len(backed_up) >= len(before)
    # The last syllables may have been measured only after the backup.
    originals = stored(tmp_path, "syllables")[: len(backed_up)]
    assert list(map(as_event, backed_up)) == list(map(as_event, originals))
    assert backed_up[0] == originals[0] and backed_up[0]["duration_ms"]
    assert saved[0].read_bytes() == (restored / saved[0].relative_to(tmp_path)).read_bytes()
    [model] = (restored / "state/models").iterdir()
    with Rig(restored, [boxes[1] | {"model": model}]) as rig:
        assert rig.wait() == 0, rig.log
    syllables = stored(restored, "syllables")
    assert syllables[: len(backed_up)] == backed_up
    assert len(syllables) - len(backed_up) == len(rig.select("syllable")) > 0
    assert sum(hour["bouts"] for hour in stored(restored, "hours")) == len(stored(restored, "bouts"))
    assert "records" in {loss["what"] for loss in stored(restored, "losses")}  # the time since the backup


def test_the_group_can_subscribe_and_export_but_not_write_and_others_can_do_nothing():
    require_linux("groups, and systemd's unit")
    if os.geteuid():
        pytest.skip("only root can act as other accounts")
    unit = (ROOT / "systemd/songbox.service").read_text()
    umask, mode = (
        int(re.search(rf"^{key}=(\d+)", unit, re.M)[1], 8) for key in ("UMask", "StateDirectoryMode")
    )
    service, member, stranger = (60_001, 60_001), (60_002, 60_001), (60_003, 60_003)

    def can(account, action):
        """Forked, since another account may not be able to reach this Python."""

        def act():
            os.setgroups([])
            os.setgid(account[1])
            os.setuid(account[0])
            os.umask(umask)
            action()

        (process := multiprocessing.get_context("fork").Process(target=act)).start()
        process.join()
        return process.exitcode == 0

    def serve():
        Sockets(Config([])).serve(zmq.XPUB, f"ipc://{state}/events", "publish")
        with closing(DatabaseWriter(state)) as store:
            fill(store, [2])

    def connect():
        with (
            socket.socket(socket.AF_UNIX) as client,
            suppress(ConnectionRefusedError),
        ):  # It was allowed to try.
            client.connect(f"{state}/events")

    def export():
        assert len(exported(path, "syllables")) == 2

    with tempfile.TemporaryDirectory() as folder:  # pytest's own is closed to other accounts
        state, path = Path(folder), Path(folder, "songbox.sqlite")
        with closing(DatabaseWriter(state)) as store:
            fill(store, [1])
        for each in (state, *state.iterdir()):
            os.chown(each, *service)
            each.chmod(mode if each.is_dir() else 0o666 & ~umask)
        assert can(service, serve)
        assert can(member, connect) and can(member, export)
        assert not can(member, lambda: path.open("ab"))
        assert not can(stranger, connect) and not can(stranger, export)


def test_the_watchdog_is_fed_only_while_the_live_loop_turns(tmp_path):
    require_linux("the watchdog is systemd's")
    # Makes a tick hang, with the other threads alive, while this file exists.
    (tmp_path / "sitecustomize.py").write_text(
        "import os, time\n"
        "from songbox.capture.inputs import Inputs\n"
        "read = Inputs.read\n"
        "def hang(self):\n"
        f"    while os.path.exists({str(hang := tmp_path / 'hang')!r}): time.sleep(0.05)\n"
        "    return read(self)\n"
        "Inputs.read = hang\n"
    )
    name = f"songbox-test-{os.getpid()}"
    env = os.environ | {"NOTIFY_SOCKET": f"@{name}", "PYTHONPATH": str(tmp_path)}
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        systemd.bind(f"\0{name}")
        systemd.settimeout(PATIENCE_S)
        with Rig(tmp_path, [box("box1", file=song_file(tmp_path / "a.wav", 2), loop=True)], env) as rig:
            assert [systemd.recv(99) for _ in range(2)] == [b"READY=1", b"WATCHDOG=1"]
            rig.expect("syllable")
            hang.touch()
            wait_for(lambda: "stuck" in rig.get("/healthz")[1])
            while select.select([systemd], [], [], 0)[0]:
                systemd.recv(99)
            assert not select.select([systemd], [], [], 1.5)[0]
            hang.unlink()
            assert systemd.recv(99) == b"WATCHDOG=1"
            assert "fell behind" in rig.expect("status", state="gap")[0]["detail"]
            rig.stop()


def test_every_alert_rule_fires_and_uses_real_metrics():
    succeed("promtool", "check", "config", ROOT / "monitoring/prometheus.yml")
    succeed("promtool", "test", "rules", ROOT / "monitoring/alerts_test.yml")
    rules, tests = ((ROOT / "monitoring" / name).read_text() for name in ("alerts.yml", "alerts_test.yml"))
    assert set(re.findall(r"alert: (Songbox\w+)", rules)) == set(re.findall(r"alertname: (\w+)", tests))
    assert set(re.findall(r"songbox_(\w+)", rules)) <= HELP.keys()


def test_every_query_of_the_dashboard_returns_data(tmp_path):
    dashboard = json.loads((ROOT / "monitoring/dashboard.json").read_text())
    queries = [target["expr"] for panel in dashboard["panels"] for target in panel["targets"]]
    queries += [re.fullmatch(r"label_values\((\w+), box\)", dashboard["templating"]["list"][1]["query"])[1]]
    waiting = {query.replace("$box", ".*").replace("$__rate_interval", "1m") for query in queries}
    rule = {"pitch_window_ms": [10, 26], "shift": "up", "pitch_below_hz": 9000, "training_from": "2020-01-01"}
    target = [{"name": "t", "pattern": "b c"} | rule]
    with (
        Rig(tmp_path, [box("box1", file=song_file(tmp_path / "a.wav", 2), loop=True, target=target)]) as rig,
        prometheus(tmp_path, rig.config.http) as query,
    ):

        def all_answered():
            time.sleep(0.5)
            waiting.difference_update(
                [each for each in waiting if any(row["value"][1] != "NaN" for row in query(each))]
            )
            return not waiting

        wait_for(all_answered, lambda: waiting)


def test_a_large_repertoire_gives_a_bounded_number_of_series(tmp_path):
    config = load_config(write_config(tmp_path, [box("box1", file=song_file(tmp_path / "a.wav", 1))]))
    labels = [f"s{number}" for number in range(40)]
    counts = Counts(1, {label: dict.fromkeys(labels, 1) | {"s0": 9, "s1": 9} for label in labels})
    with closing(Outputs(config)) as outputs, closing(Daemon(make_plan(config, outputs), outputs)) as daemon:
        live = daemon.boxes["box1"]
        live.grammar._add({minute_start(time.time()): counts})
        live.report()
        series = [sample for family in make_registry(daemon).collect() for sample in family.samples]
    assert sum(map(len, live.recent_grammar.transitions.values())) == 1600
    assert 64 + 72 < sum("box" in sample.labels for sample in series) <= 170 + 3 * len(labels)
