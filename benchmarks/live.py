"""What the real daemon costs, and how soon a syllable reaches a subscriber.

python benchmarks/live.py --boxes 32 --bird A.songbox A_SONG/ --bird B.songbox B_SONG/ [--silent] [--card]

With `--pages 10`, so many pages watch a box each, and as many again have stalled.
"""

import argparse
import dataclasses
import http.client
import itertools
import json
import multiprocessing
import socket
import sys
import tempfile
import threading
import time
from collections import Counter
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import ExitStack, closing
from pathlib import Path

import numpy as np
import onnx
import psutil
import soundfile
from onnx import numpy_helper

from songbox.demo.history import make_up_hours
from songbox.demo.launch import PrivateDaemon, write_config
from songbox.model import load_model, save_model
from songbox.recordings.audio import read_audio
from songbox.recordings.folders import audio_under
from songbox.song import SAMPLE_RATE
from songbox.store.database.counts import CountsKey

WARM_UP_S = 2.0
SPARE_S = 3.0
CARD_CHANNELS = 8
ROOM_RMS = 0.001
PAGE_PAUSES_S = {"rows": 0.7, "strip": 0.2, "bouts": 2, "syntax": 10, "hours": 10}  # as in room/static/


def measure(birds, boxes, seconds=20.0, silent=False, card=False, pages=0, env=None, **settings):
    """Run the daemon with this many boxes, each with a model file of its own, and return the figures.

    `birds` has pairs of a model and a recording or folder of that bird's song; the boxes take them in turn.
    `silent` plays faint noise instead. `card` goes through PulseAudio cards of 8 channels, not files.
    `pages` ask all that an open page does. They draw nothing, as the browser may be on another computer.
    `env` is the environment of a daemon without cards, and `settings` go into the config.
    """
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        tables = write_boxes(folder, birds, boxes, WARM_UP_S + seconds + SPARE_S, silent)
        env, players = _move_to_cards(tables, stack) if card else (env, [])
        config_path = write_config(folder, tables, **settings)
        watched = [tables[page % boxes]["name"] for page in range(pages)]
        for seed, table in enumerate(tables[:pages]):
            subject = CountsKey(table["name"], table["bird"], load_model(table["model"]).hash)
            make_up_hours(folder / "state", subject, 23, seed)
        # In another process, so that they do not hold up the subscriber that takes the time.
        browser = stack.enter_context(ProcessPoolExecutor(1, multiprocessing.get_context("spawn")))
        browser.submit(int).result()

        launched = time.time()
        daemon = stack.enter_context(closing(PrivateDaemon(config_path, env=env)))
        listening = set()
        for event in daemon.events():
            if event.get("state") == "lost":
                raise RuntimeError(event["detail"])
            if event.get("state") == "listening":
                listening.add(event["box"])
            if len(listening) == boxes:
                break
        else:
            raise RuntimeError("the daemon did not start")
        ready_s = time.time() - launched

        received = []
        subscriber = threading.Thread(
            target=lambda: received.extend((time.time(), e) for e in daemon.events())
        )
        for thread in (subscriber, *players):
            thread.start()
        answers = browser.submit(open_pages, daemon.config.http, daemon.token, watched, WARM_UP_S + seconds)
        time.sleep(WARM_UP_S)
        processes = [main := psutil.Process(daemon.process.pid), *main.children(recursive=True)]
        start, cpu_before_s = time.time(), cpu_used_s(processes)
        time.sleep(seconds)
        end, cpu_s = time.time(), cpu_used_s(processes) - cpu_before_s
        memory = [process.memory_full_info() for process in processes]
        page_answers = answers.result()
        daemon.process.terminate()
        for thread in (subscriber, *players):
            thread.join()

    events = [event for _, event in received]
    syllables = [(when, event) for when, event in received if event["type"] == "syllable"]
    timed = [(when, event) for when, event in syllables if start <= when <= end]
    latencies_ms = [1000 * (when - event["offset_time"]) for when, event in timed]
    median_ms, p99_ms = np.percentile(latencies_ms, [50, 99]).round(1).tolist() if timed else (None, None)
    return {
        "boxes": boxes,
        "models": len({event["model"] for event in events if "model" in event}),
        "boxes_singing": len({event["box"] for _, event in timed}),
        "syllables": len(timed),
        "cpu_cores": round(cpu_s / (end - start), 3),
        # Shared pages count once. Other Python processes on the computer take a share of the libraries.
        "memory_mb": round(sum(each.pss for each in memory) / 1e6),
        "ready_s": round(ready_s, 2),
        "latency_median_ms": median_ms,
        "latency_p99_ms": p99_ms,
        "gaps": sum(event.get("state") in ("gap", "lost") for event in events),
        "lost_s": sum(event.get("lost_samples", 0) for event in events) / SAMPLE_RATE,
        "missed_syllables": sum({event["box"]: event["seq"] for _, event in syllables}.values())
        - len(syllables),
    } | ({"pages": pages, "page_answers": page_answers} if pages else {})


