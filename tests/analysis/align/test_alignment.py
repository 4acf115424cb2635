"""`songbox align` and `songbox.align`, on stored pulses and the files of neural recorders."""

import csv
import json
import re

import numpy as np
import pytest
import soundfile
from neural_recorder import (
    START_TIME,
    NeuralRecorder,
    barcodes,
    pulse_train,
    random_pulses,
    spoil,
    store_pulses,
    store_rows,
)
from typer.testing import CliRunner

import songbox
from songbox.cli import app
from songbox.errors import SongboxError

RNG = np.random.default_rng(0)
PULSES_S = random_pulses(RNG, 3700)
RECORDER = NeuralRecorder(lead_s=-50, drops=((2000, 0.0107),))
HEARD_S = PULSES_S[(PULSES_S > 50) & (PULSES_S < 3650)]
NEURAL = RECORDER.digital_samples(spoil(RNG, HEARD_S, 0.1, 0.02))
GAP_S = 1000, 1002.5
SHORT_S = PULSES_S[(PULSES_S > 60) & (PULSES_S < 72)]


def samples_of(true_s):
    """The count after the gap is an estimate, which is 3 ms off."""
    return 32_000 * true_s + 96 * (true_s > GAP_S[0])


def store_spans(state, table, onsets_s, length_s, **columns):
    for name, true_s in (("onset", onsets_s), ("offset", onsets_s + length_s)):
        columns |= {f"{name}_sample": np.rint(samples_of(true_s)), f"{name}_time": START_TIME + true_s}
    store_rows(state, table, **columns)


@pytest.fixture(scope="module")
def state(tmp_path_factory):
    """The hour is in the second of three runs, whose samples all count from 0."""
    state = tmp_path_factory.mktemp("align") / "state"
    store_pulses(state, 32_000 * random_pulses(RNG, 4000), START_TIME - 5000, run="before")
    store_pulses(state, samples_of(PULSES_S[(GAP_S[0] > PULSES_S) | (GAP_S[1] < PULSES_S)]))
    store_pulses(state, 32_000 * random_pulses(RNG, 4000), START_TIME + 3710, run="after")
    store_rows(state, "statuses", sample=32_080_096, lost_samples=80_096, time=START_TIME + GAP_S[1])
    onsets_s = np.array([10, 100, 999, 1500, 2049, 3000, 3100, 3200, 3649])
    outcomes = ["played"] * 6 + ["interrupted", "played", "played"]
    exact = onsets_s != 3200
    store_spans(state, "presentations", onsets_s, 2, stimulus="=forward", outcome=outcomes, exact=exact)
    onsets_s = np.arange(60, 3640, 0.5)
    store_spans(state, "syllables", onsets_s, 0.1, label="a", wrong_bird=onsets_s < 70)
    store_spans(state, "syllables", onsets_s, 0.1, label="b", box="box2")
    store_spans(state, "syllables", onsets_s, 0.1, label="c", run="before")
    return state


def command(*arguments):
    return CliRunner().invoke(app, ["align", *map(str, arguments)], catch_exceptions=False).stdout


def read(path):
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def listed(path, values, header=""):
    np.savetxt(path, values, "%.12g", header=header, comments="")
    return path


def assert_maps(alignment, true_s=SHORT_S[1:-1], shift_s=0):
    found = alignment.to_neural("run1", samples_of(true_s))
    assert found == pytest.approx(RECORDER.times(true_s) + shift_s, abs=5e-5)


