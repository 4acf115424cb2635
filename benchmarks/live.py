"""What the real daemon costs, and how soon a syllable reaches a subscriber.

python benchmarks/live.py --boxes 32 --bird A.songbox A_SONG/ --bird B.songbox B_SONG/ [--silent] [--card]
"""

import argparse
import dataclasses
import json
import sys
import tempfile
import threading
import time
from contextlib import ExitStack, closing
from pathlib import Path

import numpy as np
import onnx
import psutil
import soundfile
from onnx import numpy_helper

from songbox.demo.launch import PrivateDaemon, write_config
from songbox.model import load_model, save_model
from songbox.recordings.audio import read_audio
from songbox.recordings.folders import audio_under
from songbox.song import SAMPLE_RATE

WARM_UP_S = 2.0
SPARE_S = 3.0
CARD_CHANNELS = 8
ROOM_RMS = 0.001


def measure(birds, boxes, seconds=20.0, silent=False, card=False, **settings):
    """Run the daemon with this many boxes, each with a model file of its own, and return the figures.

    `birds` has pairs of a model and a recording or folder of that bird's song; the boxes take them in turn.
    `silent` plays faint noise instead. `card` goes through PulseAudio cards of 8 channels, not files.
    `settings` go into the config.
    """
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        tables = _write_boxes(folder, birds, boxes, WARM_UP_S + seconds + SPARE_S, silent)
        env, players = _move_to_cards(tables, stack) if card else (None, [])
        config_path = write_config(folder, tables, **settings)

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
        time.sleep(WARM_UP_S)
        processes = [main := psutil.Process(daemon.process.pid), *main.children(recursive=True)]
        start, cpu_before_s = time.time(), _cpu_s(processes)
        time.sleep(seconds)
        end, cpu_s = time.time(), _cpu_s(processes) - cpu_before_s
        memory = [process.memory_full_info() for process in processes]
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
    }


def _write_boxes(folder, birds, boxes, seconds, silent):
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
    sys.path.append(str(Path(__file__).parent.parent / "tests"))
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


def _cpu_s(processes):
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
    parser.add_argument("--step-ms", type=int, default=argparse.SUPPRESS)
    parser.add_argument("--provider", default=argparse.SUPPRESS)
    print(json.dumps(measure(**vars(parser.parse_args())), indent=2))
