"""Feed recordings, a chunk at a time, to the audio callback of Moove's live program."""

import configparser
import importlib
import json
import os
import statistics
import sys
from importlib.resources import files

import harness
import numpy as np
from scipy.io import wavfile

INPUT_GAIN = 100  # the callback amplifies by this, and Moove trains on the amplified recordings


def configure(model_dir, work, classifier):
    """Moove's example settings, with recognition on, feedback off, and the bird always in a bout."""
    config = configparser.ConfigParser()
    config.read_string((files("moove") / "moove_config.ini.example").read_text())
    config["GENERAL"]["global_dir"] = str(model_dir)
    config[config["TAF"]["bird_name"]].update(
        realtime_classification="True",
        segmentation_model_name="gui_seg_model",
        classification_model_name=f"{classifier}_model",
        computer_generated_white_noise="True",
        bout_threshold_db="-1000",
    )
    with (work / "moove_config.ini").open("w") as file:
        config.write(file)
    os.environ["MOOVE_CONFIG_DIR"] = str(work)


def start(rate):
    """The live program, ready to hear. Its state is in globals, so each recording imports it anew."""
    sys.modules.pop("moove.moovetaf", None)
    taf = importlib.import_module("moove.moovetaf")
    taf.frame_rate, taf.channels, taf.input_chunks = rate, (1, 1), taf.input_length
    taf.setup_audio_stream(None, None)
    silence = np.zeros((taf.chunk_size, 1), np.float32)
    # It recognises nothing until it has buffered the seconds that it keeps before a bout.
    for _ in range(taf.seconds_to_index(taf.t_before, taf.chunk_size, rate) - 1):
        taf.stream_callback(silence, silence.copy(), taf.chunk_size, None, None)
    return taf


def play(wav, stopwatch):
    """Gives rows of onset_s, offset_s and label, each with the times when its label and offset were known."""
    rate, samples = wavfile.read(wav)
    taf = start(rate)
    size = taf.chunk_size
    chunks = (samples[: len(samples) // size * size] / INPUT_GAIN).reshape(-1, size, 1)
    speaker = np.zeros((size, 1), np.float32)
    labelled_s, ended_s = [], []
    with stopwatch:
        for count, chunk in enumerate(chunks, 1):
            taf.stream_callback(chunk, speaker, size, None, None)
            for times_s, decided in ((labelled_s, taf.pred_syl_list), (ended_s, taf.offsets)):
                if len(decided) > len(times_s):
                    times_s.append(count * size / rate)
                del times_s[len(decided) :]  # it takes back a syllable that proves too short
    onsets_s, offsets_s = (np.array(times_ms) / 1000 - taf.t_before for times_ms in (taf.onsets, taf.offsets))
    return list(zip(onsets_s, offsets_s, taf.pred_syl_list, labelled_s, ended_s, strict=False))


def measure(model_dir, test_dir, work, letter_of):
    """Delays are in audio time, from the reference's boundaries, over the rightly labelled syllables."""
    configure(model_dir, work, "live_class")
    stopwatch, label_of = harness.Stopwatch(), {letter: label for label, letter in letter_of.items()}
    decisions, end_delays_s = {}, []
    for audio in harness.recordings(test_dir):
        rows = play(work / "song" / f"{audio.stem}.wav", stopwatch)
        decisions[audio.stem] = [(row[0], row[3], label_of[row[2]]) for row in rows]
        for (_, offset_s, label), found in harness.pairs(harness.reference(audio), rows):
            if label_of[found[2]] == label:
                end_delays_s.append(found[4] - offset_s)
    # Each label's onset and moment of decision, for benchmarks/early.py.
    (work / "decisions.json").write_text(json.dumps(decisions))
    return {
        "live_boxes_per_core": round(harness.total_seconds(test_dir) / stopwatch.seconds, 1),
        "live_offset_to_decision_ms": round(1000 * statistics.median(end_delays_s), 1),
    }
