"""Song is saved where it is soft or the box is noisy, and noise alone is not."""

import numpy as np
import pytest
import scipy.signal
from rig import room, whistles

from songbox.recordings.audio import read_audio
from songbox.recordings.segments import read_segments
from songbox.song import Syllable
from songbox.store.song.recorder import SongRecorder

RATE = 32_000


class CountedRecording:
    def __init__(self, start):
        self.start, self.end, self.has_bout, self.labels = start, start, False, None

    def add(self, pcm):
        self.end += len(pcm)

    def finish(self, labels):
        self.labels = labels


def record(audio, bout=()):
    """Returns the recordings, and whether each sample is in one."""
    recordings, is_saved = [], np.zeros(len(audio), bool)
    recorder = SongRecorder(
        lambda start, _: recordings.append(CountedRecording(start)) or recordings[-1], stagger=0
    )
    for syllable in bout:
        recorder.label(syllable)
        recorder.keep_bout(*syllable[:2])
    for start in range(0, len(audio), 512):
        if recorder.add(audio[start : start + 512].astype(np.float32)):
            recorder.advance(recorder.end)
    recorder.restart(recorder.end)
    for recording in recordings:
        is_saved[recording.start : recording.end] = True
    return recordings, is_saved


def make_noise(samples, band_hz, rng):
    noise = rng.standard_normal(samples)
    if band_hz:
        noise = scipy.signal.sosfilt(
            scipy.signal.butter(4, band_hz, "bandpass", fs=RATE, output="sos"), noise
        )
    return noise / noise.std()


def share_saved(paths, noise_db=None, band_hz=None):
    rng, saved = np.random.default_rng(1), []
    for path in paths:
        audio = read_audio(path)
        rows = [row for row in read_segments(path.with_suffix(".csv")) if row.label != "?"]
        syllables = [slice(round(row.onset_s * RATE), round(row.offset_s * RATE)) for row in rows]
        if noise_db is not None:
            level = np.concatenate([audio[each] for each in syllables]).std()
            audio = audio + level * 10 ** (noise_db / 20) * make_noise(len(audio), band_hz, rng)
        is_saved = record(audio)[1]
        saved += [is_saved[each].all() for each in syllables]
    return np.mean(saved)


def soft_notes(seconds):
    """As strong as the background of `room`."""
    time_s = np.arange(round(seconds * RATE)) / RATE
    return 1.4 * room(1).std() * np.sin(2 * np.pi * 4000 * time_s) * (time_s % 0.2 < 0.1)


@pytest.mark.parametrize("band_hz", [None, (500, 8000)])
@pytest.mark.parametrize("bird", ["bird0", "gy6or6", "katahira2", "zebra-G402", "canary-llb3"])
def test_real_song_is_saved_in_noise_10_db_under_it(shared, bird, band_hz):
    assert share_saved(sorted((shared / "song" / bird / "test").glob("*.flac"))[:12], -10, band_hz) >= 0.99


def test_the_scattered_sounds_of_juveniles_are_saved(shared):
    assert share_saved(sorted(shared.glob("sound/boundaries/*juvenile*/*.flac"))) >= 0.99


def test_little_more_cage_noise_is_saved_than_loudness_alone_would_save(shared, monkeypatch):
    cages = [read_audio(path) for path in shared.glob("sound/noise/*/*.flac")]
    saved = sum(record(audio)[1].sum() for audio in cages)
    monkeypatch.setattr("songbox.store.song.detector.VOICE_ABOVE_BACKGROUND", np.inf)
    assert saved <= 1.1 * sum(record(audio)[1].sum() for audio in cages)


@pytest.mark.slow
def test_steady_noise_and_soft_rustling_are_not_saved():
    white, time_s = np.random.default_rng(0).normal(0, 0.002, 60 * RATE), np.arange(60 * RATE) / RATE
    for audio in (
        white,
        0.002 * make_noise(60 * RATE, (500, 8000), np.random.default_rng(0)),
        scipy.signal.lfilter([1], [1, -0.98], white),
        white + 0.02 * np.sin(2 * np.pi * 4000 * time_s),
        white * np.where(time_s % 1 < 0.3, 2.2, 1),
        np.rint(white * 150) / 32768,
    ):
        assert not record(audio)[0]


def test_a_soft_note_long_before_a_loud_noise_is_saved_if_song_grows_from_it():
    audio = room(20)
    audio[round(8.3 * RATE) : round(8.8 * RATE)] *= 10
    for start_s in (6, 7.8, 9.5):
        audio[round(start_s * RATE) :][: RATE // 16] += 2 * soft_notes(1 / 16)
    assert record(audio)[1][4 * RATE : round(11.5 * RATE)].all()


def test_soft_song_that_the_model_passed_over_is_not_labelled_as_silence():
    audio = room(12, (3, whistles(0.15)))
    audio[4 * RATE : 6 * RATE] += soft_notes(2)
    (recording,), _ = record(audio, [Syllable(3 * RATE, round(3.15 * RATE), "a", 1.0)])
    assert [row.label for row in recording.labels] == ["a", *10 * "?"]
    middles = [(recording.start + (row[0] + row[1]) / 2) / RATE for row in recording.labels[1:]]
    assert middles == pytest.approx(np.arange(4.05, 6, 0.2), abs=0.03)
