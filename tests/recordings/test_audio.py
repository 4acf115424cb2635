import tracemalloc

import numpy as np
import pytest
import soundfile
from lab_files import write_cbin
from systems import require_linux

from songbox.errors import SongboxError
from songbox.recordings.audio import duration_s, read_audio, read_blocks, read_stretch
from songbox.song import SAMPLE_RATE


def noise(*shape):
    return np.random.default_rng(0).uniform(-0.5, 0.5, shape).astype(np.float32)


def chirp(seconds, rate):
    """A sweep, so that a shift by any time at all changes the samples."""
    time_s = np.arange(round(seconds * rate)) / rate
    return 0.5 * np.sin(2 * np.pi * (1000 * time_s + 100 * time_s**2))


@pytest.mark.parametrize("rate", [16_000, 22_050, 32_000, 44_100, 44_101, 48_000, 192_000])
def test_resampling_neither_shifts_nor_drifts(tmp_path, rate):
    soundfile.write(tmp_path / "a.wav", chirp(10, rate), rate, "FLOAT")
    audio = read_audio(tmp_path / "a.wav")
    assert audio.dtype == np.float32
    assert len(audio) == 10 * SAMPLE_RATE
    assert duration_s(tmp_path / "a.wav") == 10
    # A shift by a tenth of a sample would be off by 0.01 or more.
    assert np.abs(audio - chirp(10, SAMPLE_RATE))[1000:-1000].max() < 0.005


@pytest.mark.parametrize(
    ("name", "depth"),
    [
        *(("a.wav", depth) for depth in ("PCM_U8", "PCM_16", "PCM_24", "PCM_32", "FLOAT", "DOUBLE")),
        ("bird 1 é.FLAC", "PCM_16"),
        ("a.flac", "PCM_24"),
    ],
)
def test_full_scale_is_one_at_every_depth(tmp_path, name, depth):
    soundfile.write(tmp_path / name, noise(5000), SAMPLE_RATE, depth)
    assert np.abs(read_audio(tmp_path / name) - noise(5000)).max() < 0.01


def test_a_name_in_an_old_encoding_is_read(tmp_path):
    require_linux("a name is bytes, in any encoding")
    soundfile.write(tmp_path / "a.wav", noise(100), SAMPLE_RATE)
    assert len(read_audio((tmp_path / "a.wav").rename(tmp_path / "m\udce4nnchen.wav"))) == 100


@pytest.mark.parametrize("rate", [32_000, 44_100])
def test_blocks_are_the_recording_cut_up(tmp_path, rate):
    soundfile.write(tmp_path / "a.flac", noise(9 * rate), rate)
    blocks = list(read_blocks(tmp_path / "a.flac", block_samples=777))
    assert all(0 < len(block) <= 777 for block in blocks)
    assert np.array_equal(np.concatenate(blocks), read_audio(tmp_path / "a.flac"))


def test_memory_does_not_hold_the_recording(tmp_path):
    soundfile.write(tmp_path / "a.wav", np.zeros(300 * 44_100, np.int16), 44_100)
    tracemalloc.start()
    samples = sum(len(block) for block in read_blocks(tmp_path / "a.wav"))
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert samples == 300 * SAMPLE_RATE
    assert peak_bytes < samples


def test_channels_count_from_one(tmp_path):
    path, channels = tmp_path / "a.wav", noise(1000, 3)
    soundfile.write(path, channels, SAMPLE_RATE, "FLOAT")
    assert np.array_equal(read_audio(path), channels[:, 0])
    assert np.array_equal(read_audio(path, channel=3), channels[:, 2])
    for channel in (0, 4):
        with pytest.raises(SongboxError, match="from 1 to 3"):
            read_audio(path, channel=channel)


@pytest.mark.parametrize("rate", [32_000, 44_100])
def test_a_recording_without_samples_is_empty_with_a_warning(tmp_path, caplog, rate):
    soundfile.write(tmp_path / "a.wav", np.zeros(0), rate)
    assert len(read_audio(tmp_path / "a.wav")) == 0
    assert "a.wav: holds no audio" in caplog.text


@pytest.mark.parametrize(
    ("content", "cause"), [(None, "No such file"), (b"", "empty"), (b"not audio" * 99, "WAV or FLAC")]
)
def test_what_is_not_audio_is_named(tmp_path, content, cause):
    if content is not None:
        (tmp_path / "a.wav").write_bytes(content)
    for read in (read_audio, duration_s):
        with pytest.raises(SongboxError, match=rf"a\.wav: .*{cause}"):
            read(tmp_path / "a.wav")


def damaged(path, change):
    soundfile.write(path, noise(10 * SAMPLE_RATE), SAMPLE_RATE)
    path.write_bytes(change(path.read_bytes()))
    return path


def test_a_cut_wav_gives_what_is_left_with_a_warning(tmp_path, caplog):
    assert len(read_audio(damaged(tmp_path / "whole.wav", lambda data: data))) == 10 * SAMPLE_RATE
    assert not caplog.text
    assert len(read_audio(damaged(tmp_path / "a.wav", lambda data: data[:64_044]))) == SAMPLE_RATE
    assert "a.wav: is shorter than its header says" in caplog.text


