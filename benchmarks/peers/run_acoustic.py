"""Measures labelled syllables with vocalpy and Praat, and prints JSON.

python run_acoustic.py values RECORDING...    each syllable's features at 44.1 kHz
python run_acoustic.py time RECORDING...      vocalpy's CPU seconds at the recording's own rate
"""

import csv
import json
import sys
import time
from pathlib import Path

import numpy as np
import parselmouth
import soundfile
import soxr
import vocalpy
from vocalpy.feature import _sat

RATE, HOP, MARGIN_FRAMES = 44_100, 40, 5
FIRST_BIN, END_BIN = 4, 100  # 380 Hz to 11 kHz


def spans(path):
    with path.with_suffix(".csv").open() as file:
        return [(float(row["onset_s"]), float(row["offset_s"])) for row in csv.DictReader(file)]


def features(audio, onset_s, offset_s):
    """The means of the frames that are centred in the syllable. `audio` has a second of padding."""
    margin, inside = MARGIN_FRAMES * HOP, slice(MARGIN_FRAMES, -MARGIN_FRAMES)
    cut = audio[round((1 + onset_s) * RATE) - margin : round((1 + offset_s) * RATE) + margin]
    sound = vocalpy.Sound(cut, RATE)
    frames = {name: values.values for name, values in vocalpy.feature.sat(sound).data.items()}
    power, *spectra = vocalpy.spectral.sat._sat_multitaper(sound)
    derivatives = (each[:, FIRST_BIN:] for each in _sat._get_spectral_derivatives(*spectra, END_BIN))
    by_frame = {
        "amplitude_db": frames["amplitude"],
        "mean_frequency_hz": _sat.mean_frequency(power),
        "wiener_entropy": frames["entropy"],
        "goodness_of_pitch": frames["goodness_of_pitch"],
        "frequency_modulation_deg": np.degrees(_sat.frequency_modulation(*derivatives)),
        "frequency_modulation_deg, from 0 Hz": np.degrees(frames["frequency_modulation"]),
    }
    praat = parselmouth.Sound(cut, RATE).to_pitch_ac(0.002, 380, pitch_ceiling=8000)
    voiced = [hz for hz in praat.selected_array["frequency"] if hz]
    return {name: float(values[0, inside].mean()) for name, values in by_frame.items()} | {
        "vocalpy's pitch": float(np.median(frames["pitch"][0, inside])),
        "Praat's pitch": float(np.median(voiced)) if 2 * len(voiced) > praat.n_frames else None,
    }


def values(paths):
    rows = []
    for path in paths:
        audio, rate = soundfile.read(path)
        audio = np.pad(soxr.resample(audio, rate, RATE), RATE)
        rows += [features(audio, *span) for span in spans(path)]
    return rows


def cpu_s(paths):
    """It is given only the syllables, and neither its imports nor its first call are timed."""
    vocalpy.feature.sat(vocalpy.Sound(np.random.default_rng(0).normal(size=RATE), RATE))
    start, reading_s = time.process_time(), 0.0
    for path in paths:
        before = time.process_time()
        (audio, rate), own = soundfile.read(path), spans(path)
        reading_s += time.process_time() - before
        for onset_s, offset_s in own:
            vocalpy.feature.sat(vocalpy.Sound(audio[round(onset_s * rate) : round(offset_s * rate)], rate))
    total_s = time.process_time() - start
    return {"memory": total_s - reading_s, "files": total_s}


if __name__ == "__main__":
    work = {"values": values, "time": cpu_s}[sys.argv[1]]
    print(json.dumps(work(list(map(Path, sys.argv[2:])))))
