"""A simulated neural recorder with a drifting clock, and sync pulses for it to record.

It hears a virtual card through `booth`: give it a column of `Heard.loudspeakers`. True times are seconds
from the first frame of what it hears.
"""

from contextlib import closing
from typing import NamedTuple

import numpy as np
from scipy import ndimage, signal

from songbox.store.database.records import FILE_NAME, open_for_writing

START_TIME = 1_800_000_000


class NeuralRecorder(NamedTuple):
    """Its clock is `ppm` fast, and swings about that with the temperature.

    It has recorded for `lead_s` at the true time 0. Its file lacks the `drops`, and does not show them. Each
    is a start on the recorder's clock and a length, in seconds.
    """

    rate: float = 30_000
    ppm: float = 100
    swing_ppm: float = 3
    swing_s: float = 1200
    lead_s: float = 0.4321
    drops: tuple[tuple[float, float], ...] = ()

    def clock(self, true_s):
        turn = 2 * np.pi / self.swing_s
        swing = self.swing_ppm * np.sin(turn * np.asarray(true_s)) / turn
        return self.lead_s + true_s + 1e-6 * (self.ppm * np.asarray(true_s) + swing)

    def times(self, true_s):
        """Where these true times are in the file, in seconds. Those that it dropped are NaN."""
        clock = self.clock(np.asarray(true_s, float))
        in_file = clock
        for start, length in self._dropped_samples():
            in_file = np.where(clock * self.rate < start + length, in_file, in_file - length / self.rate)
            in_file = np.where(
                (clock * self.rate >= start) & (clock * self.rate < start + length), np.nan, in_file
            )
        return in_file

    def digital_samples(self, true_s):
        """The first sample at which a digital input is high, for each pulse that it did not drop."""
        times = self.times(true_s)
        return np.ceil(times[np.isfinite(times)] * self.rate).astype(np.int64)

    def record(self, audio, audio_rate, gain=20_000, noise=3.0, seed=0):
        """One analogue channel as 16-bit samples. The cable to it passes no steady voltage."""
        clock = np.arange(int(self.clock(len(audio) / audio_rate) * self.rate)) / self.rate
        true_s = clock - self.lead_s
        for _ in range(2):
            true_s = true_s - (self.clock(true_s) - clock)
        heard = ndimage.map_coordinates(np.asarray(audio, float), [true_s * audio_rate], order=3)
        heard = signal.lfilter(*signal.butter(1, 5, "high", fs=self.rate), heard)
        samples = gain * heard + np.random.default_rng(seed).normal(0, noise, len(heard))
        dropped = [np.arange(start, start + length) for start, length in self._dropped_samples()]
        return np.delete(np.rint(samples).astype("<i2"), np.concatenate([np.zeros(0, int), *dropped]))

    def write_binary(self, path, audio, audio_rate, channels=4):
        """A flat file as SpikeGLX writes, with the sync channel last. Returns `songbox align`'s options."""
        sync = self.record(audio, audio_rate)
        frames = np.random.default_rng(1).integers(-200, 200, (len(sync), channels), np.int16)
        frames[:, -1] = sync
        frames.astype("<i2").tofile(path)
        return ["--rate", self.rate, "--channels", channels, "--channel", channels]

    def write_times(self, path, audio, audio_rate):
        """The pulses' times in seconds, as a digital input finds them."""
        np.savetxt(path, self.digital_samples(rising_edges(audio, audio_rate)) / self.rate, "%.6f")

    def _dropped_samples(self):
        return [(round(start * self.rate), round(length * self.rate)) for start, length in self.drops]


def rising_edges(audio, rate):
    """The true times of the pulses in a clean channel. A step lies between two frames."""
    return (np.flatnonzero(np.diff((audio > audio.max() / 2).astype(int)) > 0) + 0.5) / rate


def random_pulses(rng, seconds, interval_s=(0.3, 1.0)):
    times = np.cumsum(rng.uniform(*interval_s, int(seconds / interval_s[0]) + 1))
    return times[times < seconds]


def barcodes(first, count, bits=12, bit_s=0.05, period_s=10.8):
    """The rising edges of a counter that is sent lowest bit first, each time after a starting pulse."""
    high = np.arange(first, first + count)[:, None] >> np.arange(bits) & 1
    codes, places = np.nonzero(np.diff(np.column_stack([[[0, 1, 0]] * count, high])) > 0)
    return 1 + codes * period_s + places * bit_s


def spoil(rng, times, missing, spurious):
    """Loses this share of the pulses, and adds this share of others."""
    others = rng.uniform(times[0], times[-1], round(spurious * len(times)))
    return np.sort(np.concatenate([times[rng.random(len(times)) >= missing], others]))


def pulse_train(onsets_s, seconds, rate, width_s=0.01, height=0.3):
    """What a converter makes of pulses whose edges fall between its samples: they ring."""
    slope, reach = np.zeros(round(seconds * rate) + 80), np.arange(-32, 33)
    for sign, edges in ((height, np.asarray(onsets_s)), (-height, np.asarray(onsets_s) + width_s)):
        for place in edges * rate + 0.5:
            away = round(place) + reach - place
            impulse = np.sinc(0.9 * away) * np.cos(np.pi * away / 66) ** 2
            slope[round(place) + reach] += sign * impulse / impulse.sum()
    return np.cumsum(slope)[:-80].astype(np.float32)


def store_rows(folder, table, **columns):
    """Adds rows to the database in a state folder. A column is one value for all rows, or an array."""
    folder.mkdir(exist_ok=True)
    columns = {"box": "box1", "bird": "finch", "run": "run1", "seq": 1} | columns
    with closing(open_for_writing(folder / FILE_NAME)) as database, database:
        (last,) = database.execute(f"SELECT coalesce(max(serial), 0) FROM {table}").fetchone()
        for _, name, kind, is_required, default, _ in database.execute(
            f"PRAGMA table_info({table})"
        ).fetchall():
            if is_required and default is None:
                columns.setdefault(name, "" if kind == "TEXT" else 0)
        count = max(map(np.size, columns.values()))
        columns["serial"] = last + 1 + np.arange(count)
        cells = (np.broadcast_to(each, count).tolist() for each in columns.values())
        query = f"INSERT INTO {table} ({', '.join(columns)}) VALUES ({', '.join('?' * len(columns))})"
        database.executemany(query, zip(*cells, strict=True))


def store_pulses(folder, samples, origin_time=START_TIME, direction="sent", **columns):
    times = origin_time + samples / 32_000
    columns = {"exact": 1} | columns
    store_rows(folder, "pulses", direction=direction, onset_sample=samples, onset_time=times, **columns)
