"""Song goes into a sound card, and labels come out of ZeroMQ."""

import json
import re
import signal
import subprocess
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import soundfile
import soxr
from monitoring_servers import prometheus
from rapidfuzz.distance import Levenshtein
from rig import Rig, as_event, assert_match_schemas, box, label_offline, song_file, songbox, stored, wait_for
from sound_servers import jack_server, play, private_env, pulse_card

from songbox.demo import MODEL_PATH
from songbox.demo.launch import write_config
from songbox.recordings.audio import read_audio
from songbox.support.processes import RETRY_S

pytestmark = pytest.mark.slow


@pytest.fixture
def env():
    with private_env() as env:
        yield env


def labels(rows):
    return [row["label"] for row in rows]


def assert_heard_as_offline(rig, name, offline):
    """The same labels at the same spacing. The card's frames fall elsewhere, so boundaries move a little."""
    live = rig.select("syllable", box=name)
    assert len(offline) > 15
    assert labels(live) == labels(offline)
    onsets_s = np.array([float(row["onset_s"]) for row in offline])
    assert np.ptp(np.array([event["onset_sample"] for event in live]) / 32_000 - onsets_s) < 0.008


def test_two_birds_reach_a_subscriber_and_prometheus(tmp_path, env, model_paths):
    birds = {2: 0, 7: 1}  # channel: synthetic bird
    files = {channel: song_file(tmp_path / f"{channel}.wav", 7, bird=bird) for channel, bird in birds.items()}
    boxes = [
        box(
            f"box{channel}", device="rig", channel=channel, model=model_paths[birds.get(channel, channel % 2)]
        )
        for channel in (8, 7, 6, 5, 4, 3, 2, 1)
    ]
    offline = {
        f"box{channel}": label_offline(model_paths[birds[channel]], files[channel]) for channel in birds
    }
    with (
        pulse_card("rig", env),
        Rig(tmp_path, boxes, env) as rig,
        prometheus(tmp_path, rig.config.http) as query,
    ):
        rig.expect("status", state="listening")
        wait_for(lambda: rig.get("/healthz")[0] == 200)
        play("rig", env, {channel: read_audio(path) for channel, path in files.items()})

        def scraped():
            rows = query("songbox_syllables_total > 0")
            return {(row["metric"]["box"], row["metric"]["label"]): int(row["value"][1]) for row in rows}

        expected = Counter((name, label) for name, rows in offline.items() for label in labels(rows))
        wait_for(lambda: scraped() == expected, lambda: (scraped(), expected, rig.log))
        wait_for(
            lambda: {row["metric"]["box"] for row in query("songbox_grammar_transitions")} == set(offline)
        )
        assert query("songbox_latency_seconds_count")[0]["value"][1] == str(expected.total())
        lint = subprocess.run(
            ["promtool", "check", "metrics"], input=rig.get("/metrics")[1], text=True, capture_output=True
        )
        assert lint.returncode == 0, lint.stderr
        rig.stop()

    for name, rows in offline.items():
        assert_heard_as_offline(rig, name, rows)
    sung = rig.select("syllable") + rig.select("bout")
    assert {(event["box"], event["bird"]) for event in sung} == {
        (name, f"bird of {name}") for name in offline
    }
    assert {event["type"] for event in rig.events} == {"early", "syllable", "bout", "grammar", "status"}
    assert_match_schemas(rig.events)


