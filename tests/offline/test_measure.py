"""`songbox measure` and `songbox.measure`."""

import csv
import math
from datetime import datetime
from functools import partial
from unittest.mock import Mock

import numpy as np
import pandas
import pytest
import soundfile
from lab_files import run

import songbox
from songbox.acoustics.measures import Measures
from songbox.demo import MODEL_PATH, synth
from songbox.offline import batch, measure
from songbox.recordings.audio import read_blocks
from songbox.recordings.masks import Metadata, SavedMask
from songbox.song import Syllable

NAMES = list(Measures._fields)
SONG, SEGMENTS = synth.sing(0, 3, seed=1)


def read(path):
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def stacks(rate):
    """Three harmonic stacks of 100 ms at 700 Hz, 50 ms apart, and their labels."""
    time_s, spans = np.arange(rate) / rate, [(onset_s, onset_s + 0.1, "a") for onset_s in (0.2, 0.35, 0.5)]
    sound = sum(0.02 * np.sin(2 * np.pi * 700 * harmonic * time_s + harmonic**2) for harmonic in range(1, 10))
    is_on = sum((onset_s <= time_s) & (time_s < offset_s) for onset_s, offset_s, _ in spans)
    return sound * is_on + np.random.default_rng(0).normal(0, 1e-3 * math.sqrt(rate / 32_000), rate), spans


@pytest.mark.parametrize("rate", [32_000, 44_100, 96_000])
def test_a_known_sound_has_its_values_at_any_sample_rate(rate):
    found, usual = (songbox.measure(*stacks(each), sample_rate=each) for each in (rate, 32_000))
    assert list(found.duration_ms) == [100] * 3
    np.testing.assert_equal(found.gap_before_ms, [math.nan, 50, 50])
    assert list(found.pitch_hz) == pytest.approx([700] * 3, rel=0.002)
    assert list(found.mean_frequency_hz) == pytest.approx([3500] * 3, rel=0.01)
    for name, tolerance in (("amplitude_db", 0.05), ("wiener_entropy", 0.1), ("goodness_of_pitch", 0.02)):
        assert list(found[name]) == pytest.approx(list(usual[name]), abs=tolerance)


def test_every_way_of_giving_syllables_and_audio_gives_the_same_rows(tmp_path):
    soundfile.write(path := tmp_path / "song.wav", SONG, 32_000, "FLOAT")
    syllables = songbox.label(MODEL_PATH, path)
    expected = pandas.DataFrame(songbox.measure(path, syllables, model=MODEL_PATH))
    assert list(expected.columns) == ["recording", "onset_s", "offset_s", "label", "onset_time", *NAMES]
    assert list(expected.label) == list(syllables.label) and expected.amplitude_db.notna().all()
    for audio, given, rate, order in [
        (path, None, None, 1),
        (SONG, None, 32_000, 1),
        (SONG, syllables.tolist()[::-1], 32_000, -1),
        (path, pandas.DataFrame(syllables)[["label", "offset_s", "onset_s"]], None, 1),
    ]:
        found = pandas.DataFrame(songbox.measure(audio, given, rate, model=MODEL_PATH)[::order])
        pandas.testing.assert_frame_equal(found.iloc[:, 1:], expected.iloc[:, 1:], check_exact=True)
    assert list(pandas.DataFrame(songbox.measure(path, [])).columns) == list(expected.columns)


@pytest.mark.parametrize(
    ("syllables", "message"),
    [
        ([(200, 300, "a")], "in seconds"),
        ([(0.1, 0.2, "a"), (0.4, 0.3, "a")], r"syllables\[1\]"),
        ([(math.nan, 1, "a")], "in seconds"),
        ([(0.1, math.nan, "a")], "in seconds"),
        ([(0.1, 0.2)], "give a table"),
        (32_000, "give a table"),
        ({"onset": [1]}, "give a table"),
    ],
)
def test_bad_syllables_are_refused(syllables, message):
    with pytest.raises(songbox.SongboxError, match=message):
        songbox.measure(SONG, syllables, 32_000)


def test_a_model_in_the_audios_place_is_refused():
    with pytest.raises(songbox.SongboxError, match="model by name"):
        songbox.measure(songbox.load_model(MODEL_PATH), "song.wav")


