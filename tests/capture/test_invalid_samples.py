"""A sample that is NaN or infinite costs a box that sample, and nothing after it."""

import subprocess

import numpy as np
import pytest
import soundfile
from rig import Rig, box, label_offline, song_file, wait_for
from sound_servers import CHANNEL_MAP, private_env, pulse_card

from songbox.capture.clock import CardClock
from songbox.capture.files import FileInput, played_blocks
from songbox.capture.ring import RingBuffer
from songbox.demo import MODEL_PATH, synth
from songbox.errors import SongboxError
from songbox.model import load_model
from songbox.recogniser import Recogniser
from songbox.recordings.audio import read_audio

AUDIO = synth.sing(0, 6, seed=77)[0]
INVALID = [np.nan, np.inf, -np.inf, 1e30]


@pytest.fixture(scope="module")
def recogniser():
    return Recogniser([load_model(MODEL_PATH)], "cpu", 1000)


def heard(recogniser, audio):
    return [syllable for _, syllable in recogniser.hear({0: audio})] + recogniser.finish(0)


@pytest.mark.parametrize("value", INVALID)
def test_the_recogniser_takes_an_invalid_sample_for_silence(recogniser, value):
    broken, mended = AUDIO.copy(), AUDIO.copy()
    broken[[100, 50_000]], mended[[100, 50_000]] = value, 0
    assert heard(recogniser, broken) == heard(recogniser, mended) != []


@pytest.mark.parametrize("kind", ["<i2", ">i2", "<i4", "<u2"])
def test_integers_are_heard_at_their_own_full_scale(recogniser, kind):
    floats, full_scale = np.round(AUDIO * 2**15) / 2**15, 2.0 ** (8 * int(kind[2]) - 1)
    integers = ((floats.astype(float) + (kind[1] == "u")) * full_scale).astype(kind)
    assert heard(recogniser, integers) == heard(recogniser, floats) != []


@pytest.mark.parametrize(
    ("audio", "message"),
    [
        ({0: AUDIO, 1: AUDIO}, "no box 1"),
        ({"box1": AUDIO}, "no box 'box1'"),
        ({0: np.stack([AUDIO, AUDIO])}, "one channel"),
        ({0: AUDIO[:, None]}, "one channel"),
        ({0: AUDIO.astype(np.int64)}, "int64"),
        ({0: AUDIO.astype(complex)}, "complex"),
    ],
)
def test_what_cannot_be_heard_is_refused_and_shifts_no_time(recogniser, audio, message):
    expected = heard(recogniser, AUDIO)
    with pytest.raises(SongboxError, match=message):
        recogniser.hear(audio)
    with pytest.raises(SongboxError, match="no box 3"):
        recogniser.finish(3)
    assert heard(recogniser, AUDIO) == expected


@pytest.mark.parametrize("value", INVALID)
@pytest.mark.parametrize(("rate", "is_quick"), [(32_000, False), (48_000, False), (48_000, True)])
def test_no_invalid_sample_reaches_the_resampler_or_the_ring(value, rate, is_quick):
    ring = RingBuffer(2)
    keeper, ring.header.is_low_latency = CardClock(ring, rate, 2), is_quick
    for number in range(1, 30):
        block = np.full((2, rate // 100), 0.25, np.float32)
        block[1, 7] = value if number == 5 else 0.25
        keeper.write(block, 1000 + number / 100, False)
    assert np.abs(ring.read([0, 1], 0, ring.header.end)).max() < 0.5
    assert ring.invalid[:] == [0, 1]


@pytest.mark.parametrize("rate", [32_000, 48_000])
def test_a_boxs_file_is_played_on_past_an_invalid_sample(tmp_path, rate):
    for name, value in (("broken.wav", np.nan), ("mended.wav", 0)):
        soundfile.write(tmp_path / name, np.insert(AUDIO, 50_000, value), rate, "FLOAT")
    broken, mended = (
        np.concatenate(list(played_blocks(FileInput(path, 1, False))), axis=1)
        for path in sorted(tmp_path.iterdir())
    )
    assert np.array_equal(broken, mended)


@pytest.mark.slow
def test_a_cards_invalid_samples_are_a_gap_of_that_box_alone(tmp_path):
    song = song_file(tmp_path / "song.wav", 7)
    expected = [row["label"] for row in label_offline(MODEL_PATH, song)]
    frames = np.pad(np.tile(read_audio(song)[:, None], 8), ((16_000, 0), (0, 0)))
    frames[8000, 0], frames[8001, 0] = np.nan, np.inf
    boxes = [box(f"box{channel}", device="rig", channel=channel, model=MODEL_PATH) for channel in (1, 2)]
    with private_env() as env, pulse_card("rig", env):
        server = f"--server=unix:{env['XDG_CONFIG_HOME']}/rig.socket"
        layout = ["format=float32le", "rate=32000", "channels=8"]
        sink = ["module-null-sink", "sink_name=card", "norewinds=1", f"channel_map={CHANNEL_MAP}", *layout]
        for command in (["unload-module", "module-null-sink"], ["load-module", *sink]):
            subprocess.run(["pactl", server, *command], env=env, check=True, capture_output=True)
        with Rig(tmp_path, boxes, env) as rig:
            rig.expect("status", state="listening")
            options = [
                f"--{option}" for option in (*layout, f"channel-map={CHANNEL_MAP}", "latency-msec=2000")
            ]
            subprocess.run(["pacat", server, "--raw", *options], env=env, input=frames.tobytes(), check=True)
            wait_for(lambda: len(rig.select("syllable")) >= 2 * len(expected), lambda: rig.log)
            assert "NaN" not in rig.get("/metrics")[1]
            rig.stop()
    for name in ("box1", "box2"):
        assert [event["label"] for event in rig.select("syllable", box=name)] == expected
    gaps = [event for event in rig.select("status", state="gap") if "not valid numbers" in event["detail"]]
    assert [(gap["box"], gap["lost_samples"]) for gap in gaps] == [("box1", 2)]