def test_an_hour_is_mapped_both_ways_and_the_rest_is_counted(state, tmp_path, caplog):
    true_s = np.array([20, 500.1234, 1001, 1800.5678, 2049.9, 3500, 3690])
    rows = "".join(
        f"{n};-u{n};{time_s:.6f}\n".replace(".", ",") for n, time_s in enumerate(RECORDER.clock(true_s))
    )
    (spikes := tmp_path / "spikes.csv").write_text(f"Spikes\n\nnumber;Unit;Time (s)\n{rows}")
    true_s[5] += 0.0107  # That time is in the file, which lacks the drop.
    np.save(pulses := tmp_path / "pulses.npy", NEURAL)
    arguments = state, pulses, "--rate", 30_000, "--out", tmp_path / "out", "--times", spikes
    result = json.loads(command(*arguments, "--json"))

    assert result["pulses"]["sent"]["drift_ppm"] == pytest.approx(100, abs=0.5)
    assert len(result["pulses"]["sent"]["stretches_s"]) == 3
    presentations = read(tmp_path / "out/presentations.csv")
    assert [float(row["onset_s"]) for row in presentations] == pytest.approx(
        RECORDER.times([100, 1500, 3000, 3100]), abs=5e-5
    )
    assert [row["outcome"] for row in presentations] == ["played"] * 3 + ["interrupted"]
    assert presentations[0]["stimulus"] == "'=forward"
    assert re.search(
        r"presentations.csv: 5 of .* left out: 2 in or near a gap; 2 before the first .*; 1 played outside",
        caplog.text,
    )
    assert "syllables.csv: the box received no pulses" in caplog.text
    assert "sent no pulses" not in caplog.text
    syllables = read(tmp_path / "out/syllables.csv")
    onsets_s = np.array([float(row["onset_s"]) for row in syllables])
    assert {row["label"] for row in syllables} == {"a"}
    assert 7120 < len(syllables) < 7135
    nearest_s = np.round(2 * (onsets_s + 50) / 1.0001) / 2
    assert onsets_s == pytest.approx(RECORDER.times(nearest_s), abs=1e-4)

    mapped = read(tmp_path / "out/spikes.songbox.csv")
    assert [row["unit"] for row in mapped] == [f"'-u{n}" for n in range(7)]
    assert [row["songbox_run"] for row in mapped] == ["", "run1", "", "run1", "", "run1", ""]
    assert [row["songbox_sample"] + row["songbox_time"] for row in mapped[::2]] == [""] * 4
    assert [float(row["songbox_sample"]) for row in mapped[1::2]] == pytest.approx(
        samples_of(true_s[1::2]), abs=1.6
    )
    assert [float(row["songbox_time"]) for row in mapped[1::2]] == pytest.approx(
        START_TIME + samples_of(true_s[1::2]) / 32_000, abs=5e-5
    )
    with pytest.raises(SongboxError, match="exists already"):
        command(*arguments)
    with pytest.raises(SongboxError, match="--out needs a folder"):
        command(state, pulses, "--out", spikes)
    with pytest.raises(SongboxError, match="is one of the inputs"):
        command(*arguments, "--overwrite", "--times", tmp_path / "out/syllables.csv")


def test_a_recorded_gap_is_a_hole_even_if_its_estimate_seems_right(tmp_path):
    store_pulses(state := tmp_path / "state", 32_000 * PULSES_S[:200])
    store_rows(state, "statuses", sample=32_000 * 62, lost_samples=32_000 * 2, time=START_TIME + 62)
    found = songbox.align(state, listed(tmp_path / "pulses.txt", PULSES_S[:200]))
    assert np.isnan(found.to_neural("run1", 32_000 * np.array([58, 60.1, 61, 61.9, 64]))).tolist() == [
        0,
        1,
        1,
        1,
        0,
    ]


def test_samples_that_begin_again_in_one_run_are_told_apart_and_the_wall_clock_moves_nothing(tmp_path):
    first, second = PULSES_S[:100], PULSES_S[110:200] - 70
    store_pulses(state := tmp_path / "state", 32_000 * first, START_TIME + 3600 * (first > 30))
    store_pulses(state, 32_000 * second, START_TIME + 3670)
    found = songbox.align(state, listed(tmp_path / "pulses.txt", PULSES_S[:200]))
    samples, times = 32_000 * np.array([20, 40, 40, 40]), START_TIME + np.array([20, 3640, 3710, 9000])
    assert found.to_neural("run1", samples, times) == pytest.approx(
        [20, 40, 110, np.nan], abs=1e-6, nan_ok=True
    )
    with pytest.raises(SongboxError, match="give the Unix times"):
        found.to_neural("run1", samples)


def test_with_a_loop_of_cable_each_side_of_the_card_goes_by_its_own_pulses(tmp_path):
    store_pulses(state := tmp_path / "state", 32_000 * SHORT_S)
    store_pulses(state, 32_000 * SHORT_S + 64, direction="received")
    found = songbox.align(state, listed(tmp_path / "pulses.txt", SHORT_S))
    assert found.to_neural("run1", 32_000 * 65, played=True) == pytest.approx(65)
    assert found.to_neural("run1", 32_000 * 65) == pytest.approx(64.998)


def test_lists_and_tables_of_pulses_give_the_same_map(state, tmp_path):
    times_s = RECORDER.times(SHORT_S)
    both_edges = np.sort([*times_s, *times_s + 0.02])
    np.save(tmp_path / "timestamps.npy", times_s[:, None])
    assert_maps(songbox.align(state, tmp_path / "timestamps.npy"))
    for values, header, rate in [
        (times_s, "", None),
        (both_edges, "", None),
        (times_s, "Time (s)", 30_000),
        (1000 * times_s, "time_ms", None),
        (np.rint(30_000 * times_s), "", 30_000),
        (np.rint(30_000 * times_s), "Sample", 30_000),
    ]:
        assert_maps(songbox.align(state, listed(tmp_path / "pulses.csv", values, header), rate=rate))