@pytest.mark.parametrize(
    ("name", "change", "cause"),
    [
        ("a.flac", lambda data: data[: len(data) // 2], "cut short"),
        ("a.flac", lambda data: data[:50_000] + bytes(20_000) + data[70_000:], "damaged"),
        ("a.flac", lambda data: data[:22] + bytes(4) + data[26:], "gives no length"),
        ("a.wav", lambda data: data[:40] + bytes(4) + data[44:], "gives 0.0 s .* room for 10.0 s"),
        ("a.wav", lambda data: data[:24] + (32).to_bytes(4, "little") + data[28:], "rate is 32 Hz"),
    ],
)
def test_damage_is_never_read_as_a_shorter_recording(tmp_path, name, change, cause):
    with pytest.raises(SongboxError, match=f"{name}: .*{cause}"):
        read_audio(damaged(tmp_path / name, change))


@pytest.mark.parametrize("value", [np.nan, -np.inf, 1e30])
def test_a_sample_that_is_no_sound_is_located(tmp_path, value):
    audio = noise(10 * 48_000)
    audio[9 * 48_000] = value
    soundfile.write(tmp_path / "a.wav", audio, 48_000, "FLOAT")
    with pytest.raises(SongboxError, match=r"a\.wav: is damaged at 9\.000 s"):
        read_audio(tmp_path / "a.wav")


@pytest.mark.parametrize("name", ["a.flac", "a.cbin"])
@pytest.mark.parametrize("rate", [8000, 32_000, 44_100, 44_101])
def test_a_stretch_is_that_part_of_the_whole(tmp_path, name, rate):
    path, channels = tmp_path / name, noise(3 * rate, 2)
    write_cbin(path, channels, rate) if name == "a.cbin" else soundfile.write(path, channels, rate)
    whole = read_audio(path, 2)
    for start_s, end_s in [(-1, 0.1), (1.2345, 1.3), (2.9, 4), (5, 6), (2, 1)]:
        part = whole[max(0, round(start_s * SAMPLE_RATE)) : round(end_s * SAMPLE_RATE)]
        assert read_stretch(path, start_s, end_s, 2) == pytest.approx(part, abs=1e-4)


def test_a_cbin_is_big_endian_and_interleaved(tmp_path, caplog):
    (tmp_path / "a.1.cbin").write_bytes(bytes([0x40, 0, 0, 1, 0xC0, 0, 0, 2]))
    (tmp_path / "a.1.rec").write_bytes(b"\xe4\r\nADFREQ = 3.2000000e+04\r\nChans = 2\r\nSamples = 9\r\n")
    assert read_audio(tmp_path / "a.1.cbin").tolist() == [0.5, -0.5]
    assert (read_audio(tmp_path / "a.1.cbin", 2) * 32768).tolist() == [1, 2]
    assert caplog.text.count("is shorter than its header says") == 1


@pytest.mark.parametrize(
    ("rec", "cause"),
    [
        ("Chans = 2", "needs a line like `ADFREQ"),
        ("ADFREQ = 1e99\nChans = 2", "needs a line like `ADFREQ"),
        ("ADFREQ = 32000\nChans = 0", "needs a line like `Chans"),
        ("ADFREQ = 32.000\nChans = 2", "the sample rate is 32 Hz"),
        ("ADFREQ = 32000\nChans = 1\nSamples = 100", "correct `Chans` or `Samples`"),
    ],
)
def test_a_bad_rec_is_named(tmp_path, rec, cause):
    write_cbin(tmp_path / "a.cbin", noise(100, 2)).with_suffix(".rec").write_text(rec)
    with pytest.raises(SongboxError, match=rf"a\.(rec|cbin): .*{cause}"):
        read_audio(tmp_path / "a.cbin")


def chunk(name, body, padded=True):
    return name + len(body).to_bytes(4, "little") + body + bytes(padded and len(body) % 2)


@pytest.mark.parametrize("level", [0, 1], ids=["silence", "sound"])
@pytest.mark.parametrize("after", [b"", chunk(b"LIST", b"INFO")], ids=["at the end", "before a chunk"])
@pytest.mark.parametrize("kind", [{}, {"subtype": "ULAW"}, {"subtype": "PCM_24", "format": "WAVEX"}], ids=str)
def test_a_little_audio_after_a_stale_header_is_not_taken_for_metadata(tmp_path, level, after, kind):
    soundfile.write(path := tmp_path / "a.wav", level * noise(SAMPLE_RATE), SAMPLE_RATE, **kind)
    before, _, rest = path.read_bytes().partition(b"data")
    half = int.from_bytes(rest[:4], "little") // 2
    path.write_bytes(before + b"data" + half.to_bytes(4, "little") + rest[4:] + after)
    with pytest.raises(SongboxError, match=r"a\.wav: the header gives 0\.5 s .* `sox --ignore-length"):
        read_audio(path)


@pytest.mark.parametrize(
    "after",
    [
        chunk(b"iXML", bytes(400_001)) + chunk(b"LIST", b"INFO"),
        chunk(b"guan", b"odd", padded=False) + chunk(b"cue ", bytes(28)),
        b"TAG" + bytes(range(125)),
        b"ID3\3\0\0\0\0\1\2" + b"\xff" * 130,
        bytes(8192),
        b"APETAGEX" + bytes(range(256)) * 8,
        b"Recorded with rig 3, gain 20 dB\r\n" * 40,
        b"\xff" * 300,
        chunk(b"id3\0", bytes(range(256)) * 8),
        chunk(b"LIST", b"INFO" * 500)[:-20],
    ],
    ids=["large", "unpadded", "ID3v1", "ID3v2", "padding", "APE", "text", "stray", "id3", "wrong length"],
)
@pytest.mark.parametrize(("depth", "container"), [("PCM_16", "WAV"), ("PCM_U8", "WAV"), ("PCM_16", "RF64")])
def test_metadata_may_follow_the_audio(tmp_path, after, depth, container):
    soundfile.write(path := tmp_path / "a.wav", noise(1001), SAMPLE_RATE, depth, format=container)
    path.write_bytes(path.read_bytes() + after)
    assert len(read_audio(path)) == 1001
