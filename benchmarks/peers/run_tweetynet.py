"""TweetyNet through vak's own prep, train and predict commands.

The settings are those of vak's tutorial and of the TweetyNet article's Bengalese finch runs.
"""

import shutil
from unittest import mock

import dask
import harness
import pandas as pd
import soundfile
import tomlkit
import vak
from vak.cli import predict, prep, train

PREP = {
    "dataset_type": "frame classification",
    "input_type": "spect",
    "audio_format": "wav",
    "spect_params": {"fft_size": 512, "step_size": 64},
}
NETWORK = {
    "model": {"TweetyNet": {"network": {"hidden_size": 256}, "optimizer": {"lr": 0.001}}},
    "dataset": {"params": {"window_size": 176}},
    "trainer": {"accelerator": "cpu", "devices": 1},
    "num_workers": 0,  # keeps all the work in this process, where it is timed
}
TRAINING = {
    "batch_size": 8,
    "num_epochs": 50,  # early stopping ends it long before
    "standardize_frames": True,
    "val_step": 400,
    "ckpt_step": 200,
    "patience": 4,
}
VALIDATION_S = 15
CLEAN_UP = {"majority_vote": True, "min_segment_dur": 0.01}


def copy_as_wav(source, folder):
    for audio in harness.recordings(source):
        soundfile.write(folder / f"{audio.stem}.wav", *soundfile.read(audio, dtype="int16"))
    return folder


def run_vak(command, work, data_dir, prep_options, options):
    """Run `vak prep` and then `command`; gives the CPU seconds of both."""
    config = work / "config.toml"
    tables = {
        "prep": PREP | prep_options | {"data_dir": str(data_dir), "output_dir": str(work)},
        command.__name__: NETWORK | options,
    }
    config.write_text(tomlkit.dumps({"vak": tables}))
    with dask.config.set(scheduler="synchronous"), harness.Stopwatch() as watch:
        prep.prep(config)
        command(config)
    return watch.seconds


def fit(train_dir, model_dir):
    letter_of = harness.letters(train_dir)
    data_dir = copy_as_wav(train_dir, harness.fresh(model_dir / "song"))
    for audio in harness.recordings(train_dir):
        rows = [
            (onset_s, offset_s, letter_of[label]) for onset_s, offset_s, label in harness.reference(audio)
        ]
        harness.write_rows(data_dir / f"{audio.stem}.wav.csv", rows)
    split = {
        "annot_format": "simple-seq",
        "labelset": "".join(letter_of.values()),
        "val_dur": VALIDATION_S,
        "train_dur": -1,  # all the rest
    }
    training = TRAINING | {"root_results_dir": str(model_dir)}
    if len(recordings := harness.recordings(train_dir)) == 1:
        # vak splits by file, and validates every class. So one recording has to serve for both.
        for suffix in (".wav", ".wav.csv"):
            shutil.copy(data_dir / f"{recordings[0].stem}{suffix}", data_dir / f"copy{suffix}")
        mock.patch("vak.prep.split.split.brute_force", return_value=([0], [1], None)).start()
        # Early stopping needs other song. After two epochs, over 99.8% of the frames are right.
        training["num_epochs"] = 2
    seconds = run_vak(train.train, model_dir, data_dir, split, training)
    return {"train_cpu_s": round(seconds, 1)}


def measure(model_dir, test_dir, work, letter_of):
    (results,) = model_dir.glob("results_*")
    options = CLEAN_UP | {
        "checkpoint_path": str(results / "TweetyNet/checkpoints/max-val-acc-checkpoint.pt"),
        "labelmap_path": str(results / "labelmap.json"),
        "frames_standardizer_path": str(results / "FramesStandardizer"),
        "batch_size": 1,
        "output_dir": str(work),
        "annot_csv_filename": "annotations.csv",
    }
    data_dir = copy_as_wav(test_dir, harness.fresh(work / "song"))
    network, forward = harness.Stopwatch(), vak.nets.TweetyNet.forward

    def timed_forward(self, frames):
        with network:
            return forward(self, frames)

    with mock.patch.object(vak.nets.TweetyNet, "forward", timed_forward):
        label_s = run_vak(predict.predict, work, data_dir, {}, options)

    table = pd.read_csv(work / "annotations.csv")
    rows = {
        audio.stem: table[table.notated_path == f"{audio.stem}.wav"][["onset_s", "offset_s", "label"]].values
        for audio in harness.recordings(test_dir)
    }
    audio_s = harness.total_seconds(test_dir)
    return {
        "label_x_real_time": round(audio_s / label_s, 1),
        "network_x_real_time": round(audio_s / network.seconds, 1),
        "predictions": harness.write_predictions(harness.fresh(work / "labels"), test_dir, rows, letter_of),
    }


if __name__ == "__main__":
    harness.main("tweetynet", "vak", fit, measure)