def test_open_ephys_events_are_counted_as_the_user_chooses(state, tmp_path):
    """continuous.dat starts 9 s after the acquisition, and lacks 300 samples."""
    events, continuous = tmp_path / "events/probe/TTL", tmp_path / "continuous/probe"
    events.mkdir(parents=True)
    continuous.mkdir(parents=True)
    rising = RECORDER.digital_samples(true_s := HEARD_S[HEARD_S > 60][:30])
    edges = sorted([*((n, 2) for n in rising), *((n + 600, -2) for n in rising), (400_000, 1), (400_100, -1)])
    np.save(path := events / "sample_numbers.npy", [n for n, _ in edges])
    np.save(events / "states.npy", np.array([line for _, line in edges], np.int16))
    lost = rising[15] + 1000
    np.save(continuous / "sample_numbers.npy", np.r_[270_000:lost, lost + 300 : 1_000_000])
    with pytest.raises(SongboxError, match=r"lines \[1, 2\]; choose"):
        songbox.align(state, path, rate=30_000)
    with pytest.raises(SongboxError, match="Give --zero 270000"):
        songbox.align(state, path, rate=30_000, channel=2)
    assert_maps(songbox.align(state, path, rate=30_000, channel=2, zero=0))
    in_file = songbox.align(state, path, rate=30_000, channel=2, zero=270_000)
    assert_maps(in_file, true_s[1:15], -9)
    assert_maps(in_file, true_s[17:-1], -9.01)


def test_sync_channels_give_the_same_map(state, tmp_path):
    recorder = RECORDER._replace(lead_s=RECORDER.clock(59.0) - 9, drops=(), swing_ppm=0)
    audio = pulse_train(SHORT_S - 59, 13.5, 32_000)
    channel = recorder.record(-audio, 32_000)
    soundfile.write(tmp_path / "sync.flac", np.column_stack([0 * channel, channel]), 30_000)
    assert_maps(songbox.align(state, tmp_path / "sync.flac", channel=2), shift_s=-9)
    (channel.astype(int) + 32_768).astype("<u2").tofile(intan := tmp_path / "analogin.dat")
    assert_maps(songbox.align(state, intan, rate=30_000, channels=1), shift_s=-9)
    word = RNG.integers(0, 64, len(channel), np.int16)
    for first in recorder.digital_samples(SHORT_S - 59):
        word[first : first + 300] |= 64
    np.column_stack([channel, 0 * channel, word]).tofile(path := tmp_path / "sync.ap.bin")
    assert_maps(songbox.align(state, path, rate=30_000, channels=3, channel=1), shift_s=-9)
    assert_maps(songbox.align(state, path, rate=30_000, channels=3, channel=3, bit=6), shift_s=-9)
    for options, cause in [
        ({"channel": 1}, "needs --channels and --rate"),
        ({"rate": 30_000, "channels": 3}, "choose the sync channel"),
        ({"rate": 30_000, "channels": 3, "channel": 2}, "it has 0 pulses"),
        (
            {"rate": 25_000, "channels": 3, "channel": 1},
            "rate of about 30000 Hz, and not at 25000.* --channels",
        ),
    ]:
        with pytest.raises(SongboxError, match=cause):
            songbox.align(state, path, **options)


@pytest.mark.parametrize(
    ("values", "options", "cause"),
    [
        (random_pulses(RNG, 3600), {}, "match none that songbox has stored .*another session"),
        (np.flatnonzero(RNG.random(3600) < 0.9), {}, "it has regular pulses"),
        (HEARD_S[:9], {}, "it has 9 pulses, and at least 10"),
        (1000 * HEARD_S, {}, "not in seconds, as about 1000 of them"),
        (NEURAL, {}, "not in seconds, as about 30000 of them"),
        (NEURAL, {"rate": 32_000}, "about 30000 Hz, and not at 32000"),
        (HEARD_S, {"rate": 30_000}, "in seconds, and not in samples"),
        (np.round(HEARD_S, 3), {}, "may be rounded .* --max-error-ms 2"),
        (HEARD_S[::-1], {}, "the times go back"),
        (HEARD_S, {"box": "box2"}, "no sync pulses of the box 'box2', but only of 'box1'"),
        (HEARD_S, {"since": START_TIME + 10**6}, "none in the chosen time"),
        (HEARD_S, {"rate": float("nan")}, "--rate: must be a number above 0"),
    ],
)
def test_pulses_that_do_not_match_are_an_error_that_names_the_cause(state, tmp_path, values, options, cause):
    with pytest.raises(SongboxError, match=cause):
        songbox.align(state, listed(tmp_path / "pulses.txt", values), **options)


