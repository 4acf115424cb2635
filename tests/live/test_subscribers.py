"""Subscribers that come late, stall, or come from another computer."""

import itertools
import json
import subprocess
import sys
import threading
import time
from contextlib import closing, suppress
from datetime import date
from itertools import islice

import pytest
import zmq
from rig import PATIENCE_S, Rig, box, song_file, songbox, wait_for
from systems import require_linux

from songbox import subscribe
from songbox.config import Box, Config, load_config
from songbox.demo.launch import PrivateDaemon, write_config
from songbox.errors import SongboxError
from songbox.events import BoutEvent, StatusEvent, SyllableEvent, replay_endpoint
from songbox.live.outputs import Outputs
from songbox.support.keys import key_pair, public_key

SONG = ["syllable/", "bout/"]
STATUS = {"state": "listening", "detail": "", "time": 1e9, "sample": 0, "lost_samples": 0, "alerts": {}}
STATUS |= dict.fromkeys(["sounds_like", "lights", "replay_port"])


def publish(outputs, name="box1", labels=("a",)):
    times = {"onset_sample": 0, "offset_sample": 1, "onset_time": 1e9, "offset_time": 1e9}
    event = outputs.publisher.publish(BoutEvent, Box(name, "bird"), labels=list(labels), model="", **times)
    outputs.database.save(event)
    return event


def drain(events):
    received = []
    with suppress(TimeoutError):
        received.extend(events)
    return received


@pytest.mark.slow
def test_a_late_subscriber_gets_everything_in_order_across_a_restart(tmp_path):
    boxes = [box(f"box{n}", file=song_file(tmp_path / f"{n}.wav", 2, n), loop=True) for n in (1, 2)]
    with Rig(tmp_path, boxes) as first:
        since = first.expect("bout")[0]
        late = subscribe(first.config.publish, topics=SONG, since=0, timeout_s=PATIENCE_S)
        received = list(islice(late, 60))
        first.stop()
    address = {"publish": first.config.publish}
    with Rig(tmp_path, boxes, **address) as unheard:
        unheard.expect("bout")
        unheard.stop()
    with Rig(tmp_path, boxes, **address) as last, closing(late):
        last.expect("bout")
        published = [
            e for rig in (first, unheard, last) for e in rig.events if e["type"] in ("syllable", "bout")
        ]
        received += islice(late, len(published) - len(received))
        assert received == published

        with closing(subscribe(*address.values(), topics=SONG, since=since, timeout_s=PATIENCE_S)) as resumed:
            assert list(islice(resumed, 50)) == published[published.index(since) + 1 :][:50]
        start = published[-5]["onset_time"] - 0.0001
        command = [
            sys.executable,
            "-m",
            "songbox",
            "listen",
            *address.values(),
            "--json",
            "--since",
            f"{start:.5f}",
        ]
        with subprocess.Popen(command, stdout=subprocess.PIPE) as listener:
            printed = json.loads(listener.stdout.readline())
            listener.terminate()
        sung = (event for event in last.events if event["type"] in ("syllable", "bout"))
        assert printed == next(event for event in sung if event["onset_time"] >= start)


@pytest.mark.slow
def test_a_stalled_subscriber_slows_nobody_and_catches_up(tmp_path, monkeypatch):
    require_linux("ipc:// sockets")
    monkeypatch.setattr("songbox.live.sockets.BACKLOG_EVENTS", 10)
    config = Config([], str(tmp_path), f"ipc://{tmp_path}/s", "127.0.0.1:0")
    with (
        closing(Outputs(config)) as outputs,
        closing(subscribe(config.publish, timeout_s=0.5)) as plain,
        closing(subscribe(config.publish, topics=SONG, since=0, timeout_s=0.5)) as replaying,
    ):
        wait_for(lambda: publish(outputs) and drain(plain))
        for _ in range(5000):  # would block here if the publisher waited for anyone
            last = publish(outputs, labels="a" * 200)
        assert len(drain(plain)) < 5000
        received = []

        def catch_up():
            outputs.publisher.publish(StatusEvent, Box("box1", "bird"), **STATUS)  # as every daemon does
            received.extend(drain(replaying))
            return len(received) >= last.seq

        wait_for(catch_up)
    assert [event["seq"] for event in received] == list(range(1, last.seq + 1))


@pytest.mark.slow
def test_a_subscriber_gets_only_its_box_and_is_told_what_it_missed(tmp_path, caplog):
    require_linux("ipc:// sockets")
    config = Config([], str(tmp_path), f"ipc://{tmp_path}/s", "127.0.0.1:0")
    with (
        closing(Outputs(config)) as outputs,
        closing(subscribe(config.publish, topics=["bout/box1/"], timeout_s=0.1)) as events,
    ):

        def exchange():
            for name in ("box10", "box1"):
                publish(outputs, name)
            return drain(events)

        assert {event["box"] for event in wait_for(exchange)} == {"box1"}
        for _, seqs in outputs.publisher._topics.values():
            list(itertools.islice(seqs, 3))
        wait_for(lambda: exchange() and "missed 3 events" in caplog.text)


