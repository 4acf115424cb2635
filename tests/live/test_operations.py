"""The systemd unit, and what monitoring/ has for Prometheus and Grafana."""

import json
import os
import re
import select
import socket
import subprocess
import sys
import time
from contextlib import closing

import pytest
from monitoring_servers import prometheus
from rig import PATIENCE_S, ROOT, Rig, box, require, song_file, wait_for

from songbox.config import load_config
from songbox.demo.launch import write_config
from songbox.grammar.counts import Counts
from songbox.grammar.periods import minute_start
from songbox.live.daemon import Daemon, make_plan
from songbox.live.metrics import HELP, make_registry
from songbox.live.outputs import Outputs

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


def test_the_watchdog_is_fed_only_while_the_live_loop_turns(tmp_path):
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
    target = [{"name": "t", "pattern": "b c"}]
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