def open_pages(address, token, boxes, seconds):
    """A page for each of these boxes. Returns how many answers had each HTTP status."""
    (host, port), deadline, statuses = address.split(":"), time.monotonic() + seconds, []

    def follow(box, name, pause_s, delay_s):
        time.sleep(delay_s)
        after = 0
        while (left_s := deadline - time.monotonic()) > 0:
            with closing(http.client.HTTPConnection(address, timeout=30)) as connection:
                connection.request("GET", f"/api/{name}?box={box}&after={after}&token={token}")
                reply = connection.getresponse()
                answer = json.load(reply)
            statuses.append(reply.status)
            after = answer.get("stop", after) if name == "strip" else 0
            time.sleep(min(pause_s, left_s))

    with ExitStack() as stack, ThreadPoolExecutor(1 + len(boxes) * len(PAGE_PAUSES_S)) as threads:
        for _ in boxes:  # these ask again and again, and read nothing
            stalled = stack.enter_context(socket.create_connection((host, int(port))))
            stalled.sendall(f"GET /api/rows HTTP/1.1\r\nHost: {address}\r\n\r\n".encode() * 100)
        asked = itertools.product(boxes, PAGE_PAUSES_S.items())
        rng = np.random.default_rng(0)
        for job in [threads.submit(follow, box, *each, rng.random()) for box, each in asked]:
            job.result()
    return dict(Counter(statuses))


def write_boxes(folder, birds, boxes, seconds, silent):
    rng = np.random.default_rng(0)
    models = [load_model(model) for model, _ in birds]
    songs = [np.concatenate([read_audio(path) for path in audio_under(Path(song))]) for _, song in birds]
    samples = np.arange(round(seconds * SAMPLE_RATE))
    tables = []
    for index in range(boxes):
        bird = index % len(birds)
        model, file = folder / f"{index}.songbox", folder / f"{index}.wav"
        save_model(perturbed(models[bird], rng), model)
        song = songs[bird].take(samples + rng.integers(len(songs[bird])), mode="wrap")
        soundfile.write(file, rng.normal(0, ROOM_RMS, len(song)) if silent else song, SAMPLE_RATE)
        tables.append({"name": f"box{index}", "bird": f"bird{index}", "model": model, "file": file})
    return tables


def perturbed(model, rng):
    """A model that labels as well, but shares no weights."""
    network = onnx.load_model_from_string(model.network)
    for tensor in network.graph.initializer:
        if tensor.data_type == onnx.TensorProto.FLOAT and len(tensor.dims) > 1:
            weights = numpy_helper.to_array(tensor)
            weights = weights * rng.normal(1, 1e-3, weights.shape).astype(np.float32)
            tensor.CopyFrom(numpy_helper.from_array(weights, tensor.name))
    return dataclasses.replace(model, network=network.SerializeToString())


def _move_to_cards(tables, stack):
    """Put the boxes on virtual cards. Returns their environment, and a thread to play each card's song."""
    sys.path.append(str(Path(__file__).parent.parent / "tests/helpers"))
    from sound_servers import play, private_env, pulse_card

    env, players = stack.enter_context(private_env()), []
    for first in range(0, len(tables), CARD_CHANNELS):
        name, songs = f"virtual{first}", {}
        stack.enter_context(pulse_card(name, env))
        for channel, table in enumerate(tables[first : first + CARD_CHANNELS], start=1):
            songs[channel] = read_audio(table.pop("file"))
            table.update(device=name, channel=channel)
        players.append(threading.Thread(target=play, args=(name, env, songs)))
    return env, players


def cpu_used_s(processes):
    return sum(sum(process.cpu_times()[:2]) for process in processes)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument(
        "--bird", dest="birds", nargs=2, action="append", required=True, metavar=("MODEL", "SONG")
    )
    parser.add_argument("--boxes", type=int, default=32)
    parser.add_argument("--seconds", type=float, default=20)
    parser.add_argument("--silent", action="store_true", help="faint noise in place of song")
    parser.add_argument("--card", action="store_true", help="through virtual PulseAudio cards")
    parser.add_argument("--pages", type=int, default=0, help="how many pages are open")
    parser.add_argument("--step-ms", type=int, default=argparse.SUPPRESS)
    parser.add_argument("--provider", default=argparse.SUPPRESS)
    print(json.dumps(measure(**vars(parser.parse_args())), indent=2))