@pytest.mark.slow
def test_with_keys_only_allowed_subscribers_hear_or_replay_anything(tmp_path):
    for name in ("rig", "friend", "stranger"):
        assert songbox("keys", tmp_path / name).returncode == 0
    assert sys.platform == "win32" or (tmp_path / "rig.key_secret").stat().st_mode & 0o077 == 0
    assert songbox("keys", tmp_path / "rig").returncode == 1
    boxes = [box("box1", file=song_file(tmp_path / "a.wav", 2), loop=True)]
    config = write_config(tmp_path, boxes, secret_key="rig.key_secret", allowed_keys=["friend.key"])

    def connect(name, **options):
        keys = {"secret_key": tmp_path / f"{name}.key_secret", "server_key": tmp_path / "rig.key"}
        return closing(subscribe(daemon.config.publish, **(keys if name else {}), **options))

    def ask(name, request):
        with zmq.Context.instance().socket(zmq.REQ) as socket:
            socket.linger, socket.curve_serverkey = 0, public_key(tmp_path / "rig.key")
            socket.curve_publickey, socket.curve_secretkey = key_pair(tmp_path / f"{name}.key_secret")
            socket.connect(replay_endpoint(daemon.config.publish, status["replay_port"]))
            socket.send_json(request)
            return socket.poll(1000 * (PATIENCE_S if name == "friend" else 1)) and socket.recv_json()

    with (
        closing(PrivateDaemon(config)) as daemon,
        connect("stranger", timeout_s=0.5) as stranger,
        connect(None, timeout_s=0.5) as keyless,
        connect("friend", timeout_s=PATIENCE_S, since=time.time()) as friend,
    ):
        status = next(event for event in friend if event["type"] == "status")
        bout = next(event for event in friend if event["type"] == "bout")
        assert drain(stranger) == drain(keyless) == []
        request = {"before": [bout["run"], bout["serial"]]}
        assert "error" in ask("friend", {"before": 1})
        assert ask("friend", request)["events"] and not ask("stranger", request)


@pytest.mark.parametrize(
    ("endpoint", "options", "message"),
    [
        ("127.0.0.1:5556", {}, "write it like tcp://"),
        ("ipc://none", {"since": 1.8e12}, "not milliseconds"),
        ("ipc://none", {"since": {"label": "a"}}, "`run` and `serial`"),
        ("ipc://none", {"secret_key": __file__, "server_key": __file__}, "is not a key file"),
    ],
)
def test_a_bad_subscription_is_explained(endpoint, options, message):
    with pytest.raises(SongboxError, match=message):
        subscribe(endpoint, **options)


@pytest.mark.slow
def test_since_can_be_a_date_or_a_row_of_an_export(tmp_path):
    config = load_config(write_config(tmp_path, [box("box1", file="a.wav")]))
    with closing(Outputs(config)) as outputs:
        for label in "abc":
            publish(outputs, labels=label)
        for since, labels in [
            (date(2001, 9, 1), "abc"),
            ({"run": outputs.database.run, "serial": "1"}, "bc"),
        ]:
            with closing(subscribe(config.publish, topics=SONG, since=since, timeout_s=PATIENCE_S)) as events:
                wait_for(outputs.publisher.has_new_subscriber)
                status = STATUS | {"replay_port": outputs.replay_server.port}
                outputs.publisher.publish(StatusEvent, Box("box1", "bird"), **status)
                assert [event["labels"][0] for event in islice(events, len(labels))] == list(labels)


@pytest.mark.slow
@pytest.mark.parametrize("was_published", [False, True])
def test_a_bout_cut_off_by_a_crash_reaches_a_subscriber_once(tmp_path, was_published):
    config = load_config(write_config(tmp_path, [box("box1", file="a.wav")]))
    bird = Box("box1", "bird")

    def greet(outputs):
        wait_for(outputs.publisher.has_new_subscriber)
        status = STATUS | {"replay_port": outputs.replay_server.port}
        outputs.database.save(outputs.publisher.publish(StatusEvent, bird, **status))

    with closing(subscribe(config.publish, topics=SONG, since=0, timeout_s=PATIENCE_S)) as events:
        with closing(Outputs(config)) as crashed:
            greet(crashed)
            edges = {
                "onset_sample": 0,
                "offset_sample": 1,
                "onset_time": 1e9,
                "offset_time": 1e9,
                "model": "",
            }
            sung = [
                crashed.publisher.publish(SyllableEvent, bird, label="a", confidence=1, **edges)
                for _ in range(9)
            ]
            crashed.database.save(*sung[:8])
            if was_published:
                crashed.publisher.publish(BoutEvent, bird, labels=["a"] * 9, **edges)
            heard = list(islice(events, 9 + was_published))
        with closing(Outputs(config)) as restarted:
            next_bout = threading.Thread(target=lambda: (greet(restarted), publish(restarted, labels="z")))
            next_bout.start()
            heard += islice(events, 2 - was_published)
            next_bout.join()
    assert [event["labels"][0] for event in heard[9:]] == ["a", "z"]
