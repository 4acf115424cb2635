"""A playlist on a virtual card whose output is looped back: are the onsets exact, and the sounds whole?

python benchmarks/playlists.py [--card CARD] [--rate 48000] [--seconds 2] [--repeats 20] [--busy]

The stimulus is noise. Each presentation is looked for in the box's continuous recording. `other` plays on a
second mock card, whose clock is 200 ppm from the first's. No cable can join the two, so it gives no onsets.
`pulse` records and plays through two devices of one PulseAudio server, and so in two streams.
"""

import argparse
import json
import os
import sys
import tempfile
import time
from collections import Counter
from contextlib import ExitStack
from functools import partial
from itertools import pairwise
from pathlib import Path

import numpy as np
import psutil
import scipy.signal
import soundfile
from common import ROOT
from live import cpu_used_s

from songbox.recordings.audio import read_audio
from songbox.recordings.masks import read_metadata

sys.path.append(str(ROOT / "tests/helpers"))
from booth import CARD, cables
from mock_card import MockCard
from rig import Rig, box, saved_song, stored, wait_for
from rights import without_rights
from sound_servers import jack_server, private_env, pulse_card, running

RATE, PERIOD, CABLE_FRAMES = 32_000, 1024, 48
EDGE, REACH = RATE // 10, RATE // 10


def playlists(_work):
    return {
        "JACK, 32 kHz": measure("jack", 32_000),
        "JACK, 48 kHz": measure("jack"),
        "USB": measure("usb"),
        "USB, long": measure("usb", 44_100, seconds=120, repeats=1),
        "PulseAudio": measure("pulse"),
        "a second card, long": measure("other", seconds=120, repeats=1),
    }


def measure(card, rate=48_000, seconds=2.0, repeats=20, busy=False):
    """Only under JACK is there real-time priority. A `busy` computer has a restless process a core."""
    noise = np.random.default_rng(0).normal(0, 0.1, round(seconds * RATE))
    sound = scipy.signal.sosfilt(scipy.signal.butter(8, 9000, fs=RATE, output="sos"), noise)
    playlist = {"name": "p", "files": "noise.wav", "repeats": repeats, "gap_s": [1, 1], "output_channel": 1}
    with tempfile.TemporaryDirectory() as name, private_env() as env, ExitStack() as stack:
        soundfile.write((folder := Path(name)) / "noise.wav", sound, RATE, "FLOAT")
        device, cable_s = "usb", CABLE_FRAMES / rate
        if card == "jack":
            device, cable_s = CARD, 0
            stack.enter_context(jack_server(env, rate, PERIOD, realtime=True))
            stack.enter_context(cables(env, rate, 1))
        elif card == "pulse":
            device, cable_s, playlist["output_device"] = "microphones", 0, "speakers"
            stack.enter_context(pulse_card(device, env))
            alsa = Path(env["XDG_CONFIG_HOME"], "alsa/asoundrc")
            alsa.write_text(
                (own := alsa.read_text()) + own.replace(device, "speakers", 1).replace(".monitor", "")
            )
        else:
            MockCard("usb", env, inputs=2, outputs=2, rates=(rate,)).connect(1, 1, CABLE_FRAMES)
        if card == "other":
            MockCard("speakers", env, inputs=0, outputs=2, rates=(rate,), ppm=-100)
            playlist["output_device"] = "speakers"
        for _ in range(os.cpu_count() if busy else 0):
            stack.enter_context(running([sys.executable, "-c", "while True: pass"]))
        boxes = [box("box1", device=device, channel=1, model=None, save="continuous", playlist=[playlist])]
        start_rig = partial(Rig, folder, boxes, env)
        rig = stack.enter_context(start_rig() if card == "jack" else without_rights(start_rig))
        rig.expect("status", state="listening")
        processes = [main := psutil.Process(rig.process.pid), *main.children(recursive=True)]
        start, cpu_before_s = time.time(), cpu_used_s(processes)
        time.sleep(repeats * (seconds + 1))
        wait_for(lambda: rig.metric("songbox_playlist_remaining") == 0, lambda: rig.log)
        cpu_cores = (cpu_used_s(processes) - cpu_before_s) / (time.time() - start)
        time.sleep(0.5)
        rig.stop()
        rows, heard = stored(folder, "presentations"), recorded(folder)
    whole = [row for row in rows if row["outcome"] == "played" and card != "other"]
    errors_ms = [
        [1000 * (lag_s(heard, row["onset_sample"] + at, sound[at : at + EDGE]) - cable_s) for row in whole]
        for at in (0, len(sound) - EDGE)
    ]
    gaps_s = [(after["onset_sample"] - before["offset_sample"]) / RATE for before, after in pairwise(rows)]
    return {
        "outcomes": Counter(row["outcome"] for row in rows),
        "onset_error_ms": extremes(errors_ms[0]),
        "end_error_ms": extremes(errors_ms[1]),
        "gap_s": extremes(gaps_s),
        "cpu_cores": round(cpu_cores, 3),
        "load_average": round(os.getloadavg()[0], 1),
    }


def recorded(folder):
    """The box's stream, with silence where audio was lost."""
    parts = sorted((read_metadata(path).start.sample, read_audio(path)) for path in saved_song(folder))
    stream = np.zeros(parts[-1][0] + len(parts[-1][1]) + REACH)
    for start, audio in parts:
        stream[start : start + len(audio)] = audio
    return stream


def lag_s(heard, sample, sound, upsampling=32):
    """How long after this sample the sound was heard."""
    fit = scipy.signal.correlate(heard[sample - REACH : sample + len(sound) + REACH], sound, "valid")
    return (scipy.signal.resample(fit, upsampling * len(fit)).argmax() / upsampling - REACH) / RATE


def extremes(values):
    return [round(min(values), 3), round(max(values), 3)] if values else None


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--card", choices=("jack", "usb", "pulse", "other"), default="jack")
    parser.add_argument("--rate", type=int, default=48_000)
    parser.add_argument("--seconds", type=float, default=2, help="of the stimulus")
    parser.add_argument("--repeats", type=int, default=20)
    parser.add_argument("--busy", action="store_true")
    print(json.dumps(measure(**vars(parser.parse_args()))))