def test_real_finches_reach_a_subscriber_the_database_and_a_report_alike(tmp_path, env, shared, real_models):
    channels, songs, offline = {"bird0": 3, "gy6or6": 6}, {}, {}
    for bird, channel in channels.items():
        recordings = sorted((shared / "song" / bird / "test").glob("*.flac"))[:4]
        song = np.concatenate([read_audio(path) for path in recordings])[: 10 * 32_000]
        songs[channel] = np.pad(song, 16_000)  # as the card is silent before and after
        soundfile.write(tmp_path / f"{bird}.wav", songs[channel], 32_000)
        offline[bird] = labels(label_offline(real_models[bird], tmp_path / f"{bird}.wav"))
    boxes = [
        box(bird, device="rig", channel=channel, model=real_models[bird])
        for bird, channel in channels.items()
    ]
    boxes += [
        box(f"empty{bird}", device="rig", channel=channel + 1, model=real_models[bird])
        for bird, channel in channels.items()
    ]
    with pulse_card("rig", env), Rig(tmp_path, boxes, env) as rig:
        rig.expect("status", state="listening")
        play("rig", env, songs)
        rig.stop()
    assert {event["box"] for event in rig.select("syllable")} == set(channels)
    for bird in channels:
        assert len(offline[bird]) > 30
        # The card's frames fall elsewhere than the file's, which can tip one doubtful sound.
        assert Levenshtein.distance(labels(rig.select("syllable", box=bird)), offline[bird]) <= 1
        sung, bouts = (rig.select(kind, box=bird) for kind in ("syllable", "bout"))
        rows = [row for row in stored(tmp_path, "syllables") if row["box"] == bird]
        assert list(map(as_event, rows)) == sung
        assert all(row["wiener_entropy"] < 0 for row in rows)
        out = tmp_path / f"{bird}.html"
        result = songbox(
            "grammar", "state", "--bird", f"bird of {bird}", "--json", "--out", out, cwd=tmp_path
        )
        report, named = (
            json.loads(result.stdout),
            sum(label != "?" for bout in bouts for label in bout["labels"]),
        )
        assert (report["songs"], report["syllables"]) == (len(bouts), named)
        assert report["start_time"] == bouts[0]["onset_time"]
        assert f"{len(bouts)} songs, {named} syllables" in " ".join(
            re.sub("<.*?>", "", out.read_text()).split()
        )
        assert sum(row["bouts"] for row in stored(tmp_path, "hours") if row["box"] == bird) == len(bouts)
    assert not stored(tmp_path, "losses")


def test_two_cards_at_once_and_then_one_dies(tmp_path, env):
    files = {
        name: song_file(tmp_path / f"{name}.wav", 4, seed) for seed, name in enumerate(["left", "right"])
    }
    boxes = [box(name, device=f"card_{name}", channel=1) for name in files]
    boxes += [box("quiet", device="card_left", channel=2), box("unplugged", device="no such card", channel=1)]
    with (
        pulse_card("card_left", env),
        pulse_card("card_right", env) as right,
        Rig(tmp_path, boxes, env) as rig,
        ThreadPoolExecutor() as players,
    ):
        for name in files:
            rig.expect("status", box=name, state="listening")
        assert "no such card" in rig.expect("status", box="unplugged", state="lost")[0]["detail"]
        # Channel 7 has no box, and must not be mixed into one.
        list(
            players.map(
                lambda name: play(f"card_{name}", env, dict.fromkeys([1, 7], read_audio(files[name]))), files
            )
        )
        for name, path in files.items():
            rig.expect("bout", box=name)
            assert_heard_as_offline(rig, name, label_offline(MODEL_PATH, path))

        right.kill()
        rig.expect("status", box="right", state="lost")
        status, body = rig.get("/healthz")
        assert status == 503
        assert [problem.partition(":")[0] for problem in json.loads(body)["problems"]] == [
            "box right",
            "box unplugged",
        ]
        assert (
            rig.metric("songbox_listening", box="left"),
            rig.metric("songbox_listening", box="right"),
        ) == (1, 0)

        with pulse_card("card_right", env) as right:
            wait_for(lambda: rig.metric("songbox_listening", box="right"), lambda: rig.log)
            play("card_right", env, {1: read_audio(files["right"])})
            rig.expect("bout", count=2, box="right")
            right.send_signal(signal.SIGSTOP)  # a frozen card must not hang shutdown
            try:
                rig.stop()
            finally:
                right.kill()

    assert "ERROR card_right" in rig.log
    assert not rig.select("syllable", box="quiet")
    assert {event["state"] for event in rig.select("status", box="left")} <= {
        "starting",
        "listening",
        "stopped",
    }
    # The time without a card was counted, so samples and wall clock still agree.
    assert max(event["lost_samples"] for event in rig.select("status", box="right")) > RETRY_S * 32_000
    before, after = (
        event["onset_time"] - event["onset_sample"] / 32_000 for event in rig.select("bout", box="right")
    )
    assert after == pytest.approx(before, abs=0.5)