def test_the_command_prefers_label_files_and_goes_on_past_a_bad_file(tmp_path, capsys, monkeypatch, caplog):
    monkeypatch.chdir(tmp_path)
    timed = "=red_2026-03-28T071502_316+0100_box1.wav"
    synth.write_recording(tmp_path / timed, SONG, [each._replace(label="=A1") for each in SEGMENTS[:4]])
    soundfile.write("plain.wav", SONG, 32_000)
    (tmp_path / "broken.wav").write_text("no audio")

    status, _, err = run(capsys, "measure", ".", "--out", "all.csv")
    assert status == 1 and "broken.wav" in err and "give --model" in caplog.text
    rows = read(tmp_path / "all.csv")
    assert [row["label"] for row in rows] == ["'=A1"] * 4 + ["?"] * len(SEGMENTS)
    assert (rows[0]["recording"], rows[4]["onset_time"], rows[4]["gap_before_ms"]) == (f"'{timed}", "", "")
    start = datetime.fromisoformat("2026-03-28T07:15:02.316+01:00").timestamp()
    assert float(rows[0]["onset_time"]) == pytest.approx(start + SEGMENTS[0].onset_s, abs=1e-5)

    # The first table lies among the recordings and names them, but must not pass for their labels.
    (tmp_path / "broken.wav").unlink()
    assert run(capsys, "measure", ".", "--model", MODEL_PATH, "--out", "all.csv")[0] == 0
    written = pandas.read_csv("all.csv")
    assert list(written.label[4:]) == [each.label for each in SEGMENTS]
    np.testing.assert_equal(
        written[NAMES][4:].to_numpy(), songbox.measure("plain.wav", model=MODEL_PATH)[NAMES].tolist()
    )

    (tmp_path / "all.csv").write_text("my notes")
    status, _, err = run(capsys, "measure", "plain.wav", "--out", "all.csv")
    assert status == 1 and "left as it is" in err and (tmp_path / "all.csv").read_text() == "my notes"


def test_sounds_are_decoded_once_and_series_are_learnt_from_no_more_than_is_needed(tmp_path, monkeypatch):
    soundfile.write(path := tmp_path / "a.wav", audio := np.tile(SONG, 3), 32_000, "FLOAT")
    monkeypatch.setattr(batch, "read_blocks", reads := Mock(wraps=partial(read_blocks, block_samples=5000)))
    np.testing.assert_equal(
        songbox.measure(path)[NAMES].tolist(), songbox.measure(audio, None, 32_000)[NAMES].tolist()
    )
    assert reads.call_count == 1

    monkeypatch.setattr(measure, "ENOUGH_RENDITIONS", 5)
    blocks, syllables = (
        iter([SONG] * 20),
        [Syllable(at, at + 2000, "a", 1) for at in range(0, 20 * len(SONG), len(SONG))],
    )
    measure.SeriesSource(None).learn_from(measure.LabelledAudio(lambda: blocks, syllables))
    assert len(list(blocks)) == 15


def test_a_silent_channel_is_warned_of(tmp_path, caplog):
    soundfile.write(path := tmp_path / "a.wav", np.c_[0 * SONG, SONG], 32_000)
    assert len(songbox.measure(path, channel=2)) == len(SEGMENTS) and not caplog.text
    assert not songbox.measure(path) and "no sound was found on channel 1" in caplog.text


def test_a_start_column_gives_the_clock_and_a_low_rate_is_warned_of(tmp_path, caplog):
    soundfile.write(path := tmp_path / "a.wav", stacks(16_000)[0], 16_000)
    (tmp_path / "a.csv").write_text("start,onset_s,offset_s,label\n2026-03-28 08:00,0.2,0.3,a\n")
    assert list(songbox.measure(path).onset_time) == [datetime(2026, 3, 28, 8).timestamp() + 0.2]
    assert "16000 Hz lacks the top of the band" in caplog.text


@pytest.mark.parametrize("source", ["labels", "model", "sounds"])
def test_what_a_playback_masked_has_no_measures(tmp_path, source):
    soundfile.write(path := tmp_path / "song.wav", SONG, 32_000)
    onset, target_offset, offset = (round(32_000 * at) for at in (*SEGMENTS[3][:2], SEGMENTS[5].offset_s))
    with path.open("ab") as file:
        mask = SavedMask(onset, offset, target_offset, SEGMENTS[3].label, 1.0)
        file.write(Metadata("song", [mask], songbox.load_model(MODEL_PATH).hash).as_chunk())
    table = songbox.measure(
        path, SEGMENTS if source == "labels" else None, model=MODEL_PATH if source == "model" else None
    )
    is_masked = (table.offset_s > SEGMENTS[3].onset_s) & (table.onset_s < SEGMENTS[5].offset_s)
    assert is_masked.sum() > 1 and np.isnan(table[is_masked][NAMES].tolist()).all()
    assert not np.isnan(table.amplitude_db[~is_masked]).any()
    assert np.isnan(table.gap_before_ms[~is_masked]).sum() == 2