@pytest.mark.parametrize("count", [2, 4])
def test_barcodes_of_another_session_are_not_taken_for_a_match(tmp_path, count):
    """Different counts can have the same rising edges."""
    first, form = 1_545_220_602, (32, 0.029, 31)
    store_pulses(state := tmp_path / "state", 32_000 * barcodes(first, 4, *form), direction="received")
    with pytest.raises(SongboxError, match="regular pulses or barcodes"):
        songbox.align(state, listed(tmp_path / "pulses.txt", barcodes(first + 64, count, *form)))


def test_coarse_or_inexact_pulses_are_used_only_if_a_larger_error_is_allowed(state, tmp_path):
    path, probes_s = listed(tmp_path / "pulses.txt", np.round(HEARD_S[:1000], 3)), np.arange(60.0, 600)
    coarse = songbox.align(state, path, max_error_ms=2)
    assert coarse.to_neural("run1", samples_of(probes_s)) == pytest.approx(probes_s, abs=2e-3)
    store_pulses(other := tmp_path / "state", 32_000 * HEARD_S[:1000], exact=0)
    with pytest.raises(SongboxError, match="not in its box's stream"):
        songbox.align(other, path, max_error_ms=2)
    assert songbox.align(other, path, max_error_ms=10).box == "box1"


def test_a_generator_that_repeats_itself_or_serves_two_boxes_needs_a_choice(tmp_path):
    for run, box, start in (("run1", "box1", 0), ("run2", "box1", 86_400), ("run2", "box2", 86_400)):
        store_pulses(tmp_path / "state", 32_000 * SHORT_S, START_TIME + start, run=run, box=box)
    arguments = tmp_path / "state", listed(tmp_path / "pulses.txt", SHORT_S)
    with pytest.raises(SongboxError, match=r"repeats itself, so it matches both at .* --since"):
        songbox.align(*arguments)
    with pytest.raises(SongboxError, match="choose with --box from box1, box2"):
        songbox.align(*arguments, since=START_TIME + 1000)
    assert songbox.align(*arguments, since=START_TIME + 1000, box="box1").to_songbox(65).run == "run2"


def test_neural_times_without_a_unit_are_read_only_if_they_fit_the_recording(state, tmp_path):
    np.save(pulses := tmp_path / "pulses.npy", NEURAL)
    times_s = RECORDER.times([100.1, 200.2])
    np.save(tmp_path / "spike_times.npy", np.rint(30_000 * times_s).astype(np.uint64)[:, None])
    arguments = state, pulses, "--rate", 30_000, "--out", tmp_path, "--overwrite", "--times"
    for path in (tmp_path / "spike_times.npy", listed(tmp_path / "spike_times.txt", times_s, "time")):
        assert "2 rows are mapped" in command(*arguments, path)
        found = [float(row["songbox_time"]) for row in read(tmp_path / "spike_times.songbox.csv")]
        assert found == pytest.approx(START_TIME + np.array([100.1, 200.2]), abs=5e-5, rel=0)
    with pytest.raises(SongboxError, match="has no unit"):
        command(*arguments, listed(tmp_path / "ms.txt", 1000 * times_s))
    with pytest.raises(SongboxError, match="none of its times lies among the pulses"):
        command(*arguments, listed(tmp_path / "ms.txt", 1000 * times_s, "time_s"))


def test_spikes_in_samples_go_by_the_rate_whatever_the_unit_of_the_pulses(state, tmp_path):
    pulses = listed(tmp_path / "pulses.csv", 1000 * RECORDER.times(SHORT_S), "time_ms")
    spikes = listed(tmp_path / "spikes.csv", np.rint(30_000 * RECORDER.times([65.0])), "spike_times")
    command(state, pulses, "--rate", 30_000, "--out", tmp_path, "--times", spikes)
    (row,) = read(tmp_path / "spikes.songbox.csv")
    assert float(row["songbox_sample"]) == pytest.approx(32_000 * 65, abs=2)


def test_files_that_would_mislead_are_named_as_such(state, tmp_path, caplog):
    (damaged := tmp_path / "pulses.npy").write_bytes(b"\x93NUMPY\x01\x00\x10\x00{'descr': (((((\n")
    with pytest.raises(SongboxError, match=r"not a whole \.npy file"):
        songbox.align(state, damaged)
    with pytest.raises(SongboxError, match=r"does not read \.continuous files"):
        songbox.align(state, damaged.rename(tmp_path / "100_ADC1.continuous"))
    songbox.align(state, listed(tmp_path / "day_g0_tcat.nidq.xa_0_0.txt", SHORT_S))
    assert "a Neuropixels probe has a clock of its own" in caplog.text