def test_a_card_that_is_absent_then_frozen_comes_back_and_the_other_loses_nothing(tmp_path, env):
    song = read_audio(song_file(tmp_path / "song.wav", 4))
    boxes = [box("steady", device="steady", channel=1), box("fickle", device="fickle", channel=1)]
    with pulse_card("steady", env), Rig(tmp_path, boxes, env) as rig, ThreadPoolExecutor() as player:
        rig.expect("status", box="fickle", state="lost")
        with pulse_card("fickle", env) as server:
            rig.expect("status", box="fickle", state="listening")
            playing = player.submit(play, "fickle", env, {1: np.tile(song, 2)})
            rig.expect("syllable", box="fickle", count=3)
            server.send_signal(signal.SIGSTOP)
            try:
                rig.expect_more("status", box="fickle", state="lost")
            finally:
                server.send_signal(signal.SIGCONT)
            rig.expect_more("status", box="fickle", state="listening")
            playing.result()
            assert "has only inputs" in rig.reload([*boxes, box("added", device="steady", channel=200)])
            assert "matches no free" in rig.reload([boxes[0] | {"device": "staedy"}, boxes[1]])
            # A box that joins a running card must not make it stop.
            assert "INFO reloaded" in rig.reload([*boxes, box("added", device="steady", channel=5)])
            play("steady", env, {5: song})
            rig.expect("bout", box="added")
            rig.stop()

    assert_heard_as_offline(rig, "added", label_offline(MODEL_PATH, tmp_path / "song.wav"))
    statuses = stored(tmp_path, "statuses")
    assert not any(row["lost_samples"] for row in statuses if row["box"] == "steady")
    (back,) = [row for row in statuses if row["box"] == "fickle" and row["lost_samples"] > 32_000]
    sung = rig.select("syllable", box="fickle") + rig.select("bout", box="fickle")
    before = [event for event in sung if event["offset_sample"] <= back["sample"] - back["lost_samples"]]
    after = [event for event in sung if event["onset_sample"] >= back["sample"]]
    assert before and after and len(before) + len(after) == len(sung)
    heard_s = sum(hour["heard_s"] for hour in stored(tmp_path, "hours") if hour["box"] == "fickle")
    own = [row for row in statuses if row["box"] == "fickle"]
    assert heard_s == pytest.approx(
        (own[-1]["sample"] - sum(row["lost_samples"] for row in own)) / 32_000, abs=0.001
    )


JACK_PLAYER = """
import sys, numpy as np, sounddevice, soundfile
song, rate = soundfile.read(sys.argv[1], dtype="float32", always_2d=True)
position = None
def fill(out, frames, *_):
    global position
    out[:] = 0
    if position is not None:
        piece = song[position : position + frames]
        out[: len(piece)] = piece
        position += frames
with sounddevice.OutputStream(rate, device="system", channels=1, callback=fill):
    print(flush=True)
    input()
    position = 0
    sys.stdin.read()
"""


def test_a_card_that_cannot_do_32_khz(tmp_path, env):
    path = tmp_path / "song48.wav"
    soundfile.write(
        path, soxr.resample(read_audio(song_file(tmp_path / "song.wav", 4)), 32_000, 48_000), 48_000
    )
    offline = label_offline(MODEL_PATH, path)
    command = [sys.executable, "-c", JACK_PLAYER, path]
    with (
        jack_server(env, rate=48_000, period=8192),
        subprocess.Popen(
            command, env=env, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0
        ) as player,
    ):
        player.stdout.readline()
        # JACK offers the player's output as a card.
        assert (
            "'PortAudio, JACK Audio Connection Kit': 1 inputs, 48000 Hz" in songbox("devices", env=env).stdout
        )
        with Rig(tmp_path, [box("box1", device="PortAudio", channel=1)], env) as rig:
            rig.expect("status", state="listening")
            player.stdin.write(b"go\n")
            rig.expect("syllable", count=len(offline))
            rig.stop()
    assert_heard_as_offline(rig, "box1", offline)


@pytest.mark.parametrize(
    ("command", "devices", "message"),
    [
        ("run", ["twin"], "matches several cards: 'twin_a, ALSA', 'twin_b, ALSA'"),
        ("run", ["win_a", "IN_A"], "is the same card as 'win_a'"),
        ("check", ["triplet"], "matches no free sound card"),
    ],
)
def test_a_doubtful_card_is_refused(tmp_path, env, command, devices, message):
    config = write_config(
        tmp_path, [box(f"box{n}", device=name, channel=1) for n, name in enumerate(devices)]
    )
    with pulse_card("twin_a", env), pulse_card("twin_b", env):
        result = songbox(command, config, env=env)
    assert result.returncode == 1
    assert message in result.stderr
