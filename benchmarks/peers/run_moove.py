"""Moove's two networks, trained and run by the functions behind its GUI's buttons, at their defaults."""

import math
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import evfuncs
import harness
import headless  # noqa: F401
import moove_live
import numpy as np
import soundfile
import torch
from moove.app_state import AppState
from moove.utils import label_utils, save_notmat, segment_utils, training_utils
from scipy.io import wavfile
from scipy.signal import resample_poly

RATE = 44_100  # Moove's defaults count samples at this rate
TAIL_S = 0.05  # Moove drops a syllable, or fails on a file, that ends before its networks have decided
CPU = torch.device("cpu")


def copy_as_wav(source, folder):
    """Gives the paths of copies as Moove records them."""
    for audio in harness.recordings(source):
        samples, rate = soundfile.read(audio)
        samples = np.pad(resample_poly(samples, RATE, rate), (0, math.ceil(TAIL_S * RATE)))
        wavfile.write(folder / f"{audio.stem}.wav", RATE, samples.astype(np.float32))
    return sorted(map(str, folder.glob("*.wav")))


def app_state(model_dir):
    state = AppState(str(model_dir))
    state.config = {"global_dir": str(model_dir)}
    state.training_window = SimpleNamespace(close=lambda: None)
    return state


def write_notmat(wav, rows, letter_of):
    onsets_s, offsets_s, labels = ([row[column] for row in rows] for column in range(3))
    notmat = {
        "file_name": Path(wav).name,
        "Fs": RATE,
        "onsets": 1000 * np.array(onsets_s),
        "offsets": 1000 * np.array(offsets_s),
        "labels": "".join(letter_of[label] for label in labels),
    }
    save_notmat(f"{wav}.not.mat", notmat)


def fit(train_dir, model_dir):
    letter_of = harness.letters(train_dir)
    files = copy_as_wav(train_dir, harness.fresh(model_dir / "song"))
    truth = {wav: harness.reference(train_dir / f"{Path(wav).stem}.flac") for wav in files}
    for wav in files:
        write_notmat(wav, truth[wav], letter_of)
    for folder in ("training_data", "trained_models"):
        (model_dir / folder).mkdir()
    state, bar = app_state(model_dir), mock.Mock()

    # The classifier sees only a syllable's first 30 ms and is sensitive to where they start, so it learns
    # from the onsets that Moove itself finds. Those of its GUI and of its live program differ.
    def train_classifier(name, find_segments):
        for wav in files:
            rows = [(*found[:2], row[2]) for row, found in harness.pairs(truth[wav], find_segments(wav))]
            write_notmat(wav, rows, letter_of)
        label_utils.create_classification_training_dataset(state, bar, name, files, None)
        training_utils.start_classification_training(None, state, f"{name}_class.pkl", name)

    with mock.patch.object(training_utils, "_ask_user_for_small_dataset", return_value="continue"):
        with harness.Stopwatch() as watch:
            segment_utils.create_segmentation_training_dataset(state, bar, "gui", files, None)
            training_utils.start_segmentation_training(None, state, "gui_seg.pkl")
            segment_utils.segment_files_ml(state, bar, files, *load(model_dir, "gui_seg"), CPU)
            train_classifier("gui", read_notmat)
        # Not timed: a lab needs only one of the two classifiers.
        moove_live.configure(model_dir, model_dir, "gui_class")
        train_classifier("live", lambda wav: moove_live.play(wav, harness.Stopwatch()))
    return {"train_cpu_s": round(watch.seconds, 1)}


def load(model_dir, network):
    checkpoint = torch.load(model_dir / f"trained_models/{network}_model.pth", weights_only=False)
    return checkpoint["model"].eval(), checkpoint["metadata"]


def read_notmat(wav):
    notmat = evfuncs.load_notmat(f"{wav}.not.mat")
    onsets_s, offsets_s = (np.atleast_1d(notmat[key]) / 1000 for key in ("onsets", "offsets"))
    return list(zip(onsets_s, offsets_s, notmat["labels"], strict=True))


def segmenter_x_real_time(model, metadata, seconds=10):
    """The segmenting network at its cheapest: a call for each chunk, with no autograd and nothing else."""
    window = torch.randn(1, metadata["hist_size"] * metadata["chunk_size"])
    with torch.inference_mode(), harness.Stopwatch() as watch:
        for _ in range(seconds * RATE // metadata["chunk_size"]):
            model(window)
    return seconds / watch.seconds


def measure(model_dir, test_dir, work, letter_of):
    files = copy_as_wav(test_dir, harness.fresh(work / "song"))
    segmenter, classifier = load(model_dir, "gui_seg"), load(model_dir, "gui_class")
    state, bar = app_state(model_dir), mock.Mock()
    with harness.Stopwatch() as labelling:
        segment_utils.segment_files_ml(state, bar, files, *segmenter, CPU)
        label_utils.ml_classify_file(state, bar, len(files), files, *classifier, CPU)
    rows = {Path(wav).stem: read_notmat(wav) for wav in files}
    return {
        "label_x_real_time": round(harness.total_seconds(test_dir) / labelling.seconds, 1),
        "network_x_real_time": round(segmenter_x_real_time(*segmenter), 1),
        "predictions": harness.write_predictions(harness.fresh(work / "labels"), test_dir, rows, letter_of),
        **moove_live.measure(model_dir, test_dir, work, letter_of),
    }


if __name__ == "__main__":
    harness.main("moove", "moove", fit, measure)
